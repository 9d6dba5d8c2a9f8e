"""The shape of a check."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release


class Check(NamedTuple):
    find: Callable[[Release], Iterator[Problem]]
    hazards: tuple[Hazard, ...]
