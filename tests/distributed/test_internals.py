"""Ray's internals are as seqrec/distributed/internals.py takes them to be, and no other file uses any."""

import ast
import inspect
import pkgutil
import re

import pytest

from tests.servers import ROOT

INTERNALS = ROOT / "seqrec/distributed/internals.py"
PRIVATE = re.compile(r"ray(\.\w+)*\._[a-zA-Z]|ray\.(autoscaler|core|experimental|scripts|train\.v2)\.")
NODE, TRAINER = "ray._private.node.Node", "ray.train.v2.api.data_parallel_trainer"
CONSTANTS, REPLICA = "ray._private.ray_constants", "ray.serve._private.replica"

# What seqrec replaces, with the function of Ray's that must look it up for that to have an effect.
REPLACED = {
    f"{CONSTANTS}.ENABLE_RAY_CLUSTER": "ray._private.services.get_node_ip_address",
    f"{CONSTANTS}.RAY_ENABLE_UV_RUN_RUNTIME_ENV": "ray._private.worker._maybe_modify_runtime_env",
    f"{NODE}.start_api_server": f"{NODE}.start_head_processes",
    f"{NODE}.start_monitor": f"{NODE}.start_head_processes",
    f"{NODE}.start_log_monitor": f"{NODE}.start_ray_processes",
    "ray._private.utils.get_dashboard_dependency_error": "ray._private.services.start_raylet",
    "ray._private.utils.set_sigterm_handler": "ray.init",
    f"{TRAINER}.PlacementGroupCleanerCallback": f"{TRAINER}.DataParallelTrainer._create_default_callbacks",
    "ray.train.torch.TorchTrainer._register_sigint_handler": (
        f"{TRAINER}.DataParallelTrainer._initialize_and_run_controller"
    ),
    f"{REPLICA}.add_port_to_grpc_server": f"{REPLICA}.Replica._on_initialized",
}
# What it calls, with the parameters.
CALLED = {
    "ray._private.services.canonicalize_bootstrap_address": ["addr", "temp_dir"],
    "ray._private.state.available_resources_per_node": [],
    "ray.data._internal.stats.get_or_create_stats_actor": [],
    "ray.autoscaler.v2.utils.is_autoscaler_v2": ["fetch_from_server", "gcs_client"],
    "ray.experimental.internal_kv._internal_kv_get": ["key", "namespace"],
    "ray.autoscaler._private.providers._get_default_config": ["provider_config"],
    "ray.autoscaler._private.kuberay.autoscaling_config._get_ray_resources_from_group_spec": [
        "group_spec",
        "is_head",
    ],
}
# What it reads, or calls in Ray's compiled part, with the attributes that it uses.
READ = {
    "ray._raylet.Config": ["initialize"],
    "ray._raylet.AuthenticationTokenLoader": ["instance", "reset_cache"],
    "ray._raylet.InnerGcsClient": ["get_cluster_status"],
    "ray._private.worker.global_worker": [],
    f"{CONSTANTS}.DEBUG_AUTOSCALING_STATUS": [],
    "ray.autoscaler._private.providers._NODE_PROVIDERS": ["keys"],
    "ray.scripts.scripts.start": ["params"],
    "ray.core.generated.autoscaler_pb2.GetClusterStatusReply": ["FromString"],
    "ray.train.v2._internal.execution.controller.TrainController": ["abort"],
    "ray.train.v2._internal.exceptions": [
        "WorkerGroupStartupTimeoutError",
        "InsufficientClusterResourcesError",
        "WorkerHealthCheckFailedError",
    ],
}


def private_names(source):
    """Those that are imported, reached through `ray.`, or named in a string."""
    nodes, names = list(ast.walk(ast.parse(source))), set()
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        match node:
            case ast.Import():
                names |= {alias.name for alias in node.names}
            case ast.ImportFrom():
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
            case ast.Attribute() if node not in inner:
                names.add(ast.unparse(node).partition("(")[0])
            case ast.Constant(value=str()):
                names.add(node.value)
    return set(filter(PRIVATE.match, names))


def test_no_other_file_uses_them_and_none_uses_a_test_library():
    sources = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("seqrec/**/*.py")}
    assert [path for path, source in sources.items() if private_names(source)] == [INTERNALS]
    sources |= {path: path.read_text(encoding="utf-8") for path in ROOT.glob("scripts/*.py")}
    assert [path for path, source in sources.items() if re.search(r"unittest|\btune\.run\(", source)] == []


@pytest.mark.parametrize(
    "source",
    [
        "import ray._private",
        "from ray.data import _internal",
        "ray.train.v2.api.f()",
        "f('ray._raylet.Config')",
    ],
)
def test_each_way_to_reach_one_is_noticed(source):
    assert private_names(source)


def test_each_that_is_used_is_checked_here():
    checked, used = [*REPLACED, *CALLED, *READ], private_names(INTERNALS.read_text(encoding="utf-8"))
    assert [name for name in used if not any(name.startswith(c) or c.startswith(name) for c in checked)] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
@pytest.mark.parametrize(("name", "user"), REPLACED.items())
def test_ray_still_looks_up_what_is_replaced(name, user):
    pkgutil.resolve_name(name)
    assert name.rpartition(".")[2] in inspect.unwrap(pkgutil.resolve_name(user)).__code__.co_names


@pytest.mark.parametrize(("name", "parameters"), CALLED.items())
def test_what_is_called_takes_the_same_parameters(name, parameters):
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters) == parameters


@pytest.mark.parametrize(("name", "attributes"), READ.items())
def test_what_is_read_is_there(name, attributes):
    assert set(attributes) <= set(dir(pkgutil.resolve_name(name)))
