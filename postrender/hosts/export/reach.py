"""What a patch cannot do."""

import re
from typing import NamedTuple

from postrender.hosts.export.secrecy import leaves
from postrender.hosts.export.targets import PatchTargets
from postrender.kube import hooks
from postrender.kube.resource import Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

_CRD_FOLDER = re.compile(r"[^/]+/(charts/[^/]+/)*crds/")


class Obstacle(NamedTuple):
    """One that `is_wish` is the user's own doing, and no reason for a warning."""

    cause: str
    remedy: str = "To get it, deploy what `postrender render` prints."
    is_wish: bool = False


def is_helm_hook(resource: Resource) -> bool:
    return hooks.is_hook(resource) and bool(resource.annotation(hooks.HOOK))


class Reach:
    """Which objects of the input the host hands to its patches, one to a name."""

    def __init__(
        self, resources: list[Resource], targets: PatchTargets, *, hides_hooks: bool, for_flux: bool
    ) -> None:
        self._targets = targets
        self._for_flux = for_flux
        self._in_crd_folder = _in_crd_folder(resources) if for_flux else set()
        self._hidden: Obstacle | None = None
        if hides_hooks:
            self._hidden = Obstacle(
                "the host hides hooks from patches",
                "If it shows them, as helm-controller does from 1.6, leave out --hooks hidden.",
            )
        elif for_flux:
            doubled = (r for r in resources if is_helm_hook(r) and len(targets.twins(r)) > 1)
            if hook := next(doubled, None):
                self._hidden = Obstacle(
                    f"Flux has to hide hooks from patches, as two objects are named {hook.title}",
                    "Set postRenderStrategy: nohooks, from helm-controller 1.6.",
                )

    def obstacle(self, resource: Resource, path: KeyPath) -> Obstacle | None:
        if self._hidden and is_helm_hook(resource):
            return self._hidden._replace(
                cause=f"{resource.title} is a hook, and {self._hidden.cause}"
            )
        if resource in self._in_crd_folder:
            return Obstacle(
                f"Flux applies {resource.title} unpatched, from the chart's crds folder",
                "To get it, apply the CRDs apart from the chart.",
            )
        if self._for_flux and _is_closing_text(resource, path):
            return Obstacle(
                f"it changes the text at the end of {resource.title}, whose last line break Helm "
                "may or may not hand to the patch's test"
            )
        twins = [r for r in self._targets.twins(resource) if not (self._hidden and is_helm_hook(r))]
        if not resource.name or len(twins) > 1:
            return Obstacle(f"{resource.title} has no name of its own for a patch to find it by")
        return None


def _is_closing_text(resource: Resource, path: KeyPath) -> bool:
    text = data.get(resource.data, path)
    if not (isinstance(text, str) and text.endswith("\n")):
        return False
    *_, (last, _) = leaves((), resource.data)
    return last == path


def _in_crd_folder(resources: list[Resource]) -> set[Resource]:
    found, source = set(), ""
    for resource in resources:
        # Only the first document of such a file has the comment.
        source = resource.document.source or source
        if _CRD_FOLDER.match(source):
            found.add(resource)
    return found
