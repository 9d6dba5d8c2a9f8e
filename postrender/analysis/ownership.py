"""Lets a release own a self-registered configuration, so that uninstall removes it."""

from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube.resource import Edit


def missing_configurations(release: Release, operator: Operator, name: str) -> list[Edit]:
    return [
        operator.empty_configuration(kind, name)
        for kind in operator.kinds
        if not release.find(kind, operator.name)
    ]


def kubectl_names(kinds: tuple[str, ...], name: str) -> list[str]:
    return [f"{kind.lower()}/{name}" for kind in kinds]
