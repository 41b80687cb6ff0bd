"""Make seqrec/clusters/schemas/kuberay.json from the CRDs that KubeRay publishes.

    python -m scripts.kuberay_schema CHECKOUT_OF_KUBERAY RELEASE

A CRD is not yet a JSON schema: Kubernetes refuses unknown keys and fills in defaults without being told to.
"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

Schema = dict[str, Any]

TARGET = Path(__file__).parents[1] / "seqrec/clusters/schemas/kuberay.json"
SET_BY_KUBERNETES = (
    "generateName ownerReferences uid resourceVersion generation creationTimestamp managedFields"
)
SERVICE_TYPES = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]


def converted(crd: Schema) -> Schema:
    """Keys, types and choices. Patterns are left out: Ray's own parser says more of a wrong quantity."""
    if crd.get("x-kubernetes-int-or-string"):
        return {"type": ["string", "integer"]}
    schema = {rule: crd[rule] for rule in ("type", "enum", "minimum", "minItems") if rule in crd}
    schema |= {rule: converted(crd[rule]) for rule in ("items", "additionalProperties") if rule in crd}
    if keys := crd.get("properties"):
        schema |= {"properties": {key: converted(keys[key]) for key in keys}, "additionalProperties": False}
        if required := [key for key in crd.get("required", []) if "default" not in keys[key]]:
            schema["required"] = required
    return schema


def at(schema: Schema, path: str) -> Schema:
    """The schema of a dotted key, or of its elements if it is a list."""
    for key in path.split("."):
        schema = schema["properties"][key]
        schema = schema.get("items", schema)
    return schema


def read(checkout: Path, plural: str) -> Schema:
    crd = yaml.safe_load((checkout / f"ray-operator/config/crd/bases/ray.io_{plural}.yaml").read_bytes())
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    return converted(version["schema"]["openAPIV3Schema"])


def shared(schema: Any, parts: dict[str, Schema]) -> Any:
    """With a reference in place of each copy of these parts inside it."""
    if not isinstance(schema, dict):
        return schema
    references = {key: name for key, inner in schema.items() for name, part in parts.items() if inner == part}
    return {
        key: {"$ref": f"#/definitions/{references[key]}"} if key in references else shared(inner, parts)
        for key, inner in schema.items()
    }


def definitions(checkout: Path) -> dict[str, Schema]:
    kinds = {"RayCluster": read(checkout, "rayclusters"), "RayJob": read(checkout, "rayjobs")}
    cluster = at(kinds["RayCluster"], "spec")
    template = at(cluster, "headGroupSpec.template")
    parts = {"cluster": cluster, "template": template, "container": at(template, "spec.containers")}
    found = {name: shared(schema, parts) for name, schema in (kinds | parts).items()}
    tighten(found)
    return found


def tighten(found: dict[str, Schema]) -> None:
    """Add what the CRDs leave to the operator and to Kubernetes, which would refuse it later."""
    cluster, template = found["cluster"], found["template"]
    metadata = at(template, "metadata")
    metadata = metadata | {"properties": metadata["properties"] | {k: {} for k in SET_BY_KUBERNETES.split()}}
    for kind in (found["RayCluster"], found["RayJob"]):
        kind["properties"] |= {"apiVersion": {"enum": ["ray.io/v1"]}, "metadata": metadata, "status": {}}
        kind["required"] = ["apiVersion", "metadata", "spec"]
    cluster["required"].append("rayVersion")  # Token authentication needs it.
    template["required"] = ["spec"]
    at(template, "spec")["properties"]["containers"]["minItems"] = 1
    found["container"]["required"].append("image")
    for key in ("serviceType", "headService.spec.type"):
        at(cluster, f"headGroupSpec.{key}")["enum"] = SERVICE_TYPES
    for key in ("replicas", "minReplicas", "maxReplicas", "numOfHosts", "idleTimeoutSeconds"):
        at(cluster, f"workerGroupSpecs.{key}")["minimum"] = 0
    at(cluster, "autoscalerOptions.idleTimeoutSeconds")["minimum"] = 0
    for key in ("backoffLimit", "ttlSecondsAfterFinished"):
        at(found["RayJob"], f"spec.{key}")["minimum"] = 0


if __name__ == "__main__":
    checkout, release = sys.argv[1:]
    credit = (
        f"The CRDs of KubeRay {release} (https://github.com/ray-project/kuberay), under the "
        "Apache License 2.0 in kuberay.LICENSE. Changed by seqrec's scripts/kuberay_schema.py."
    )
    content = {"$comment": credit, "definitions": definitions(Path(checkout))}
    TARGET.write_text(json.dumps(content, separators=(",", ":")) + "\n", encoding="utf-8")
