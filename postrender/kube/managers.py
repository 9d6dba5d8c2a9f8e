"""Who holds a live object and who wrote its fields, from Helm's marks and its managedFields."""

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
    return (resource / "metadata" / "managedFields").items()


def name_of(entry: Field) -> str:
    return entry.as_str("manager")


def is_helms(entry: Field) -> bool:
    return name_of(entry).startswith(_HELM)


def other_managers(field: Field) -> list[KeyPath]:
    """Where `metadata.managedFields` says that someone other than Helm owns the field."""
    return [claim for is_helm, claim in _claims(field) if not is_helm]


def helm_managers(field: Field) -> list[KeyPath]:
    return [claim for is_helm, claim in _claims(field) if is_helm]


def writers_of(field: Field) -> list[str]:
    return [name_of(field.resource.at(claim[:3])) for _, claim in _claims(field)]


def _claims(field: Field) -> Iterator[tuple[bool, KeyPath]]:
    steps = ("fieldsV1", *_steps(field.resource, field.path))
    for entry in entries(field.resource):
        if data.get(entry.value, steps) is not None:
            yield is_helms(entry), (*entry.path, *steps)


def _steps(resource: Resource, path: KeyPath) -> list[str]:
    """The only lists on our paths are webhooks, whose items go by name."""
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
    """The Helm release and its namespace, both empty if none owns the object."""
    name, namespace = (f"meta.helm.sh/release-{key}" for key in ("name", "namespace"))
    return ReleaseRef(
        live_object.annotation(name).as_str(), live_object.annotation(namespace).as_str()
    )
