"""Reads and updates the Flux HelmRelease that `export --into` writes its patches to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.errors import ConfigError, InputError
from postrender.hosts import user_files
from postrender.hosts.export import previous_export, users_patches
from postrender.hosts.export.previous_export import ExportedPatch
from postrender.hosts.export.users_patches import UsersEdits
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream

_DRIFT_IGNORE = ("driftDetection", "ignore")


def is_helm_release(resource: Resource) -> bool:
    return (resource.group, resource.kind) == ("helm.toolkit.fluxcd.io", "HelmRelease")


def find(stream: Stream, name: str | None) -> Resource:
    """The HelmRelease with this `name` or `namespace/name`, or the only one if `name` is None."""
    found = {
        f"{resource.namespace}/{resource.name}": resource
        for resource in resources_of(stream)
        if is_helm_release(resource)
    }
    matching = [release for key, release in found.items() if name in (None, key, release.name)]
    if not found:
        raise InputError(f"{stream.file} holds no HelmRelease{user_files.kinds_in(stream)}")
    if len(matching) != 1:
        names = ", ".join(key.lstrip("/") for key in found)
        raise ConfigError(f"choose a HelmRelease of {stream.file} with --name: {names}")
    return matching[0]


class HelmRelease(NamedTuple):
    """A HelmRelease's spec, with postrender's patches told apart from the user's.

    `exported_entries` are the `patches` entries of a previous export, and `exported_patches` is
    what those entries change.
    """

    spec: Field
    exported_entries: list[Field]
    exported_patches: list[ExportedPatch]
    users_edits: UsersEdits

    @property
    def namespace(self) -> str:
        """The namespace that Flux installs the chart into."""
        return self.spec.as_str("targetNamespace") or self.spec.resource.namespace

    @property
    def shows_hooks(self) -> bool:
        """Whether Flux passes Helm hooks to the patches. Raises for a strategy that breaks them."""
        strategy = self.spec / "postRenderStrategy"
        if strategy.as_str() == "separate":
            raise strategy.error(
                "is separate, under which the patches fail; use combined or nohooks"
            )
        return strategy.as_str() != "nohooks"

    @property
    def renderer_index(self) -> int:
        """The index of postrender's item in `postRenderers`, or -1 if there is none yet.

        A new item goes first, so that the user's post-renderers have the last word.
        """
        return (
            users_patches.renderer_index(self.exported_entries[0]) if self.exported_entries else -1
        )

    @property
    def users_drift_rules(self) -> list[Any]:
        """The entries of `driftDetection.ignore` that no previous export added."""
        rules = [each.value for each in self.spec.below(*_DRIFT_IGNORE).items()]
        for rule in (rule for patch in self.exported_patches for rule in patch.drift_rules):
            if rule in rules:
                rules.remove(rule)
        return rules

    def updated(self, exported_spec: dict[str, Any]) -> dict[str, Any]:
        """The whole spec, with `exported_spec` in place of what the previous export wrote."""
        spec = self.spec.mapping()
        if strategy := exported_spec.get("postRenderStrategy"):
            spec = {**spec, "postRenderStrategy": strategy}
        spec = _with_list(
            spec, ("postRenderers",), list(self._post_renderers(exported_spec["postRenderers"]))
        )
        wanted = [*self.users_drift_rules, *(data.get(exported_spec, _DRIFT_IGNORE) or ())]
        # Rules that stay keep their order, so that the diff in Git is small.
        kept = [rule for rule in data.get(spec, _DRIFT_IGNORE) or () if rule in wanted]
        return _with_list(spec, _DRIFT_IGNORE, kept + [rule for rule in wanted if rule not in kept])

    def _post_renderers(self, new_renderers: list[Any]) -> Iterator[Any]:
        """The items of `postRenderers`, with the new patches where the previous ones were."""
        exported_paths = {patch.path for patch in self.exported_entries}
        if not exported_paths:
            yield from new_renderers
        for renderer in (self.spec / "postRenderers").items():
            entries = (renderer / "kustomize" / "patches").items()
            if exported_paths.isdisjoint(patch.path for patch in entries):
                yield renderer.value
                continue
            patches: list[Any] = []
            for patch in entries:
                if patch.path == self.exported_entries[0].path:
                    patches += data.get(new_renderers, (0, "kustomize", "patches")) or ()
                elif patch.path not in exported_paths:
                    patches.append(patch.value)
            if remainder := _with_list(renderer.mapping(), ("kustomize", "patches"), patches):
                yield remainder


def _with_list(content: Any, path: data.KeyPath, items: list[Any]) -> dict[str, Any]:
    """A copy of `content` with the list at `path` set to `items`.

    A list that becomes empty is removed, and so is a parent mapping that held nothing else.
    """
    if items:
        return dict(data.with_value(content, path, items))
    if data.get(content, path):
        content = data.without(content, path)
        if len(path) > 1 and not content[path[0]]:
            content = data.without(content, path[:1])
    return dict(content)


def read(resource: Resource, render: list[Resource]) -> HelmRelease:
    """Parses a HelmRelease. `render` is its chart's output, to recognise unmarked patches."""
    spec = resource / "spec"
    renderers = [each / "kustomize" for each in (spec / "postRenderers").items()]
    entries = [patch for renderer in renderers for patch in (renderer / "patches").items()]
    exported = previous_export.find_patches(entries, render)
    users_entries = [entry for entry in entries if entry not in exported]
    patches = [patch for entry in users_entries for patch in users_patches.read(entry)]
    images = [
        image.as_str("name") for renderer in renderers for image in (renderer / "images").items()
    ]
    return HelmRelease(
        spec, exported, list(previous_export.read(exported)), UsersEdits(patches, images)
    )
