"""The HelmRelease that an export goes into: whose each part is, and its spec with new patches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.errors import ConfigError, InputError
from postrender.hosts import user_files
from postrender.hosts.export import earlier, users_patches
from postrender.hosts.export.earlier import Written
from postrender.hosts.export.users_patches import UsersEdits
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream

_IGNORE = ("driftDetection", "ignore")


def is_helm_release(resource: Resource) -> bool:
    return (resource.group, resource.kind) == ("helm.toolkit.fluxcd.io", "HelmRelease")


def find(stream: Stream, name: str | None) -> Resource:
    found = {f"{r.namespace}/{r.name}": r for r in resources_of(stream) if is_helm_release(r)}
    chosen = [each for key, each in found.items() if name in (None, key, each.name)]
    if not found:
        raise InputError(f"{stream.file} holds no HelmRelease{user_files.kinds_in(stream)}")
    if len(chosen) != 1:
        names = ", ".join(key.lstrip("/") for key in found)
        raise ConfigError(f"choose a HelmRelease of {stream.file} with --name: {names}")
    return chosen[0]


class HelmRelease(NamedTuple):
    """`own` are postrender's patches, and `written` is what they do."""

    spec: Field
    own: list[Field]
    written: list[Written]
    users: UsersEdits

    @property
    def namespace(self) -> str:
        return self.spec.as_str("targetNamespace") or self.spec.resource.namespace

    @property
    def shows_hooks(self) -> bool:
        strategy = self.spec / "postRenderStrategy"
        if strategy.as_str() == "separate":
            raise strategy.error(
                "is separate, under which the patches fail; use combined or nohooks"
            )
        return strategy.as_str() != "nohooks"

    @property
    def position(self) -> int:
        """Of postrender's entry. A new one comes first, so that the user's have the last word."""
        return int(self.own[0].path[2]) if self.own else -1

    @property
    def users_ignored(self) -> list[Any]:
        listed = [each.value for each in self.spec.below(*_IGNORE).items()]
        for entry in (entry for patch in self.written for entry in patch.ignored):
            if entry in listed:
                listed.remove(entry)
        return listed

    def updated(self, fragment: dict[str, Any]) -> dict[str, Any]:
        """The spec, with the fragment in the place of the last one."""
        spec = self.spec.mapping()
        if strategy := fragment.get("postRenderStrategy"):
            spec = {**spec, "postRenderStrategy": strategy}
        spec = _with_list(spec, ("postRenderers",), list(self._entries(fragment["postRenderers"])))
        wanted = [*self.users_ignored, *(data.get(fragment, _IGNORE) or ())]
        # What stays keeps its place.
        kept = [each for each in data.get(spec, _IGNORE) or () if each in wanted]
        return _with_list(spec, _IGNORE, kept + [each for each in wanted if each not in kept])

    def _entries(self, new: list[Any]) -> Iterator[Any]:
        own = {patch.path for patch in self.own}
        yield from [] if own else new
        for entry in (self.spec / "postRenderers").items():
            listed = (entry / "kustomize" / "patches").items()
            if own.isdisjoint(patch.path for patch in listed):
                yield entry.value
                continue
            patches: list[Any] = []
            for patch in listed:
                if patch.path == self.own[0].path:
                    patches += data.get(new, (0, "kustomize", "patches")) or ()
                elif patch.path not in own:
                    patches.append(patch.value)
            if left := _with_list(entry.mapping(), ("kustomize", "patches"), patches):
                yield left


def _with_list(content: Any, path: data.KeyPath, items: list[Any]) -> dict[str, Any]:
    """A list that this empties goes, and so does a mapping that held nothing else."""
    if items:
        return dict(data.with_value(content, path, items))
    if data.get(content, path):
        content = data.without(content, path)
        if len(path) > 1 and not content[path[0]]:
            content = data.without(content, path[:1])
    return dict(content)


def read(resource: Resource, render: list[Resource]) -> HelmRelease:
    spec = resource / "spec"
    entries = [each / "kustomize" for each in (spec / "postRenderers").items()]
    listed = [patch for entry in entries for patch in (entry / "patches").items()]
    own = earlier.own_patches(listed, render)
    users = [each for patch in listed if patch not in own for each in users_patches.read(patch)]
    images = [image.as_str("name") for entry in entries for image in (entry / "images").items()]
    return HelmRelease(spec, own, list(earlier.read(own)), UsersEdits(users, images))
