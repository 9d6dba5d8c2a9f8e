"""Finds the chart template in a repository that a finding should be shown on."""

import glob
import os
from functools import cache

from postrender.results import Location

_CHART_DEPTH = 3


class Templates:
    """Maps Helm's `# Source:` comments to files below the working directory.

    Such a comment starts with the chart's name, which is seldom the chart's path. `chart` is the
    chart's folder, if the user gave it.
    """

    def __init__(self, chart: str | None) -> None:
        self._folder_of = cache(lambda name: chart or _only_chart_named(name))

    def path_for(self, location: Location) -> str:
        """The path of the location's template, or "" if the input's line is the better place.

        If the template is not found and the input is no file either, it is the `# Source:` path as
        Helm wrote it, which may not exist.
        """
        chart_name, _, path_in_chart = location.source.partition("/")
        if not chart_name or not path_in_chart or ".." in location.source.split("/"):
            return ""
        folder = self._folder_of(chart_name)
        if folder and os.path.isfile(f"{folder}/{path_in_chart}"):
            return os.path.normpath(f"{folder}/{path_in_chart}")
        return "" if is_in_a_file(location) else location.source


def is_in_a_file(location: Location) -> bool:
    """Whether the location is in a file that a reader can open, unlike a pipe or a cluster."""
    return os.path.isfile(location.file)


def _only_chart_named(name: str) -> str:
    """The chart folder of this name near the working directory, or "" unless there is just one."""
    found = [
        path
        for depth in range(_CHART_DEPTH)
        for path in glob.glob(f"{'*/' * depth}{glob.escape(name)}/Chart.yaml")
    ]
    return os.path.dirname(found[0]) if len(found) == 1 else ""
