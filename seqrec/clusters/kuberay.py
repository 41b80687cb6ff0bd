"""KubeRay's RayCluster and RayJob."""

import json
from pathlib import Path
from typing import Any

from seqrec.clusters.documents import closest, schema_problems, unknown
from seqrec.clusters.findings import ClusterCheck
from seqrec.clusters.rules import check_limits, check_start_options
from seqrec.clusters.versions import check_versions
from seqrec.distributed.capacity import NodeType
from seqrec.distributed.internals import kuberay_resources

_SCHEMA = Path(__file__).with_name("schemas") / "kuberay.json"
_UNLIMITED = 2**31 - 1  # KubeRay's default for maxReplicas.
_POD_RESOURCES = ("cpu", "memory", "ephemeral-storage", "nvidia.com/gpu")


def check(document: dict[str, Any], found: ClusterCheck) -> None:
    document = _without_nulls(document)
    schema = json.loads(_SCHEMA.read_bytes())
    if problems := schema_problems(document, schema | schema["definitions"][document["kind"]]):
        found.problems += problems
        return
    spec = document["spec"]
    if document["kind"] == "RayJob":
        if "rayClusterSpec" not in spec:
            found.problems.append(
                "the RayJob has no rayClusterSpec; check the file of the cluster it selects"
            )
            return
        if not spec.get("entrypoint") and spec.get("submissionMode") != "InteractiveMode":
            found.problems.append("spec.entrypoint is missing")
        spec = spec["rayClusterSpec"]

    groups = [("head", spec["headGroupSpec"])]
    groups += [(group["groupName"], group) for group in spec.get("workerGroupSpecs", [])]
    if len(dict(groups[1:])) < len(groups[1:]):
        found.problems.append("two worker groups have the same groupName")
    images = {f"the image of {name}": _container(group)["image"] for name, group in groups}
    check_versions(images, {"rayVersion": spec["rayVersion"]}, found)
    _check_access(spec, found)

    offered = [_resources(name, group, found) for name, group in groups]
    if None not in offered:
        found.head = NodeType("head", offered[0], 1)
        for (name, group), resources in zip(groups[1:], offered[1:], strict=True):
            found.workers.append(NodeType(name, resources, _most_nodes(group, spec, found)))


def _without_nulls(value: Any) -> Any:
    """Kubernetes drops a key that has no value."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _container(group: dict[str, Any]) -> dict[str, Any]:
    """The one that runs Ray."""
    return group["template"]["spec"]["containers"][0]


def _check_access(spec: dict[str, Any], found: ClusterCheck) -> None:
    head = spec["headGroupSpec"]
    services = {head.get("serviceType"), head.get("headService", {}).get("spec", {}).get("type")}
    if head.get("enableIngress") or services & {"LoadBalancer", "NodePort"}:
        found.problems.append(
            "the dashboard is open beyond Kubernetes; use a ClusterIP service without an ingress, "
            "and reach it with `kubectl port-forward`"
        )
    by_variable = all(
        any(variable["name"].startswith("RAY_AUTH_TOKEN") for variable in _container(group).get("env", []))
        for group in [head, *spec.get("workerGroupSpecs", [])]
    )
    if spec["authOptions"].get("mode") == "disabled" if "authOptions" in spec else not by_variable:
        found.problems.append("the cluster has no token authentication; set authOptions.mode to `token`")


def _resources(name: str, group: dict[str, Any], found: ClusterCheck) -> Any:
    """What a node of the group offers, as Ray's autoscaler sees it. None if that cannot be told."""
    check_start_options(f"the rayStartParams of {name}", group.get("rayStartParams", {}), found)
    asked = _container(group).get("resources", {})
    keys = asked.get("limits", {}) | asked.get("requests", {})
    for key in keys:
        custom = ("/" in key or key.startswith("hugepages-")) and not closest(key, _POD_RESOURCES)
        if key not in _POD_RESOURCES and not custom:
            found.problems.append(unknown(f"the container of {name}", key, _POD_RESOURCES, "resource"))
    try:
        offered = kuberay_resources(group, is_head="groupName" not in group)
    except (ValueError, ArithmeticError, AssertionError) as error:
        found.problems.append(f"cannot read the resources of {name}: {' '.join(str(error).split())}")
        return None
    if offered.get("GPU") and not ("claims" in asked or any("/" in key for key in asked.get("limits", {}))):
        found.problems.append(f"{name} offers a GPU, but its container's limits have no nvidia.com/gpu")
    return offered


def _most_nodes(group: dict[str, Any], spec: dict[str, Any], found: ClusterCheck) -> int:
    name, least, most = group["groupName"], group.get("minReplicas", 0), group.get("maxReplicas", _UNLIMITED)
    check_limits(name, least, most, found)
    fixed = min(max(group.get("replicas", 0), least), most)
    if fixed < most and not spec.get("enableInTreeAutoscaling"):
        (found.warnings if fixed else found.problems).append(
            f"{name} cannot scale beyond {fixed} replicas; set enableInTreeAutoscaling to true"
        )
        most = fixed
    return 0 if group.get("suspend") else most * group.get("numOfHosts", 1)
