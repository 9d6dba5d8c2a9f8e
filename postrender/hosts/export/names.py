"""A release that runs keeps the names that it has: the chart's, or those of an earlier export."""

from collections.abc import Iterable, Iterator

from postrender.analysis.outcomes import Fix, Outcome
from postrender.engine.settings import Settings
from postrender.errors import RefusalError
from postrender.hosts.export.earlier import Written
from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.rules.unique_names.rule import ID

# The new name of each object that has one, by its title.
Names = dict[str, str]


def given_by(written: list[Written]) -> Names:
    return {f"{each.kind}/{each.name}": each.new_name for each in written if each.new_name}


def giving_again(names: Names, settings: Settings, *, renames: bool) -> Settings:
    """The options that lead to these names. They are in place, so adopting them is no risk."""
    if not names:
        return settings
    title, new = next(iter(names.items()))
    found = {
        "pattern": new.replace(title.partition("/")[2], "{name}", 1),
        "evidence": "lenient",
        "force": True,
    }
    if "{name}" not in str(found["pattern"]):
        del found["pattern"]
    if not all(title.startswith(kinds.CONFIGURATIONS) for title in names):
        found["scope"] = "cluster"
    asked = settings.options[ID]
    options = found | asked if renames else asked | found
    return settings._replace(options={**settings.options, ID: options})


def only(names: Names, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """The renames that the release already has, which need no word on adopting them."""
    for outcome in outcomes:
        if isinstance(outcome, Fix) and any(
            edit.path == ("metadata", "name") and edit.resource.title in names
            for edit in outcome.edits
        ):
            yield outcome._replace(notes=())


def require(names: Names, results: list[Resource]) -> None:
    # A title costs a parse.
    renamed_kinds = {title.partition("/")[0] for title in names}
    for resource in (each for each in results if each.kind in renamed_kinds):
        if (given := names.get(resource.title, resource.name)) != resource.name:
            raise RefusalError(
                f"{resource.title} runs as {given}, and patches can no longer give it that name; "
                "see why with --rename --check, or go back to the chart's names with --skip "
                "unique-names"
            )
