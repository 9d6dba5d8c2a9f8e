"""Finds the file in a repository that a finding is best shown on."""

import glob
import os
from functools import cache

from postrender.results import Location

_CHART_DEPTH = 3


class Templates:
    """Helm names a template from its chart's name down, which is seldom its path."""

    def __init__(self, chart: str | None) -> None:
        self._folder_of = cache(lambda name: chart or _only_chart_named(name))

    def path_for(self, location: Location) -> str:
        """The template, or nothing when the line in the input is the better place."""
        name, _, inside = location.source.partition("/")
        if not name or not inside or ".." in location.source.split("/"):
            return ""
        if (folder := self._folder_of(name)) and os.path.isfile(f"{folder}/{inside}"):
            return os.path.normpath(f"{folder}/{inside}")
        return "" if is_in_a_file(location) else location.source


def is_in_a_file(location: Location) -> bool:
    """A pipe, and a live cluster, have no line that a reader could open."""
    return os.path.isfile(location.file)


def _only_chart_named(name: str) -> str:
    found = [
        path
        for depth in range(_CHART_DEPTH)
        for path in glob.glob(f"{'*/' * depth}{glob.escape(name)}/Chart.yaml")
    ]
    return os.path.dirname(found[0]) if len(found) == 1 else ""
