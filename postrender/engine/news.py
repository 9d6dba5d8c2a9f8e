"""Tells what a run brings to a deployed release from what that release already has."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.analysis.live import Live
from postrender.kube.resource import Edit, Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath
from postrender.results import Change


class News(NamedTuple):
    """The changes that are new to the release, and the ids of findings about something new."""

    changes: Sequence[Change]
    finding_ids: frozenset[str]


def is_new(live: Live, edit: Edit) -> bool:
    if edit.action in ("add", "drop"):
        return (live.before(edit.resource) is None) == (edit.action == "add")
    return _differs(live, edit.resource, edit.path)


def is_at_something_new(live: Live, field: Field) -> bool:
    return _differs(live, field.resource, field.path or ("spec",))


def _differs(live: Live, resource: Resource, path: KeyPath) -> bool:
    if (before := live.before(resource)) is None:
        return True
    # An item's position depends on the edits beside it, so its whole list is compared.
    place = path[:-1] if path and isinstance(path[-1], int) else path
    value = data.get(resource.data, place)
    forms = filter(None, (before, live.now(resource)))
    return not any(data.same(value, data.get(form.data, place)) for form in forms)
