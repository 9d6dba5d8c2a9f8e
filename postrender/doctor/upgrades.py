"""What Helm's stored release shows: an upgrade without postrender, and conflicts to come."""

import json
from collections.abc import Iterator
from typing import Any

from postrender.analysis.outcomes import Problem
from postrender.cluster.helm_history import LABEL, HelmHistory
from postrender.cluster.snapshot import LiveResource, Snapshot
from postrender.doctor import hazards
from postrender.kube import managers
from postrender.kube.resource import Field, Resource
from postrender.manifests import data

_KEPT_BY_POSTRENDER = {"namespaceSelector", "objectSelector", "failurePolicy", "caBundle", "data"}


def problems(snapshot: Snapshot) -> Iterator[Problem]:
    for owner, error in snapshot.unread_histories.items():
        yield hazards.SKIPPED.at(
            _place(*owner),
            f"Could not check how the release was last upgraded: {error}.",
            "Run again as a user who may list and get the Secrets of its namespace.",
        )
    for history in snapshot.histories.values():
        if history.was_bypassed:
            yield hazards.BYPASSED.at(
                _place(history.name, history.namespace),
                f"Revision {history.revision} was made without postrender, which undoes its edits.",
                "Run the same upgrade again as `postrender helm upgrade ...`. To leave postrender "
                f"for good, pass `--labels {LABEL}=null` to the next `helm upgrade`.",
            )
    written = [callee.resource for callee in snapshot.callees]
    for resource in dict.fromkeys([*written, *snapshot.release.of_kind("Secret")]):
        owner_history = snapshot.history_of(resource)
        if owner_history and owner_history.applies_server_side:
            yield from _conflicts(owner_history, resource)


def _place(name: str, namespace: str) -> Field:
    metadata = {"name": name, "namespace": namespace}
    return LiveResource({"kind": "Helm release", "metadata": metadata}).root


def _conflicts(history: HelmHistory, resource: Resource) -> Iterator[Problem]:
    """Server-side apply refuses to change a value that another field manager has written."""
    others = [
        entry
        for entry in managers.entries(resource)
        if not managers.is_helms(entry) and not entry / "subresource"
    ]
    if not others:
        return
    for rendered in history.render.find(resource.kind, resource.name, resource.namespace):
        for entry in others:
            owned = (entry / "fieldsV1").mapping()
            for field in _differences(owned, resource.root, rendered.data):
                is_kept = not _KEPT_BY_POSTRENDER.isdisjoint(field.path)
                if is_kept and history.uses_postrender:
                    continue
                yield hazards.CONFLICT.at(
                    field,
                    f"The field manager {managers.name_of(entry)} has changed what the chart "
                    "sets, so the next `helm upgrade` fails with a conflict.",
                    "Upgrade with `postrender helm upgrade ...`, which keeps the live value."
                    if is_kept
                    else "Give the chart the live value, or overwrite it by passing "
                    "`--force-conflicts` to the next upgrade.",
                )


def _differences(owned: dict[str, Any], field: Field, rendered: Any) -> Iterator[Field]:
    """`owned` is in the API server's FieldsV1 form: `f:` names a key, and `k:` a list's item."""
    if rendered is None or not field:
        return
    if not owned and not data.same(field.value, rendered):
        yield field
    for step, below in owned.items():
        form, _, name = step.partition(":")
        if form == "f" and isinstance(rendered, dict):
            yield from _differences(below, field / name, rendered.get(name))
        elif form == "k" and isinstance(rendered, list):
            key = json.loads(name).items()
            twin = next((item for item in rendered if key <= item.items()), None)
            for item in field.items():
                if key <= item.mapping().items():
                    yield from _differences(below, item, twin)
