"""The collections that doctor and the probe read."""

from postrender.cluster.connection import ApiResource, Object
from postrender.kube import kinds


def collection(api_version: str, kind: str) -> ApiResource:
    namespaced = not kinds.is_cluster_scoped(api_version.rpartition("/")[0], kind)
    return ApiResource(api_version, kind, kinds.plural(kind), namespaced)


def custom(definition: Object, version: Object) -> ApiResource:
    """From a CRD's spec, and one of its versions."""
    names, namespaced = definition["names"], definition["scope"] == "Namespaced"
    api_version = f"{definition['group']}/{version['name']}"
    return ApiResource(api_version, names["kind"], names["plural"], namespaced)


CONFIGURATIONS = [collection(f"{kinds.ADMISSION_GROUP}/v1", kind) for kind in kinds.CONFIGURATIONS]
DEFINITIONS = collection("apiextensions.k8s.io/v1", kinds.CRD)
API_SERVICES = collection("apiregistration.k8s.io/v1", "APIService")
NAMESPACES = collection("v1", "Namespace")
SECRETS = collection("v1", "Secret")
SERVICES = collection("v1", "Service")
ENDPOINT_SLICES = collection("discovery.k8s.io/v1", "EndpointSlice")
ACCOUNTS = collection("v1", "ServiceAccount")
BUDGETS = collection("policy/v1", "PodDisruptionBudget")
JOBS = collection("batch/v1", "Job")
WORKLOADS = [
    collection("v1", "Pod"),
    *(collection("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
]
CERTIFICATES = collection("cert-manager.io/v1", "Certificate")
