"""Files for Ray's cluster launcher, `ray up`."""

import json
import re
from importlib import resources
from typing import Any

from seqrec.clusters import clouds
from seqrec.clusters.documents import closest, schema_problems, texts, unknown
from seqrec.clusters.findings import ClusterCheck
from seqrec.clusters.rules import check_limits, check_start_options
from seqrec.clusters.versions import check_versions, installed_by
from seqrec.distributed.capacity import NodeType
from seqrec.distributed.internals import launcher_defaults, launcher_providers

_SIMULATED = "fake_multinode"
_CREDENTIALS = {"aws_credentials", "gcp_credentials"}


def check(given: dict[str, Any], found: ClusterCheck) -> None:
    schema = json.loads(resources.files("ray.autoscaler").joinpath("ray-schema.json").read_bytes())
    # Ray applies its schema after it has asked the cloud for the resources.
    schema["properties"]["available_node_types"]["patternProperties"][".*"]["required"].remove("resources")
    schema["properties"]["provider"]["properties"]["type"]["enum"] = launcher_providers()
    if problems := schema_problems(given, schema):
        found.problems += problems
        return
    provider = given["provider"]
    # The schema allows any key here, because some providers have their own.
    known = [*schema["properties"]["provider"]["properties"], *_CREDENTIALS]
    found.problems += [
        unknown("provider", key, known) for key in provider if closest(key, known) not in (key, None)
    ]
    if given.get("auth_mode") == "disabled":
        found.problems.append("auth_mode turns authentication off; make it `token`")
    for key in provider.keys() & _CREDENTIALS:
        found.problems.append(f"provider.{key} puts a secret in the file; give the nodes a role instead")

    config = launcher_defaults(provider) | given
    if provider["type"] == "local":  # A list of machines, and no node types.
        found.head, found.unstated = NodeType("head", {}, 1), ["the listed machines"]
    else:
        _read_node_types(config, found)
    if provider["type"] != _SIMULATED:  # It runs no commands.
        _check_software(config, given, found)
        _check_start(config, found)
    if found.head and provider["type"] in clouds.CHECKS:
        clouds.CHECKS[provider["type"]](config, found)


def _read_node_types(config: dict[str, Any], found: ClusterCheck) -> None:
    node_types, head = config.get("available_node_types", {}), config.get("head_node_type", "")
    if head not in node_types:
        found.problems.append(f"head_node_type must be one of available_node_types: {', '.join(node_types)}")
        return
    if "max_workers" not in config:
        found.problems.append("max_workers is missing")
        return
    found.max_workers = limit = config["max_workers"]
    found.head = NodeType(head, node_types[head].get("resources", {}), 1)
    for name, node_type in node_types.items():
        offered = node_type.get("resources", {})
        most = node_type.get("max_workers", 0 if name == head else limit)
        check_limits(name, node_type.get("min_workers", 0), most, found)
        if name != head or most:
            found.workers.append(NodeType(name, offered, most))
        # The head counts its own cores. For workers, only these clouds are asked.
        if "CPU" not in offered and (name == head or config["provider"]["type"] in ("aws", "azure")):
            found.unstated.append(name)
        if most > limit:
            found.warnings.append(f"{name} allows {most} nodes, but the cluster's max_workers is {limit}")
    if sum(node_type.get("min_workers", 0) for node_type in node_types.values()) > limit:
        found.problems.append(f"the node types' min_workers add up to more than max_workers, {limit}")


def _check_software(config: dict[str, Any], given: dict[str, Any], found: ClusterCheck) -> None:
    everything = dict(texts(config))
    images = {where: text for where, text in everything.items() if re.search(r"docker\.(\w+_)?image$", where)}
    docker = config.get("docker", {})
    if (images or "container_name" in docker) and not (
        "container_name" in docker and ("image" in docker or docker.keys() >= {"head_image", "worker_image"})
    ):
        found.problems.append("docker needs a container_name, and an image for the head and for workers")
    commands = {
        where if where.partition("[")[0] in given or "." in where else f"Ray's default {where}": text
        for where, text in everything.items()
        if "setup_commands[" in where and not (images and text.startswith("which ray ||"))
    }
    problems = len(found.problems)
    installed = installed_by(commands, found)
    if not (images or installed or len(found.problems) > problems):
        found.warnings.append("the file names no image and installs no Ray, so its version is not checked")
    check_versions(images, installed, found)


def _check_start(config: dict[str, Any], found: ClusterCheck) -> None:
    needed = {"head": ["head"], "worker": []}
    if found.workers:
        needed = {"head": ["head", "autoscaling-config"], "worker": ["address"]}
    for role, names in needed.items():
        where = f"{role}_start_ray_commands"
        script = ";".join(config.get(where, [])).replace("\\\n", " ")
        arguments = " ".join(re.findall(r"\bray\s+start\b([^;&|\n]*)", script))
        options = dict(re.findall(r"""(?<!\S)--([\w-]+)(?:[=\s]+["']?([^-\s"'][^\s"']*))?""", arguments))
        check_start_options(where, options, found)
        found.problems += [
            f"the cluster cannot start or scale: {where} needs `ray start --{name}`"
            for name in names
            if name not in options
        ]
        if options.get("dashboard-host", "localhost") not in ("localhost", "127.0.0.1", "::1"):
            found.problems.append(
                f"the dashboard is open to the network; give {where} --dashboard-host=127.0.0.1, "
                "and reach it with `ray dashboard`"
            )
