"""Tells whether the input is an unfinished kustomize build. Other input never loads `preview`."""

from typing import TYPE_CHECKING

from postrender.kube.resource import Resource

if TYPE_CHECKING:
    from postrender.kube.kustomize.preview import Preview

# kustomize puts it on every object that it hands to a transformer.
_ID = "kustomize.config.k8s.io/id"


def preview_of(resources: list[Resource]) -> "Preview | None":
    """A `Preview` if the objects come from an unfinished kustomize build, and otherwise None.

    Making the preview edits the objects, so the caller has to call its `undo`.
    """
    if not (resources and resources[0].may_contain(_ID.encode()) and resources[0].annotation(_ID)):
        return None
    from postrender.kube.kustomize.preview import Preview

    return Preview(resources)
