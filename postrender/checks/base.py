"""The shape of a check."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from postrender.kube.release import Release
from postrender.outcomes import Hazard, Problem


class Check(NamedTuple):
    find: Callable[[Release], Iterator[Problem]]
    hazards: tuple[Hazard, ...]
