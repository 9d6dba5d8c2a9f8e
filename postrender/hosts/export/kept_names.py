"""Keeps the object names of a running release: the chart's, or those of a previous export."""

from collections.abc import Iterable, Iterator

from postrender.analysis.outcomes import Fix, Outcome
from postrender.engine.settings import Settings
from postrender.errors import RefusalError
from postrender.hosts.export.previous_export import ExportedPatch
from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.rules.unique_names.rule import ID

# The new name of each object that has one, by the `Kind/name` that the chart gives it.
Names = dict[str, str]


def from_patches(patches: list[ExportedPatch]) -> Names:
    """The names that a previous export gave to objects."""
    return {f"{patch.kind}/{patch.name}": patch.new_name for patch in patches if patch.new_name}


def settings_to_keep(names: Names, settings: Settings, *, allow_renames: bool) -> Settings:
    """The settings with the unique-names options that produce `names` again.

    The objects already have these names, so forcing them is no risk. The user's options win over
    the inferred ones only with `allow_renames`.
    """
    if not names:
        return settings
    title, new_name = next(iter(names.items()))
    _kind, _, chart_name = title.partition("/")
    inferred = {
        "pattern": new_name.replace(chart_name, "{name}", 1),
        "evidence": "lenient",
        "force": True,
    }
    if "{name}" not in str(inferred["pattern"]):
        del inferred["pattern"]
    if not all(title.startswith(kinds.CONFIGURATIONS) for title in names):
        inferred["scope"] = "cluster"
    requested = settings.options[ID]
    options = inferred | requested if allow_renames else requested | inferred
    return settings._replace(options={**settings.options, ID: options})


def existing_renames(names: Names, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """The fixes of unique-names that repeat one of `names`, without their notes on adoption."""
    for outcome in outcomes:
        if isinstance(outcome, Fix) and any(
            edit.path == ("metadata", "name") and edit.resource.title in names
            for edit in outcome.edits
        ):
            yield outcome._replace(notes=())


def require_kept(names: Names, results: list[Resource]) -> None:
    """Raises a RefusalError if an object would lose the name that a previous export gave it."""
    # Reading an object's title parses it, so other kinds are passed over.
    renamed_kinds = {title.partition("/")[0] for title in names}
    for resource in (each for each in results if each.kind in renamed_kinds):
        live_name = names.get(resource.title, resource.name)
        if live_name != resource.name:
            raise RefusalError(
                f"{resource.title} runs as {live_name}, and patches can no longer give it that "
                "name; see why with --rename --check, or go back to the chart's names with --skip "
                "unique-names"
            )
