"""Changes and findings as text for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from postrender.report.colours import style
from postrender.results import SEVERITIES, Change, Finding, Location, printable

_COLOURS = {"info": "cyan", "warning": "yellow", "error": "red"}
_MOST_LISTED = 3
# These findings are about the run as a whole, so their locations are not listed.
_ONE_LINE_IDS = {"renamed"}


def changes(made: Sequence[Change]) -> list[str]:
    """One line for each rule, resource and reason, with the fields that changed."""
    fields: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for change in made:
        fields[change.rule, change.resource, change.reason].append(
            change.field or f"{change.action}d"
        )
    return [
        style(rule, "green")
        + printable(f": {resource}: {reason} ({_shortened_list(list(dict.fromkeys(paths)))})")
        for (rule, resource, reason), paths in fields.items()
    ]


def _shortened_list(items: list[str]) -> str:
    """The first few items, joined by commas, and a count of the rest."""
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def findings(found: Sequence[Finding]) -> list[str]:
    """The lines for each finding: its message, first few locations and remedy."""
    lines = []
    for finding in found:
        severity = style(finding.severity, _COLOURS[finding.severity], "bold")
        lines.append(f"{severity} [{finding.id}] {printable(finding.message)}")
        if finding.id in _ONE_LINE_IDS:
            lines[-1] += f" {printable(finding.remedy)}"
            continue
        lines += [f"  at {place(location)}" for location in finding.locations[:_MOST_LISTED]]
        rest = len(finding.locations) - _MOST_LISTED
        if rest > 0:
            lines.append(f"  and {rest} more")
        lines.append(f"  remedy: {printable(finding.remedy)}")
    return lines


def place(location: Location) -> str:
    """A location as text: the resource and field, then the file and line or the namespace."""
    text = f"{location.resource} {location.field}".strip()
    if location.line:
        source = f", from {location.source}" if location.source else ""
        text += f" ({location.file}:{location.line}{source})"
    elif location.namespace:
        text += f" in {location.namespace}"
    return printable(text)


def occurrence(finding: Finding, location: Location) -> str:
    """A finding at one location, for formats that show each location separately."""
    return (
        f"{printable(finding.message)}\nAt {place(location)}\nRemedy: {printable(finding.remedy)}"
    )


def tally(shown: Sequence[Finding], hidden: int) -> str:
    """The closing line, such as "1 error, 2 warnings." `hidden` counts the advice not shown."""
    counts = Counter(finding.severity for finding in shown)
    parts = []
    for severity in reversed(SEVERITIES):
        count = counts[severity]
        if count > 1 and severity != "info":
            parts.append(f"{count} {severity}s")
        elif count:
            parts.append(f"{count} {severity}")
    advice = f" --info shows {hidden} more, as advice." if hidden else ""
    return (", ".join(parts) or "No warnings") + "." + advice


def steps(found: Sequence[Finding]) -> list[str]:
    """The list of findings that are steps for the user to take, or no lines if there are none."""
    items = [
        f"  - {printable(finding.message)}\n    {printable(finding.remedy)}"
        for finding in found
        if finding.step
    ]
    return [style("Left for you to do:", "bold"), *items] if items else []
