"""Tells what a run brings to a deployed release from what that release already has."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Live
from postrender.kube.resource import Edit, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath
from postrender.results import Change


class News(NamedTuple):
    """The changes that are new to the release, and the ids of findings about something new."""

    changes: Sequence[Change]
    finding_ids: frozenset[str]


def news_of(
    live: Live | None,
    made: list[tuple[Change, Edit]],
    dropped: list[Resource],
    problems: list[Problem],
) -> News | None:
    """None where no deployed release is known, so that everything is new."""
    if live is None or not live.is_upgrade:
        return None
    lasting = [(c, e) for c, e in made if e.action == "drop" or e.resource not in dropped]
    new = [p for p in problems if _differs(live, p.field.resource, p.field.path or ("spec",))]
    return News(
        [change for change, edit in lasting if _is_new(live, edit)],
        frozenset(problem.hazard.id for problem in new),
    )


def _is_new(live: Live, edit: Edit) -> bool:
    if edit.action in ("add", "drop"):
        return (live.before(edit.resource) is None) == (edit.action == "add")
    return _differs(live, edit.resource, edit.path)


def _differs(live: Live, resource: Resource, path: KeyPath) -> bool:
    if (before := live.before(resource)) is None:
        return True
    # An item's position depends on the edits beside it, so its whole list is compared.
    place = path[:-1] if path and isinstance(path[-1], int) else path
    value = data.get(resource.data, place)
    forms = filter(None, (before, live.now(resource)))
    return not any(data.same(value, data.get(form.data, place)) for form in forms)
