"""Compares findings with a baseline, which is the JSON report of an earlier run.

A finding is recognised from one run to the next even if lines and list items have moved.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from postrender.errors import ConfigError
from postrender.report.machine import REPORT_VERSION
from postrender.results import SEVERITIES, Finding, Location

_REMEDY = "write a baseline with `postrender check --report FILE`"


class Occurrence(NamedTuple):
    """A finding at one of its locations."""

    finding: Finding
    location: Location

    @property
    def identity(self) -> tuple[str, ...]:
        """What identifies the occurrence across runs: finding id, resource, namespace and field.

        List indexes are left out, and so is the message, whose wording changes between versions.
        """
        location = self.location
        field = re.sub(r"\[[0-9]+\]", "[]", location.field)
        return self.finding.id, location.resource, location.namespace, field


def occurrences(findings: Iterable[Finding]) -> list[Occurrence]:
    return [Occurrence(finding, location) for finding in findings for location in finding.locations]


def read(path: str) -> list[Occurrence]:
    """The occurrences in a baseline file. Raises a ConfigError if the file is not usable."""
    try:
        with open(path, "rb") as file:
            report = json.load(file)
        if report["version"] != REPORT_VERSION:
            raise ValueError
        if report.get("error") and not report["findings"]:
            raise ConfigError(f"the baseline {path} is from a run that failed; write it again")
        known = occurrences(map(Finding.from_json, report["findings"]))
        if not all(map(_is_well_formed, known)):
            raise ValueError
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}:{error.lineno}: malformed JSON: {error.msg}; {_REMEDY}"
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ConfigError(f"{path}: not a JSON report of postrender; {_REMEDY}") from None
    return known


def _is_well_formed(known: Occurrence) -> bool:
    """Whether an occurrence read from a file has a known severity, and text where text belongs."""
    texts = (*known.identity, known.finding.message, known.location.file)
    return known.finding.severity in SEVERITIES and all(isinstance(text, str) for text in texts)


# The closest matches are paired first, so that what is left over is the location that is new.
_MATCH_KEYS: tuple[Callable[[Occurrence], Hashable], ...] = (
    lambda each: (each.identity, each.finding.message, each.location.file, each.location.field),
    lambda each: (each.identity, each.finding.message, each.location.file),
    lambda each: (each.identity, each.location.file),
    lambda each: each.identity,
)


def without(findings: Sequence[Finding], known: Sequence[Occurrence]) -> list[Finding]:
    """The findings, less the occurrences that the baseline already has.

    Each known occurrence cancels one current occurrence, unless that has become more severe.
    """
    new = [
        (index, Occurrence(finding, location))
        for index, finding in enumerate(findings)
        for location in finding.locations
    ]
    for match_key in _MATCH_KEYS:
        known_by_key = defaultdict(list)
        for each in known:
            known_by_key[match_key(each)].append(each)
        new = [
            (index, each)
            for index, each in new
            if not _remove_match(known_by_key[match_key(each)], each)
        ]
        known = [each for unmatched in known_by_key.values() for each in unmatched]
    new_locations = defaultdict(list)
    for index, each in new:
        new_locations[index].append(each.location)
    return [
        findings[index]._replace(locations=tuple(locations))
        for index, locations in new_locations.items()
    ]


def _remove_match(candidates: list[Occurrence], current: Occurrence) -> bool:
    """Removes the first candidate at least as severe as `current`, and says if there was one."""
    for index, candidate in enumerate(candidates):
        if candidate.finding.reaches(current.finding.severity):
            del candidates[index]
            return True
    return False
