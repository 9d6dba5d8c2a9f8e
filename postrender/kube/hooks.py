"""Hook annotations, and what each host makes of them."""

from typing import NamedTuple

from postrender.kube.kinds import CRD
from postrender.kube.resource import HELM_FILENAME, Edit, Resource

HOOK = "helm.sh/hook"
DELETE_POLICY = "helm.sh/hook-delete-policy"
ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_DELETE_POLICY = "argocd.argoproj.io/hook-delete-policy"

INSTALL = frozenset({"pre-install", "post-install"})
UPGRADE = frozenset({"pre-upgrade", "post-upgrade"})
DELETE = frozenset({"pre-delete", "post-delete"})
_ARGO_SYNC = frozenset({"PreSync", "Sync", "PostSync"})


class Host(NamedTuple):
    shows_hooks: bool = True
    runs_hooks: bool = True
    repeats_install_hooks: bool = False

    def reruns(self, resource: Resource, hooks: list[str] | None = None) -> bool:
        """Whether each upgrade or sync makes the resource anew, given these hooks or its own."""
        own = events(resource) if hooks is None else hooks
        if not self.repeats_install_hooks:
            return self.runs_hooks and not UPGRADE.isdisjoint(own)
        if argo := resource.annotation(ARGO_HOOK).commas():
            return not _ARGO_SYNC.isdisjoint(argo)
        return not (INSTALL | UPGRADE).isdisjoint(own)

    def keeps_as_installed(self, resource: Resource) -> bool:
        """Whether an edit of the resource would not reach an existing release."""
        if self.runs_hooks and is_hook(resource):
            return not INSTALL.isdisjoint(events(resource)) and not self.reruns(resource)
        return resource.kind in ("Job", "Pod")


HOSTS = {
    "helm": Host(),
    "argocd": Host(repeats_install_hooks=True),
    "hidden": Host(shows_hooks=False),
    "inert": Host(runs_hooks=False),
}


def events(resource: Resource) -> list[str]:
    if HOOK not in resource.annotations:
        return []
    return [event.lower() for event in resource.annotation(HOOK).commas()]


def is_hook(resource: Resource) -> bool:
    if not (resource.is_parsed or resource.may_contain(b"/hook")):
        return False
    own = resource.annotations
    return own.get(HOOK) is not None or own.get(ARGO_HOOK) is not None


def is_short_lived(resource: Resource) -> bool:
    """A hook that the host deletes as soon as the hooks have run."""
    policies = (resource.annotation(key).commas() for key in (DELETE_POLICY, ARGO_DELETE_POLICY))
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
    return annotation.update((", " if ", " in annotation.word() else ",").join(wanted))


def install_events(resource: Resource) -> list[str]:
    """Its events without the upgrade ones, which become install events if no other is left."""
    own = events(resource)
    kept = [event for event in own if event not in UPGRADE]
    return kept or [event.replace("upgrade", "install") for event in own]
