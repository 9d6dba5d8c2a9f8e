"""What the user's own post-renderers do to the objects that postrender patches."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from postrender.hosts.export import preconditions
from postrender.hosts.export.secrecy import leaves
from postrender.kube import selectors
from postrender.kube.resource import Field, Resource
from postrender.manifests import data, text
from postrender.manifests.data import KeyPath
from postrender.manifests.nodes import YamlError

# A merge patch finds a list's item by a key, so it may be any of them.
_ANY_ITEM = "*"


class UsersPatch(NamedTuple):
    """`target` holds patterns, as kustomize's does, and `places` are the paths that it writes."""

    field: Field
    target: dict[str, str]
    places: list[tuple[str, ...]]

    def selects(self, resource: Resource, name: str) -> bool:
        """Errs towards yes: a chart often leaves the namespace to Helm."""
        patterns = {"group": resource.group, "kind": resource.kind, "name": name}
        annotations = (resource / "metadata" / "annotations").as_str_map()
        labels = {"labelSelector": resource.labels, "annotationSelector": annotations}
        try:
            is_named = all(re.fullmatch(self.target.get(k) or ".*", v) for k, v in patterns.items())
        except re.error as error:
            raise (self.field / "target").error(f"is no regular expression: {error.msg}") from None
        return is_named and all(
            selectors.matches(selectors.parse(self.target.get(key, "")) or (), own)
            for key, own in labels.items()
        )

    def writes(self, path: KeyPath) -> bool:
        """At the path, above it or below it."""
        return any(
            all(own in (str(step), _ANY_ITEM) for own, step in zip(place, path, strict=False))
            for place in self.places
        )


class UsersEdits(NamedTuple):
    patches: Sequence[UsersPatch] = ()
    images: Sequence[str] = ()

    def touch(self, before: Resource, name: str, path: KeyPath) -> bool:
        """Whether they change that place of the object, or what an edit there rests on."""
        own = [p for p in self.patches if p.selects(before, before.name) or p.selects(before, name)]
        if before.kind == "Job" and path == preconditions.NAME:
            images = (str(image) for at, image in leaves((), before.data) if at[-1] == "image")
            named = (re.sub(r"(:[^/@]*)?(@.*)?$", "", image) for image in images)
            return bool(own) or any(image in self.images for image in named)
        return any(
            p.writes(place) for p in own for place in (path, *preconditions.within(before, path))
        )


def content_of(patch: Field) -> list[Any]:
    """Its documents: a list is a JSON patch, and a mapping a merge patch."""
    # Flux may fill in variables first, and their braces would end a flow mapping.
    filled = re.sub(r"\$\{\w[^{}\n]*\}", "variable", patch.as_str("patch"))
    try:
        return list(filter(None, map(text.load, re.split(r"(?m)^---\s", filled))))
    except YamlError as error:
        raise (patch / "patch").error(f"cannot be read: {error.problem}") from None


def read(patch: Field) -> Iterator[UsersPatch]:
    target = (patch / "target").as_str_map()
    for content in content_of(patch):
        if isinstance(content, list):
            pointers = (str(data.get(operation, ("path",))).split("/")[1:] for operation in content)
            places = [tuple(s.replace("~1", "/").replace("~0", "~") for s in p) for p in pointers]
            yield UsersPatch(patch, target, places)
        else:
            named = {"kind": ("kind",), "name": ("metadata", "name")}
            own = {key: re.escape(str(data.get(content, path))) for key, path in named.items()}
            yield UsersPatch(patch, target or own, list(_merged_places(content)))


def _merged_places(content: Any) -> Iterator[tuple[str, ...]]:
    for path, _ in leaves((), content):
        place = tuple(_ANY_ITEM if isinstance(step, int) else step for step in path)
        if place[-1:] == ("$patch",):
            yield place[:-1]
        elif len(place) > 1 and place[-2:] not in (("metadata", "name"), (_ANY_ITEM, "name")):
            yield place
