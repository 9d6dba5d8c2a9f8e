"""Lets a release own a self-registered configuration, so that uninstall removes it."""

from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit

OWNED = Hazard(
    "configuration-owned",
    "info",
    "The release now owns a self-registered configuration.",
    cause="postrender added an empty configuration, which the operator fills.",
    repair="If Helm says that it exists, deploy with `postrender helm` or pass --take-ownership "
    "once.",
)


def note(operator: Operator) -> Problem:
    return OWNED.at(
        operator.name_flag.field,
        "The release now owns the operator's configuration, so that uninstall removes it.",
        "If the operator has already registered that name, deploy with `postrender helm`, or pass "
        "--take-ownership to Helm once.",
    )


def missing_configurations(release: Release, operator: Operator, name: str) -> list[Edit]:
    return [
        operator.empty_configuration(kind, name)
        for kind in operator.kinds
        if not release.find(kind, operator.name)
    ]


def kubectl_names(kinds: tuple[str, ...], name: str) -> list[str]:
    return [f"{kind.lower()}/{name}" for kind in kinds]
