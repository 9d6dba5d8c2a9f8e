"""Changes and findings for people."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from postrender.report.colours import style
from postrender.results import SEVERITIES, Change, Finding, Location, printable

_COLOURS = {"info": "cyan", "warning": "yellow", "error": "red"}
_PLACES_SHOWN = 3
# These are about the run as a whole.
_ONE_LINE = {"renamed"}


def changes(made: Sequence[Change]) -> list[str]:
    fields: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for change in made:
        fields[change.rule, change.resource, change.reason].append(
            change.field or f"{change.action}d"
        )
    return [
        style(rule, "green")
        + printable(f": {resource}: {reason} ({_few(list(dict.fromkeys(own)))})")
        for (rule, resource, reason), own in fields.items()
    ]


def _few(words: list[str]) -> str:
    rest = len(words) - _PLACES_SHOWN
    return ", ".join(words[:_PLACES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def findings(found: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in found:
        severity = style(finding.severity, _COLOURS[finding.severity], "bold")
        lines.append(f"{severity} [{finding.id}] {printable(finding.message)}")
        if finding.id in _ONE_LINE:
            lines[-1] += f" {printable(finding.remedy)}"
            continue
        lines += [f"  at {place(location)}" for location in finding.locations[:_PLACES_SHOWN]]
        if (rest := len(finding.locations) - _PLACES_SHOWN) > 0:
            lines.append(f"  and {rest} more")
        lines.append(f"  remedy: {printable(finding.remedy)}")
    return lines


def place(location: Location) -> str:
    text = f"{location.resource} {location.field}".strip()
    if location.line:
        source = f", from {location.source}" if location.source else ""
        text += f" ({location.file}:{location.line}{source})"
    elif location.namespace:
        text += f" in {location.namespace}"
    return printable(text)


def occurrence(finding: Finding, location: Location) -> str:
    """For formats that show each place by itself."""
    return (
        f"{printable(finding.message)}\nAt {place(location)}\nRemedy: {printable(finding.remedy)}"
    )


def tally(shown: Sequence[Finding], hidden: int) -> str:
    counts = Counter(finding.severity for finding in shown)
    parts = [
        f"{counts[name]} {name}{'s' * (counts[name] > 1 and name != 'info')}"
        for name in reversed(SEVERITIES)
        if counts[name]
    ]
    advice = f" --info shows {hidden} more, as advice." if hidden else ""
    return (", ".join(parts) or "No warnings") + "." + advice


def steps(found: Sequence[Finding]) -> list[str]:
    left = [f"  - {printable(f.message)}\n    {printable(f.remedy)}" for f in found if f.step]
    return [style("Left for you to do:", "bold"), *left] if left else []
