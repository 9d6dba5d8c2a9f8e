"""The smallest valid objects, for probes. Validating webhooks are called only for valid objects."""

import math
from typing import Any

from postrender.cluster.builtin import collection
from postrender.cluster.connection import ApiResource, Object

NAME = "postrender-probe"

_LABELS = {NAME: "true"}
# It meets the restricted Pod Security level, which is enforced before validating webhooks too.
_POD = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {
            "name": "probe",
            "image": "probe.invalid/never-pulled:1",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }
    ],
}
_REPLICATED = {
    "selector": {"matchLabels": _LABELS},
    "template": {"metadata": {"labels": _LABELS}, "spec": _POD},
}
_JOB = {"template": {"spec": {**_POD, "restartPolicy": "Never"}}}
_STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_BACKEND = {"service": {"name": NAME, "port": {"number": 80}}}
_SCALED = {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}

BUILT_IN: dict[ApiResource, Object] = {
    collection("v1", "Pod"): {"spec": _POD},
    collection("v1", "ConfigMap"): {},
    collection("v1", "Service"): {"spec": {"clusterIP": "None", "ports": [{"port": 80}]}},
    collection("v1", "ServiceAccount"): {},
    collection("v1", "Secret"): {},
    collection("v1", "PersistentVolumeClaim"): {"spec": _STORAGE},
    collection("v1", "Namespace"): {},
    collection("v1", "Node"): {},
    collection("apps/v1", "Deployment"): {"spec": _REPLICATED},
    collection("apps/v1", "StatefulSet"): {"spec": _REPLICATED},
    collection("apps/v1", "DaemonSet"): {"spec": _REPLICATED},
    collection("apps/v1", "ReplicaSet"): {"spec": _REPLICATED},
    collection("batch/v1", "Job"): {"spec": _JOB},
    collection("batch/v1", "CronJob"): {
        "spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": _JOB}}
    },
    collection("networking.k8s.io/v1", "Ingress"): {"spec": {"defaultBackend": _BACKEND}},
    collection("networking.k8s.io/v1", "NetworkPolicy"): {"spec": {"podSelector": {}}},
    collection("autoscaling/v2", "HorizontalPodAutoscaler"): {
        "spec": {"scaleTargetRef": _SCALED, "maxReplicas": 1}
    },
    collection("policy/v1", "PodDisruptionBudget"): {"spec": {"maxUnavailable": 1}},
    collection("rbac.authorization.k8s.io/v1", "Role"): {},
    collection("storage.k8s.io/v1", "StorageClass"): {"provisioner": "probe.invalid/none"},
}


def custom(version: Object) -> Object:
    """The smallest custom resource that the schema of a CRD's version accepts.

    It has a `spec` even where the schema does not require one, since servers expect it.
    """
    schema = version.get("schema", {}).get("openAPIV3Schema", {})
    required = {*schema.get("required", ()), *({"spec"} & set(schema.get("properties", ())))}
    return dict(_simplest_value({**schema, "type": "object", "required": sorted(required)}))


def _simplest_value(schema: Object) -> Any:
    """The simplest value that an OpenAPI schema accepts."""
    if "default" in schema:
        return schema["default"]
    if schema.get("enum"):
        return schema["enum"][0]
    match schema.get("type"):
        case "string":
            return "probe".ljust(schema.get("minLength", 0), "e")[: schema.get("maxLength")]
        case "integer" | "number":
            lowest = schema["minimum"] if "minimum" in schema else min(1, schema.get("maximum", 1))
            return math.floor(lowest) + 1 if schema.get("exclusiveMinimum") else math.ceil(lowest)
        case "boolean":
            return False
        case "array":
            return [_simplest_value(schema.get("items", {}))] * schema.get("minItems", 0)
    if schema.get("x-kubernetes-int-or-string"):
        return 1
    properties = schema.get("properties", {})
    return {key: _simplest_value(properties.get(key, {})) for key in schema.get("required", ())}
