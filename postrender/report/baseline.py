"""Recognises a finding from one run to the next, though lines and list items have moved."""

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
    """A finding at one of its places."""

    finding: Finding
    location: Location

    @property
    def identity(self) -> tuple[str, ...]:
        """Without the message, whose wording changes between versions."""
        place = self.location
        field = re.sub(r"\[[0-9]+\]", "[]", place.field)
        return self.finding.id, place.resource, place.namespace, field


def occurrences(findings: Iterable[Finding]) -> list[Occurrence]:
    return [Occurrence(finding, place) for finding in findings for place in finding.locations]


def read(path: str) -> list[Occurrence]:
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
    texts = (*known.identity, known.finding.message, known.location.file)
    return known.finding.severity in SEVERITIES and all(isinstance(text, str) for text in texts)


# The closest matches are paired first, so that what is left over is the place that is new.
_LIKENESSES: tuple[Callable[[Occurrence], Hashable], ...] = (
    lambda each: (each.identity, each.finding.message, each.location.file, each.location.field),
    lambda each: (each.identity, each.finding.message, each.location.file),
    lambda each: (each.identity, each.location.file),
    lambda each: each.identity,
)


def without(findings: Sequence[Finding], known: Sequence[Occurrence]) -> list[Finding]:
    """Each known occurrence excuses one of today's, unless that has become graver."""
    new = [
        (index, Occurrence(finding, place))
        for index, finding in enumerate(findings)
        for place in finding.locations
    ]
    for likeness in _LIKENESSES:
        alike = defaultdict(list)
        for each in known:
            alike[likeness(each)].append(each)
        new = [(index, each) for index, each in new if not _take(alike[likeness(each)], each)]
        known = [each for left in alike.values() for each in left]
    places = defaultdict(list)
    for index, each in new:
        places[index].append(each.location)
    return [findings[index]._replace(locations=tuple(own)) for index, own in places.items()]


def _take(candidates: list[Occurrence], today: Occurrence) -> bool:
    for index, candidate in enumerate(candidates):
        if candidate.finding.reaches(today.finding.severity):
            del candidates[index]
            return True
    return False
