"""Checks a Helm release for an upgrade that skipped postrender, and for conflicts in the next."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Problem
from postrender.cluster.helm_history import LABEL, History
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot
from postrender.hazards import doctor as hazards
from postrender.kube import managers
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.rules.live_release import other_field_managers

# How server-side apply merges the objects that doctor compares. It replaces any other list whole,
# and merges any other mapping by key.
_LISTS_BY_NAME = ("webhooks", "matchConditions")
_ATOMIC_MAPPINGS = ("namespaceSelector", "objectSelector")


def unread(snapshot: Snapshot) -> Iterator[Problem]:
    """Reports each Helm release whose history could not be read."""
    for owner, error in snapshot.unread_histories.items():
        yield hazards.SKIPPED.at(
            _release_root(owner.name, owner.namespace),
            f"Could not check how the release was last upgraded: {error}.",
            "Run again as a user who may list and get the Secrets of its namespace.",
        )


def problems(snapshot: Snapshot, history: History) -> Iterator[Problem]:
    """Reports a last upgrade without postrender, and fields on which the next will conflict.

    Conflicts are looked for only if the release uses server-side apply, and only in Secrets and in
    the objects that hold an endpoint.
    """
    if history.was_bypassed:
        yield hazards.BYPASSED.at(
            _release_root(history.name, history.namespace),
            f"Revision {history.revision} was made without postrender, which undoes its edits.",
            "Run the same upgrade again as `postrender helm upgrade ...`. To leave postrender "
            f"for good, pass `--labels {LABEL}=null` to the next `helm upgrade`.",
        )
    written = [endpoint.resource for endpoint in snapshot.endpoints]
    for resource in dict.fromkeys([*written, *snapshot.release.of_kind("Secret")]):
        if history.applies_server_side and snapshot.history_of(resource) is history:
            yield from _conflicts(history, resource)


def _release_root(name: str, namespace: str) -> Field:
    """A stand-in object, at which to report a finding about a whole Helm release."""
    metadata = {"name": name, "namespace": namespace}
    return LiveResource({"kind": "Helm release", "metadata": metadata}).root


def _conflicts(history: History, resource: Resource) -> Iterator[Problem]:
    """Reports the object's fields on which Helm's next server-side apply will conflict.

    If the release is deployed through postrender, the fields that postrender keeps are left out.
    """
    for rendered in history.render.find(resource.kind, resource.name, resource.namespace):
        conflicts = (
            conflict
            for key, part in rendered.root.entries().items()
            if key != "status"
            for conflict in _conflicting_fields(part, resource / key)
        )
        for field, manager, is_kept in conflicts:
            if not (is_kept and history.uses_postrender):
                yield hazards.CONFLICT.at(
                    field,
                    f"The field manager {manager} has changed what the chart sets, so the next "
                    "`helm upgrade` fails with a conflict.",
                    "Upgrade with `postrender helm upgrade ...`, which keeps the live value."
                    if is_kept
                    else "Give the chart the live value, or overwrite it by passing "
                    "`--force-conflicts` to the next upgrade.",
                )


def _keeps_live_value(rendered: Field, current: Field) -> bool:
    """Whether an upgrade through `postrender helm` would keep the field's live value.

    It keeps a caBundle and a Secret's data. It merges a webhook's selectors and failurePolicy.
    """
    if rendered.path[-1] in other_field_managers.SHARED_FIELDS:
        return data.same(
            other_field_managers.merged(rendered, rendered.value, current), current.value
        )
    return "caBundle" in rendered.path or "data" in rendered.path


def _conflicting_fields(rendered: Field, current: Field) -> Iterator[tuple[Field, str, bool]]:
    """The parts of a live field that differ from the render and that another field manager owns.

    Server-side apply refuses to change those. Each comes with its manager's name, and with whether
    `postrender helm` would keep the live value.

    Only a value that is replaced whole can conflict. A manager that has lost its last field in a
    mapping keeps an empty entry for that mapping in managedFields, which stops nothing.
    """
    if not (rendered and current) or data.same(current.value, rendered.value):
        return
    if not (owner_paths := managers.other_managers(current)):
        return
    if rendered.path[-1] in _LISTS_BY_NAME:
        live_items = {item.as_str("name"): item for item in current.items()}
        for item in rendered.items():
            if live_item := live_items.get(item.as_str("name")):
                yield from _conflicting_fields(item, live_item)
    elif isinstance(rendered.value, dict) and rendered.path[-1] not in _ATOMIC_MAPPINGS:
        for key, part in rendered.entries().items():
            yield from _conflicting_fields(part, current / key)
    else:
        for path in owner_paths:
            yield (
                current,
                managers.manager_at(current.resource, path),
                _keeps_live_value(rendered, current),
            )
