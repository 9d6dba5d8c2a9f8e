"""Who holds a live object and who wrote its fields, from Helm's marks and its managedFields."""

import json
from collections.abc import Iterator

from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

_HELM = "helm"


def entries(resource: Resource) -> list[Field]:
    return (resource / "metadata" / "managedFields").items()


def name_of(entry: Field) -> str:
    return entry.word("manager")


def is_helms(entry: Field) -> bool:
    return name_of(entry).startswith(_HELM)


def rival_claims(field: Field) -> list[KeyPath]:
    """Where `metadata.managedFields` says that someone other than Helm owns the field."""
    return [claim for is_helm, claim in _claims(field) if not is_helm]


def helm_claims(field: Field) -> list[KeyPath]:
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


def owner_of(live_object: Resource) -> tuple[str, str]:
    """The Helm release and its namespace, both empty if none owns the object."""
    name, namespace = (f"meta.helm.sh/release-{key}" for key in ("name", "namespace"))
    return live_object.annotation(name).word(), live_object.annotation(namespace).word()
