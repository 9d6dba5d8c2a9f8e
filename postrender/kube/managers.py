"""Which release owns a live object, and which field managers own its fields."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

_HELM = "helm"
# How other deploy tools name their field managers, and the keys of their labels and annotations.
_TOOL_MANAGERS = (
    *("argocd", "kustomize-controller", "helm-controller", "terraform", "hashicorp", "opentofu"),
    *("pulumi", "kapp", "fleet", "configsync", "crossplane"),
)
_TOOL_KEYS = (
    *("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "kapp.k14s.io/"),
    *("kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "configmanagement.gke.io/"),
)


class ReleaseRef(NamedTuple):
    """Identifies a Helm release."""

    name: str
    namespace: str


def entries(resource: Resource) -> list[Field]:
    """The entries of an object's `metadata.managedFields`."""
    return (resource / "metadata" / "managedFields").items()


def name_of(entry: Field) -> str:
    """The field manager's name in one entry of managedFields."""
    return entry.as_str("manager")


def manager_at(resource: Resource, path: KeyPath) -> str:
    """The name of the field manager whose entry of managedFields a path leads into."""
    metadata, managed_fields, index, *_ = path
    return name_of(resource.at((metadata, managed_fields, index)))


def is_helms(entry: Field) -> bool:
    """Whether an entry of managedFields is Helm's. Flux's `helm-controller` counts too."""
    return name_of(entry).startswith(_HELM)


def other_managers(field: Field) -> list[KeyPath]:
    """The paths in managedFields at which a manager other than Helm owns the field."""
    return [path for entry, path in _owners(field) if not is_helms(entry)]


def helm_managers(field: Field) -> list[KeyPath]:
    """The paths in managedFields at which Helm owns the field."""
    return [path for entry, path in _owners(field) if is_helms(entry)]


def managers_of(field: Field) -> list[str]:
    """The names of the field managers that own the field."""
    return [name_of(entry) for entry, _ in _owners(field)]


def _owners(field: Field) -> Iterator[tuple[Field, KeyPath]]:
    """Each entry of managedFields that owns the field, with the path at which it says so."""
    steps = ("fieldsV1", *_fields_v1_keys(field.resource, field.path))
    for entry in entries(field.resource):
        if data.get(entry.value, steps) is not None:
            yield entry, (*entry.path, *steps)


def _fields_v1_keys(resource: Resource, path: KeyPath) -> list[str]:
    """A field's path as managedFields spells it, such as `f:webhooks` and `k:{"name":"x"}`.

    The only lists on these paths are `webhooks`, whose items are keyed by name.
    """
    steps = []
    for depth, step in enumerate(path, 1):
        if isinstance(step, int):
            key = {"name": data.get(resource.data, (*path[:depth], "name"))}
            steps.append("k:" + json.dumps(key, separators=(",", ":")))
        else:
            steps.append(f"f:{step}")
    return steps


def is_managed_by_another_tool(live_object: Resource) -> bool:
    """Whether a deploy tool other than Helm, such as Flux or Terraform, has applied the object."""
    labels = live_object.labels
    names = [*map(name_of, entries(live_object)), labels.get("app.kubernetes.io/managed-by", "")]
    return any(name.lower().startswith(_TOOL_MANAGERS) for name in names) or any(
        key.startswith(_TOOL_KEYS) for key in (*labels, *live_object.annotations)
    )


def owner_of(live_object: Resource) -> ReleaseRef:
    """The Helm release that owns an object. Its name and namespace are empty if none does."""
    name, namespace = (f"meta.helm.sh/release-{key}" for key in ("name", "namespace"))
    return ReleaseRef(
        live_object.annotation(name).as_str(), live_object.annotation(namespace).as_str()
    )
