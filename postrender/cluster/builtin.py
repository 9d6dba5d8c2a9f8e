"""The API resources, such as Secrets or Services, that postrender reads from a cluster."""

from postrender.cluster.connection import ApiResource, Object
from postrender.kube import kinds


def collection(api_version: str, kind: str) -> ApiResource:
    """The API resource of a kind, with its plural and its scope worked out from the kind."""
    namespaced = not kinds.is_cluster_scoped(api_version.rpartition("/")[0], kind)
    return ApiResource(api_version, kind, kinds.plural(kind), namespaced)


def custom(crd_spec: Object, version: Object) -> ApiResource:
    """The API resource that a CRD's spec defines in one of its versions."""
    names, namespaced = crd_spec["names"], crd_spec["scope"] == "Namespaced"
    api_version = f"{crd_spec['group']}/{version['name']}"
    return ApiResource(api_version, names["kind"], names["plural"], namespaced)


CONFIGURATIONS = [collection(f"{kinds.ADMISSION_GROUP}/v1", kind) for kind in kinds.CONFIGURATIONS]
ADMISSION_POLICIES = collection(f"{kinds.ADMISSION_GROUP}/v1", "ValidatingAdmissionPolicy")
POLICY_BINDINGS = collection(f"{kinds.ADMISSION_GROUP}/v1", "ValidatingAdmissionPolicyBinding")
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
