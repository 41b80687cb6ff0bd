"""The keys of KubeRay's ray.io/v1 objects and of their pods, with the types of those that the check reads."""

from typing import Any

Schema = dict[str, Any]


def _group(others: str = "", required: str = "", **typed: Schema) -> Schema:
    keys: Schema = {key: {} for key in others.split()} | typed
    return {"type": "object", "properties": keys, "required": required.split(), "additionalProperties": False}


def _list(item: Schema, least: int = 0) -> Schema:
    return {"type": "array", "items": item, "minItems": least}


_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_COUNT = {"type": "integer", "minimum": 0}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_AMOUNTS = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
_SERVICE_TYPE = {"enum": ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]}

_METADATA = _group(
    "name generateName namespace labels annotations finalizers ownerReferences uid resourceVersion "
    "generation creationTimestamp managedFields"
)
_CONTAINER = _group(
    "command args workingDir ports resizePolicy restartPolicy restartPolicyRules volumeMounts volumeDevices "
    "livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy "
    "imagePullPolicy securityContext stdin stdinOnce tty",
    required="name image",
    name=_TEXT,
    image=_TEXT,
    env=_list(_group("valueFrom", required="name", name=_TEXT, value=_TEXT)),
    envFrom=_list(_group("prefix configMapRef secretRef")),
    resources=_group("claims", limits=_AMOUNTS, requests=_AMOUNTS),
)
_POD = _group(
    "volumes ephemeralContainers restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds dnsPolicy "
    "serviceAccountName serviceAccount automountServiceAccountToken nodeName hostNetwork hostPID hostIPC "
    "hostUsers shareProcessNamespace securityContext imagePullSecrets hostname hostnameOverride subdomain "
    "affinity schedulerName hostAliases priorityClassName priority dnsConfig readinessGates runtimeClassName "
    "enableServiceLinks preemptionPolicy overhead topologySpreadConstraints setHostnameAsFQDN os "
    "schedulingGates schedulingGroup resourceClaims resources evictionResponders",
    required="containers",
    containers=_list(_CONTAINER, least=1),
    initContainers=_list(_CONTAINER),
    nodeSelector=_TEXTS,
    tolerations=_list(_group("key operator value effect tolerationSeconds")),
)
_TEMPLATE = _group(required="spec", metadata=_METADATA, spec=_POD)
_NODES = {"template": _TEMPLATE, "rayStartParams": _TEXTS, "resources": _TEXTS, "labels": _TEXTS}

_CLUSTER = _group(
    "upgradeStrategy suspend managedBy headServiceAnnotations gcsFaultToleranceOptions historyServerOptions "
    "networkPolicy tlsOptions",
    required="headGroupSpec rayVersion",  # KubeRay needs the version for token authentication.
    rayVersion=_TEXT,
    authOptions=_group("secretName enableK8sTokenAuth", mode={"enum": ["token", "disabled"]}),
    enableInTreeAutoscaling=_FLAG,
    autoscalerOptions=_group(
        "resources image imagePullPolicy securityContext env envFrom volumeMounts command args",
        idleTimeoutSeconds=_COUNT,
        upscalingMode={"enum": ["Default", "Aggressive", "Conservative"]},
        version={"enum": ["v1", "v2"]},
    ),
    headGroupSpec=_group(
        "ingressOptions",
        required="template",
        serviceType=_SERVICE_TYPE,
        enableIngress=_FLAG,
        headService=_group(
            "apiVersion kind metadata status", spec={"type": "object", "properties": {"type": _SERVICE_TYPE}}
        ),
        **_NODES,
    ),
    workerGroupSpecs=_list(
        _group(
            "scaleStrategy priority",
            required="groupName template",
            groupName=_TEXT,
            suspend=_FLAG,
            **dict.fromkeys(["replicas", "minReplicas", "maxReplicas", "numOfHosts"], _COUNT),
            idleTimeoutSeconds=_COUNT,
            **_NODES,
        )
    ),
)
_JOB = _group(
    "activeDeadlineSeconds preRunningDeadlineSeconds metadata clusterSelector submitterConfig managedBy "
    "deletionStrategy jobId submissionMode entrypointResources entrypointNumCpus entrypointNumGpus suspend",
    rayClusterSpec=_CLUSTER,
    submitterPodTemplate=_TEMPLATE,
    entrypoint=_TEXT,
    runtimeEnvYAML=_TEXT,
    backoffLimit=_COUNT,
    ttlSecondsAfterFinished=_COUNT,
    shutdownAfterJobFinishes=_FLAG,
)

SCHEMAS = {
    kind: _group(
        "kind status",
        required="apiVersion metadata spec",
        apiVersion={"enum": ["ray.io/v1"]},
        metadata=_METADATA,
        spec=spec,
    )
    for kind, spec in {"RayCluster": _CLUSTER, "RayJob": _JOB}.items()
}
