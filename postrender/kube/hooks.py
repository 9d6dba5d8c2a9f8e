"""Reads and edits the annotations that make a resource a Helm or Argo CD hook."""

from postrender.kube.kinds import CRD
from postrender.kube.resource import HELM_FILENAME, Edit, Resource

HOOK = "helm.sh/hook"
DELETE_POLICY = "helm.sh/hook-delete-policy"
ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_DELETE_POLICY = "argocd.argoproj.io/hook-delete-policy"

INSTALL = frozenset({"pre-install", "post-install"})
UPGRADE = frozenset({"pre-upgrade", "post-upgrade"})
DELETE = frozenset({"pre-delete", "post-delete"})


def events(resource: Resource) -> list[str]:
    """The events in a resource's helm.sh/hook annotation, such as `pre-install`."""
    return [event.lower() for event in resource.annotation(HOOK).as_comma_list()]


def is_hook(resource: Resource) -> bool:
    """Whether a resource is a Helm hook or an Argo CD hook."""
    if not (resource.is_parsed or resource.may_contain(b"/hook")):
        return False
    annotations = resource.annotations
    return annotations.get(HOOK) is not None or annotations.get(ARGO_HOOK) is not None


def is_test(resource: Resource) -> bool:
    """Whether a resource is a hook for `helm test` alone, which no deploy applies.

    Helm 2 called the event `test-success` or `test-failure`, and charts still do.
    """
    found = events(resource)
    return bool(found) and {"test", "test-success", "test-failure"}.issuperset(found)


def is_short_lived(resource: Resource) -> bool:
    """Whether a resource is a hook that the host deletes once the hooks have succeeded."""
    policies = (
        resource.annotation(key).as_comma_list() for key in (DELETE_POLICY, ARGO_DELETE_POLICY)
    )
    return is_hook(resource) and any(
        {"hook-succeeded", "HookSucceeded"} & set(policy) for policy in policies
    )


def detect(resources: list[Resource]) -> str:
    """The value of --hooks that the input suggests: `helm` if it shows hooks, or `hidden`.

    Helm 3 passes a post-renderer no hooks, and does not set the annotation `HELM_FILENAME`. So a
    stream with a hook or with that annotation is taken to have all of its hooks.
    """
    # CRDs are the slowest to search, so they come last.
    for resource in sorted(resources, key=lambda resource: resource.kind == CRD):
        if resource.may_contain(HOOK.encode(), HELM_FILENAME.encode()) and (
            resource.annotation(HOOK) or resource.annotation(HELM_FILENAME)
        ):
            return "helm"
    return "hidden"


def set_events(resource: Resource, wanted: list[str]) -> list[Edit]:
    """The edit that sets helm.sh/hook to these events, with the chart's own separator."""
    if wanted == events(resource):
        return []
    annotation = resource.annotation(HOOK)
    return annotation.update((", " if ", " in annotation.as_str() else ",").join(wanted))


def install_events(resource: Resource) -> list[str]:
    """A hook's events without the upgrade ones. If none is left, those become install events."""
    current = events(resource)
    kept = [event for event in current if event not in UPGRADE]
    return kept or [event.replace("upgrade", "install") for event in current]
