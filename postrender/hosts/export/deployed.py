"""What an exported release already has: its names and its failure policies.

This does for `export` what `analysis.deployed` does for a deploy. A deploy reads a stored revision,
and the rules keep what they find there. `export` has only the patches of a previous export, which
the rules cannot read. So it sets their options beforehand, and checks their result afterwards.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator

from postrender.analysis.operators import ADMISSION_POLICY
from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.analysis.release import Release
from postrender.engine.settings import Settings
from postrender.errors import RefusalError
from postrender.hazards.hosts import REOPENED
from postrender.hosts.export.previous_export import (
    ExportedPatch,
    annotation_pointer,
)
from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.rules.unique_names.rule import ID

# The new name of each object that has one, by the `Kind/name` that the chart gives it.
Names = dict[str, str]


def names_from(patches: list[ExportedPatch]) -> Names:
    """The names that a previous export gave to objects."""
    return {f"{patch.kind}/{patch.name}": patch.new_name for patch in patches if patch.new_name}


def settings_that_keep_names(names: Names, settings: Settings, *, allow_renames: bool) -> Settings:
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


def require_names_kept(names: Names, results: list[Resource]) -> None:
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


def count_fail_closed(exported: Iterable[ExportedPatch], flags: Iterable[str]) -> Counter[str]:
    """Counts the patches' edits that make a webhook fail closed, by `Kind/name` of the object.

    Such an edit sets `failurePolicy: Fail`, switches on one of the operators' `flags`, or adds the
    annotation that names an admission policy.
    """
    enabled_flags = [f"-{flag}=true" for flag in flags]
    return Counter(
        f"{patch.kind}/{patch.name}"
        for patch in exported
        for pointer, value in patch.values.items()
        if (pointer.endswith("/failurePolicy") and value == "Fail")
        or any(flag in str(value) for flag in enabled_flags)
        or pointer == annotation_pointer(ADMISSION_POLICY)
        or (isinstance(value, dict) and ADMISSION_POLICY in value)
    )


def fail_open_again(titles: Container[str], release: Release) -> Iterator[Problem]:
    """A problem for each webhook in these objects that lost its patch and now fails open.

    A webhook that the chart itself now makes fail closed needs no patch.
    """
    for webhook in release.all_webhooks:
        if webhook.resource.title in titles and not webhook.fails_closed:
            yield REOPENED.at(
                webhook.resource.root,
                "The old patches made a webhook here fail closed, and the new ones leave it open.",
                REOPENED.repair,
            )
