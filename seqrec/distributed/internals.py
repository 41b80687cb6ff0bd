"""All that seqrec asks of Ray's internals: each use is one for which Ray has no public setting or call.

They hold for one minor version of Ray. tests/distributed/test_internals.py fails when one of them changes.
"""

import json
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import ray

_ABORT_SECONDS = 20


@contextmanager
def replaced(replacements: Mapping[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            path, _, attribute = name.rpartition(".")
            owner = pkgutil.resolve_name(path)
            stack.callback(setattr, owner, attribute, getattr(owner, attribute))
            setattr(owner, attribute, replacement)
        yield


def _nothing(*_: object, **__: object) -> None:
    pass


def private_node() -> AbstractContextManager[None]:
    """Inside the block, `ray.init` starts a node on loopback, with only the processes that run tasks."""
    return replaced(
        {
            # Their variables are read when Ray is imported, which the user's program may have done.
            "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
            # Under `uv run`, Ray would copy the working directory and install packages for each worker.
            "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
            # Runs even with the dashboard and usage statistics off, and probes cloud metadata addresses.
            "ray._private.node.Node.start_api_server": _nothing,
            # The autoscaler, and the relay of workers' output.
            "ray._private.node.Node.start_monitor": _nothing,
            "ray._private.node.Node.start_log_monitor": _nothing,
            # Makes the node's agent that of a minimal install: no HTTP server and no metrics exporter.
            "ray._private.utils.get_dashboard_dependency_error": ImportError,
        }
    )


def no_sigterm_handler() -> AbstractContextManager[None]:
    """That of `ray.init` would exit at once, with Ray half started."""
    return replaced({"ray._private.utils.set_sigterm_handler": _nothing})


def reload_settings() -> None:
    """Make Ray's core read its settings and token from the environment again. It caches both."""
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def running_head() -> str:
    """The address that `ray.init("auto")` would try."""
    return ray._private.services.canonicalize_bootstrap_address("auto")


def settle_here() -> None:
    """Start Ray Data's lasting actor on this node. A worker's node would never be idle with it."""
    from ray.data._internal.stats import get_or_create_stats_actor

    get_or_create_stats_actor()


def fit(trainer: Any, private: bool) -> Any:
    """`trainer.fit()`, but Ctrl-C is no successful exit, and a run that is left frees a lasting cluster."""
    controllers: list[Any] = []
    trainer._register_sigint_handler = controllers.append
    if private:  # This actor frees a dead run's room. It needs the dashboard, and delays the end without it.
        with replaced({"ray.train.v2.api.data_parallel_trainer.PlacementGroupCleanerCallback": object}):
            return trainer.fit()
    try:
        return trainer.fit()
    except (KeyboardInterrupt, SystemExit):
        for controller in controllers:
            with suppress(ray.exceptions.RayError):  # A controller answers an abort by dying.
                ray.get(controller.abort.remote(), timeout=_ABORT_SECONDS)
        raise


def lacked_room(error: Exception) -> bool:
    """Whether a Train run failed because its workers found no room."""
    return isinstance(
        getattr(error, "controller_failure", None),
        ray.train.v2._internal.exceptions.WorkerGroupStartupTimeoutError
        | ray.train.v2._internal.exceptions.InsufficientClusterResourcesError,
    )


def is_lost_worker(failure: Exception) -> bool:
    return isinstance(failure, ray.train.v2._internal.exceptions.WorkerHealthCheckFailedError)


def keep_replica_to_loopback() -> None:
    """Once a replica is built, Serve opens a port for other deployments, on every interface."""
    from ray.serve._private import replica

    replica.add_port_to_grpc_server = lambda server, _: server.add_insecure_port("127.0.0.1:0")


def free_resources() -> dict[str, dict[str, float]]:
    """Of each node. The public call gives only their sum."""
    return ray._private.state.available_resources_per_node()


def may_grow(workers: int, bundle: Mapping[str, float]) -> bool:
    """Whether the autoscaler may yet make room. The public state API needs the dashboard."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return _v2_may_grow(workers, bundle) if is_autoscaler_v2() else _v1_may_grow()


def _v2_may_grow(workers: int, bundle: Mapping[str, float]) -> bool:
    """Version 2 of the autoscaler starts nodes for all of a group, or calls the group infeasible."""
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    reply = ray._private.worker.global_worker.gcs_client.get_cluster_status(timeout_s=30)
    status = GetClusterStatusReply.FromString(reply)
    state = status.autoscaling_state
    return bool(
        state.pending_instance_requests
        or state.pending_instances
        or all(len(group.requests) != workers for group in state.infeasible_gang_resource_requests)
        # It counts what other jobs hold as gone for good.
        or any(
            node.available_resources.get(name, 0) < node.total_resources.get(name, 0)
            for node in status.cluster_resource_state.node_states
            for name in bundle
        )
    )


def _v1_may_grow() -> bool:
    """By what version 1 of the autoscaler last published: it has yet to see a request, or is acting on it."""
    key = ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS
    status: dict[str, Any] = json.loads(ray.experimental.internal_kv._internal_kv_get(key) or "{}")
    if not (report := status.get("autoscaler_report")):
        return False
    load = status["load_metrics_report"]
    attempts = report["node_availability_summary"]["node_availabilities"].values()
    return bool(
        not (load["pg_demand"] or load["resource_demand"])
        or report["pending_nodes"]
        or report["pending_launches"]
        or any(not attempt["is_available"] for attempt in attempts)  # the cloud may have capacity later
    )


def launcher_providers() -> list[str]:
    from ray.autoscaler._private.providers import _NODE_PROVIDERS

    return list(_NODE_PROVIDERS)


def launcher_defaults(provider: Mapping[str, Any]) -> dict[str, Any]:
    """What `ray up` adds to a file with this provider."""
    from ray.autoscaler._private.providers import _get_default_config

    try:
        return _get_default_config(provider)
    except (FileNotFoundError, NotImplementedError):
        return {}


def kuberay_resources(group: Mapping[str, Any], is_head: bool) -> dict[str, float]:
    """What the autoscaler takes a pod of this group to offer."""
    from ray.autoscaler._private.kuberay.autoscaling_config import _get_ray_resources_from_group_spec

    return _get_ray_resources_from_group_spec(group, is_head)


def start_options() -> list[str]:
    """Those of `ray start`, without their dashes."""
    from ray.scripts.scripts import start

    return [option.lstrip("-") for parameter in start.params for option in parameter.opts]
