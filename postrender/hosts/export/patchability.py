"""Decides which objects and fields of a render the host lets a patch change."""

import re

from postrender.analysis.outcomes import Objection
from postrender.hosts.export.secret_guard import leaves
from postrender.hosts.export.targets import PatchTargets
from postrender.kube import hooks
from postrender.kube.resource import Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

_CRD_FOLDER = re.compile(r"[^/]+/(charts/[^/]+/)*crds/")
# The remedy for a fix that no patch can make.
USE_RENDER = "To get it, deploy what `postrender render` prints."


def is_helm_hook(resource: Resource) -> bool:
    """Whether the object is a hook by Helm's annotation, and not only by Argo CD's."""
    return hooks.is_hook(resource) and bool(resource.annotation(hooks.HOOK))


class Patchability:
    """Knows which objects the host passes to patches, and which a patch can single out."""

    def __init__(
        self, resources: list[Resource], targets: PatchTargets, *, hides_hooks: bool, for_flux: bool
    ) -> None:
        self._targets = targets
        self._for_flux = for_flux
        self._in_crd_folder = _in_crd_folder(resources) if for_flux else set()
        self._hooks_hidden: Objection | None = None
        if hides_hooks:
            self._hooks_hidden = Objection(
                "the host hides hooks from patches",
                "If it shows them, as helm-controller does from 1.6, leave out --hooks hidden.",
            )
        elif for_flux:
            ambiguous_hooks = (
                other
                for other in resources
                if is_helm_hook(other) and len(targets.duplicates_of(other)) > 1
            )
            if hook := next(ambiguous_hooks, None):
                self._hooks_hidden = Objection(
                    f"Flux has to hide hooks from patches, as two objects are named {hook.title}",
                    "Set postRenderStrategy: nohooks, from helm-controller 1.6.",
                )

    def objection(self, resource: Resource, path: KeyPath) -> Objection | None:
        """Why no patch can change this field of the object, or None if one can."""
        if self._hooks_hidden and is_helm_hook(resource):
            return self._hooks_hidden._replace(
                reason=f"{resource.title} is a hook, and {self._hooks_hidden.reason}"
            )
        if resource in self._in_crd_folder:
            return Objection(
                f"Flux applies {resource.title} unpatched, from the chart's crds folder",
                "To get it, apply the CRDs apart from the chart.",
            )
        if self._for_flux and _is_final_multiline_text(resource, path):
            return Objection(
                f"it changes the text at the end of {resource.title}, whose last line break Helm "
                "may or may not hand to the patch's test",
                USE_RENDER,
            )
        matches = self._targets.duplicates_of(resource)
        if self._hooks_hidden:
            matches = [match for match in matches if not is_helm_hook(match)]
        if not resource.name or len(matches) > 1:
            return Objection(
                f"{resource.title} has no name of its own for a patch to find it by", USE_RENDER
            )
        return None


def _is_final_multiline_text(resource: Resource, path: KeyPath) -> bool:
    """Whether the field is the last of its document, and is text that ends with a line break."""
    text = data.get(resource.data, path)
    if not (isinstance(text, str) and text.endswith("\n")):
        return False
    *_, (last, _) = leaves((), resource.data)
    return last == path


def _in_crd_folder(resources: list[Resource]) -> set[Resource]:
    """The objects from a chart's `crds/` folder, going by Helm's `# Source:` comments."""
    found, source = set(), ""
    for resource in resources:
        # Only the first document of such a file has the comment.
        source = resource.document.source or source
        if _CRD_FOLDER.match(source):
            found.add(resource)
    return found
