"""The shape of a check."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from postrender.kube.release import Release
from postrender.outcomes import Hazard, Problem


class Check(NamedTuple):
    find: Callable[[Release], Iterator[Problem]]
    hazards: tuple[Hazard, ...]

    @property
    def is_advice(self) -> bool:
        return all(hazard.severity == "info" for hazard in self.hazards)
