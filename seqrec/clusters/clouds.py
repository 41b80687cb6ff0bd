"""What Ray's schema leaves to AWS and GCP, as far as it can be known offline."""

import re
from functools import cache
from typing import Any

from seqrec.clusters.documents import schema_problems
from seqrec.clusters.findings import ClusterCheck

_JSON_TYPES = {"integer": "integer", "long": "integer", "boolean": "boolean", "string": "string"}


@cache
def _ec2() -> Any:
    """The description of EC2's API in botocore's own files."""
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    return ServiceModel(Loader().load_service_model("ec2", "service-2"))


def _check_aws(config: dict[str, Any], found: ClusterCheck) -> None:
    ec2 = _ec2()
    machine = _schema(ec2.shape_for("RunInstancesRequest"))
    machine["properties"]["SubnetIds"] = {"type": "array"}  # Ray's addition.
    machine["required"] = ["InstanceType"]
    node_types = {name: _at("node_config", machine) for name in config["available_node_types"]}
    rules = _at("security_group", _at("IpPermissions", _schema(ec2.shape_for("IpPermissionList"))))
    schema = {"properties": {"available_node_types": {"properties": node_types}, "provider": rules}}
    if problems := schema_problems(config, schema):
        found.problems += problems
        return

    for name, node_type in config["available_node_types"].items():
        instance, offered = node_type["node_config"]["InstanceType"], node_type.get("resources", {})
        if instance not in ec2.shape_for("InstanceType").enum:
            found.warnings.append(f"the installed boto3 knows no instance type {instance!r}, used by {name}")
        if not instance.startswith(("g", "p")):
            _refuse_gpus(name, offered, instance, found)
        elif "GPU" not in offered and name not in found.unstated:
            found.unstated.append(name)
        if "IamInstanceProfile" not in node_type["node_config"]:
            head = name == config["head_node_type"]
            role = "Ray's own role, with all of EC2 and S3" if head else "no role, and so no access to S3"
            found.warnings.append(f"without an IamInstanceProfile, {name} gets {role}")
    for rule in config["provider"].get("security_group", {}).get("IpPermissions", []):
        sources = [*rule.get("IpRanges", []), *rule.get("Ipv6Ranges", [])]
        public = any(source.get("CidrIp", source.get("CidrIpv6", "")).endswith("/0") for source in sources)
        ssh = rule.get("IpProtocol") != "-1" and rule.get("FromPort") == rule.get("ToPort") == 22
        if public and not ssh:
            found.problems.append("provider.security_group opens more than SSH to the internet")


def _check_gcp(config: dict[str, Any], found: ClusterCheck) -> None:
    if not config["provider"].get("project_id"):
        found.problems.append("provider.project_id is missing")
    for name, node_type in config["available_node_types"].items():
        machine = node_type["node_config"]
        kind = str(machine.get("machineType", "")).rpartition("/")[2]
        if not kind and "acceleratorType" not in machine and "acceleratorConfig" not in machine:  # No TPU.
            found.problems.append(f"available_node_types.{name}.node_config.machineType is missing")
        elif not (
            re.match(r"[ag]\d", kind) or machine.keys() & {"guestAccelerators", "sourceInstanceTemplate"}
        ):
            _refuse_gpus(name, node_type.get("resources", {}), kind, found)


def _refuse_gpus(name: str, offered: dict[str, int], machine: str, found: ClusterCheck) -> None:
    if offered.get("GPU"):
        found.problems.append(f"{name} offers a GPU, but its machine type {machine} has none")


def _at(key: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"properties": {key: schema}}


def _schema(shape: Any) -> dict[str, Any]:
    """One of botocore's shapes as a JSON schema."""
    if shape.type_name == "structure":
        members = {name: _schema(member) for name, member in shape.members.items()}
        return {"type": "object", "properties": members, "additionalProperties": False}
    if shape.type_name == "list":
        return {"type": "array", "items": _schema(shape.member)}
    return {"type": _JSON_TYPES[shape.type_name]} if shape.type_name in _JSON_TYPES else {}


CHECKS = {"aws": _check_aws, "gcp": _check_gcp}
