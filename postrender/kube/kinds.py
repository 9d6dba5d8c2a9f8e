"""Kubernetes' built-in kinds: their API groups, their scopes and their resource names."""

import re

MUTATING = "MutatingWebhookConfiguration"
VALIDATING = "ValidatingWebhookConfiguration"
CONFIGURATIONS = (MUTATING, VALIDATING)
ADMISSION_GROUP = "admissionregistration.k8s.io"
RBAC_GROUP = "rbac.authorization.k8s.io"
CRD = "CustomResourceDefinition"

NAME_LABEL = "kubernetes.io/metadata.name"
SYSTEM_NAMESPACES = ("kube-system", "kube-node-lease", "kube-public")

_NAMESPACED = {
    "": "Pod Secret ConfigMap ServiceAccount Service Endpoints PersistentVolumeClaim Event "
    "ReplicationController ResourceQuota LimitRange PodTemplate Binding",
    "apps": "Deployment ReplicaSet StatefulSet DaemonSet ControllerRevision",
    "batch": "Job CronJob",
    "coordination.k8s.io": "Lease",
    "discovery.k8s.io": "EndpointSlice",
    RBAC_GROUP: "Role RoleBinding",
    "networking.k8s.io": "Ingress NetworkPolicy",
    "autoscaling": "HorizontalPodAutoscaler",
    "policy": "PodDisruptionBudget",
    "events.k8s.io": "Event",
    "storage.k8s.io": "CSIStorageCapacity",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate",
    "extensions": "Ingress Deployment DaemonSet ReplicaSet",
}
_CLUSTER_SCOPED = {
    "": "Namespace Node PersistentVolume",
    ADMISSION_GROUP: f"{MUTATING} {VALIDATING} ValidatingAdmissionPolicy MutatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding MutatingAdmissionPolicyBinding",
    RBAC_GROUP: "ClusterRole ClusterRoleBinding",
    "apiextensions.k8s.io": CRD,
    "apiregistration.k8s.io": "APIService",
    "authentication.k8s.io": "TokenReview",
    "authorization.k8s.io": "SubjectAccessReview",
    "certificates.k8s.io": "CertificateSigningRequest",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodSecurityPolicy",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "StorageClass CSIDriver CSINode VolumeAttachment",
}

NAMESPACED = [(group, kind) for group, kinds in _NAMESPACED.items() for kind in kinds.split()]
CLUSTER_SCOPED = {(g, kind) for g, kinds in _CLUSTER_SCOPED.items() for kind in kinds.split()}
BUILT_IN = {*NAMESPACED, *CLUSTER_SCOPED}
BUILT_IN_GROUPS = {*_NAMESPACED, *_CLUSTER_SCOPED}


def is_namespace_name(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text))


def plural(kind: str) -> str:
    """A kind's resource name by the usual English rules, as in `networkpolicies`."""
    word = kind.lower()
    if word == "endpoints":
        return word
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def is_cluster_scoped(group: str, kind: str) -> bool:
    """Whether a kind is cluster-scoped. For a custom kind, that is a guess from its name.

    A name such as ClusterIssuer counts as cluster-scoped, and `Cluster` alone does not.
    """
    return (group, kind) in CLUSTER_SCOPED or (kind.startswith("Cluster") and kind != "Cluster")
