"""What Helm's stored release shows: an upgrade without postrender, and conflicts to come."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Problem
from postrender.cluster.helm_history import LABEL, History
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot
from postrender.hazards import doctor as hazards
from postrender.kube import managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import same_field
from postrender.manifests import data
from postrender.rules.live_release import other_field_managers


def unread(snapshot: Snapshot) -> Iterator[Problem]:
    for owner, error in snapshot.unread_histories.items():
        yield hazards.SKIPPED.at(
            _place(*owner),
            f"Could not check how the release was last upgraded: {error}.",
            "Run again as a user who may list and get the Secrets of its namespace.",
        )


def problems(snapshot: Snapshot, history: History) -> Iterator[Problem]:
    if history.was_bypassed:
        yield hazards.BYPASSED.at(
            _place(history.name, history.namespace),
            f"Revision {history.revision} was made without postrender, which undoes its edits.",
            "Run the same upgrade again as `postrender helm upgrade ...`. To leave postrender "
            f"for good, pass `--labels {LABEL}=null` to the next `helm upgrade`.",
        )
    written = [endpoint.resource for endpoint in snapshot.endpoints]
    for resource in dict.fromkeys([*written, *snapshot.release.of_kind("Secret")]):
        if history.applies_server_side and snapshot.history_of(resource) is history:
            yield from _conflicts(history, resource)


def _place(name: str, namespace: str) -> Field:
    metadata = {"name": name, "namespace": namespace}
    return LiveResource({"kind": "Helm release", "metadata": metadata}).root


def _conflicts(history: History, resource: Resource) -> Iterator[Problem]:
    for rendered in history.render.find(resource.kind, resource.name, resource.namespace):
        parts = [part for key, part in rendered.root.entries().items() if key != "status"]
        for field, manager, is_kept in _contested(parts, resource):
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


def _is_kept(rendered: Field, current: Field) -> bool:
    """Whether `postrender helm` would put the live value into the render."""
    if rendered.path[-1] in other_field_managers.SHARED_FIELDS:
        return data.same(
            other_field_managers.merged(rendered, rendered.value, current), current.value
        )
    return not {"caBundle", "data"}.isdisjoint(rendered.path)


def _contested(rendered: list[Field], live: Resource) -> Iterator[tuple[Field, str, bool]]:
    """Server-side apply refuses to change a value that another field manager has written."""
    for field in filter(None, rendered):
        current = same_field(field, live) if field.path != ("webhooks",) else live / "webhooks"
        if not current or data.same(current.value, field.value):
            continue
        claims = managers.other_managers(current)
        for whole in (claim for claim in claims if not live.at(claim).value):
            yield current, managers.name_of(live.at(whole[:3])), _is_kept(field, current)
        if claims and field.path == ("webhooks",):
            yield from _contested(field.items(), live)
        elif claims and isinstance(field.value, dict):
            yield from _contested(list(field.entries().values()), live)
