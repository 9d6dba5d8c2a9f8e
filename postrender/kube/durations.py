"""Durations as Helm and kubectl write them, such as 90s or 1h30m."""

import re

_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(h|ms|m|s)")


def is_valid(text: str) -> bool:
    """Whether the whole text is a duration."""
    return bool(text) and not _PART.sub("", text)


def in_seconds(text: str) -> float:
    """The duration in seconds. A part in a unit below the millisecond counts as zero."""
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(text))
