"""Works out what the user's post-renderers in a HelmRelease do to the chart's objects."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from postrender.hosts.export import preconditions
from postrender.hosts.export.secret_guard import leaves
from postrender.kube import selectors
from postrender.kube.resource import Field, Resource
from postrender.manifests import data, text
from postrender.manifests.data import KeyPath
from postrender.manifests.nodes import YamlError

# A merge patch finds a list's item by a key, so it may be any of them.
_ANY_ITEM = "*"


class UsersPatch(NamedTuple):
    """A patch that the user wrote, with the `paths` that it writes.

    `field` is its entry in the HelmRelease. `target` holds regular expressions, as kustomize's
    does.
    """

    field: Field
    target: dict[str, str]
    paths: list[tuple[str, ...]]

    def selects(self, resource: Resource, name: str) -> bool:
        """Whether the patch applies to the object when that is called `name`.

        The target's namespace is taken to match, since a chart often leaves the namespace to Helm.
        """
        identity = {"group": resource.group, "kind": resource.kind, "name": name}
        annotations = (resource / "metadata" / "annotations").as_str_map()
        selectable = {"labelSelector": resource.labels, "annotationSelector": annotations}
        try:
            is_named = all(
                re.fullmatch(self.target.get(key) or ".*", value) for key, value in identity.items()
            )
        except re.error as error:
            raise (self.field / "target").error(f"is no regular expression: {error.msg}") from None
        return is_named and all(
            selectors.matches(selectors.parse(self.target.get(key, "")) or (), labels)
            for key, labels in selectable.items()
        )

    def writes(self, path: KeyPath) -> bool:
        """Whether the patch writes at the path, above it or below it."""
        return any(
            all(
                written_step in (str(step), _ANY_ITEM)
                for written_step, step in zip(written, path, strict=False)
            )
            for written in self.paths
        )


class UsersEdits(NamedTuple):
    """The user's patches, and the names of the images that their post-renderers replace."""

    patches: Sequence[UsersPatch] = ()
    images: Sequence[str] = ()

    def interfere_with(self, before: Resource, new_name: str, path: KeyPath) -> bool:
        """Whether the user's edits change this field of the object, or one that it depends on.

        A Job's new name depends on all of its template, so there any patch for the Job counts, and
        so does a replacement of one of its images.
        """
        patches = [
            patch
            for patch in self.patches
            if patch.selects(before, before.name) or patch.selects(before, new_name)
        ]
        if before.kind == "Job" and path == preconditions.NAME:
            images = (str(image) for leaf, image in leaves((), before.data) if leaf[-1] == "image")
            repositories = (re.sub(r"(:[^/@]*)?(@.*)?$", "", image) for image in images)
            return bool(patches) or any(image in self.images for image in repositories)
        return any(
            patch.writes(field)
            for patch in patches
            for field in (path, *preconditions.in_same_object(before, path))
        )


def documents_of(patch: Field) -> list[Any]:
    """The YAML documents of a `patches` entry: a list is a JSON patch, a mapping a merge patch."""
    # Flux may fill in variables first, and their braces would end a flow mapping.
    substituted = re.sub(r"\$\{\w[^{}\n]*\}", "variable", patch.as_str("patch"))
    try:
        return list(filter(None, map(text.load, re.split(r"(?m)^---\s", substituted))))
    except YamlError as error:
        raise (patch / "patch").error(f"cannot be read: {error.problem}") from None


def read(patch: Field) -> Iterator[UsersPatch]:
    """Parses one of the user's `patches` entries, which holds a patch for each YAML document."""
    target = (patch / "target").as_str_map()
    for content in documents_of(patch):
        if isinstance(content, list):
            pointers = (str(data.get(operation, ("path",))) for operation in content)
            yield UsersPatch(patch, target, list(map(_steps_of, pointers)))
        else:
            named_object = {
                "kind": re.escape(str(data.get(content, ("kind",)))),
                "name": re.escape(str(data.get(content, ("metadata", "name")))),
            }
            yield UsersPatch(patch, target or named_object, list(_merge_patch_paths(content)))


def renderer_index(patch: Field) -> int:
    """The index in `spec.postRenderers` of the item that holds this `patches` entry."""
    _spec, _post_renderers, index, *_ = patch.path
    return int(index)


def _steps_of(pointer: str) -> tuple[str, ...]:
    """The unescaped keys and indexes of a JSON pointer."""
    _root, *steps = pointer.split("/")
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in steps)


def _merge_patch_paths(content: Any) -> Iterator[tuple[str, ...]]:
    """The paths that a merge patch writes, without those that only identify an object or item."""
    for path, _ in leaves((), content):
        steps = tuple(_ANY_ITEM if isinstance(step, int) else step for step in path)
        if steps[-1:] == ("$patch",):
            yield steps[:-1]
        elif len(steps) > 1 and steps[-2:] not in (("metadata", "name"), (_ANY_ITEM, "name")):
            yield steps
