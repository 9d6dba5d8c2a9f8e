"""Hook annotations."""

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
    return [event.lower() for event in resource.annotation(HOOK).as_comma_list()]


def is_hook(resource: Resource) -> bool:
    if not (resource.is_parsed or resource.may_contain(b"/hook")):
        return False
    own = resource.annotations
    return own.get(HOOK) is not None or own.get(ARGO_HOOK) is not None


def is_short_lived(resource: Resource) -> bool:
    """A hook that the host deletes as soon as the hooks have run."""
    policies = (
        resource.annotation(key).as_comma_list() for key in (DELETE_POLICY, ARGO_DELETE_POLICY)
    )
    return is_hook(resource) and any({"hook-succeeded", "HookSucceeded"} & set(p) for p in policies)


def detect(resources: list[Resource]) -> str:
    """Helm 3 passes neither hooks nor its file names, so a stream with either has its hooks."""
    for resource in sorted(resources, key=lambda resource: resource.kind == CRD):
        if resource.may_contain(HOOK.encode(), HELM_FILENAME.encode()) and (
            resource.annotation(HOOK) or resource.annotation(HELM_FILENAME)
        ):
            return "helm"
    return "hidden"


def set_events(resource: Resource, wanted: list[str]) -> list[Edit]:
    if wanted == events(resource):
        return []
    annotation = resource.annotation(HOOK)
    return annotation.update((", " if ", " in annotation.as_str() else ",").join(wanted))


def install_events(resource: Resource) -> list[str]:
    """Its events without the upgrade ones, which become install events if no other is left."""
    own = events(resource)
    kept = [event for event in own if event not in UPGRADE]
    return kept or [event.replace("upgrade", "install") for event in own]
