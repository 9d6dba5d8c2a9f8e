"""Label selectors: reading, matching, and finding matches without trying every object."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from postrender.kube.resource import Field

T = TypeVar("T")
Labels = Mapping[str, str]

_KEY = r"(?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_VALUE = r"(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?"
_TERM = r"(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([^()]*)\))?"


class Term(NamedTuple):
    """One requirement of a label selector, as in `matchExpressions`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Labels) -> bool:
        """Whether the labels meet the requirement."""
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        return (labels.get(self.key) in self.values) == (self.operator == "In")


Selector = tuple[Term, ...]


def matches(selector: Selector, labels: Labels) -> bool:
    return all(term.holds(labels) for term in selector)


def equal_to(labels: Labels) -> Selector:
    """The selector that requires exactly these values, like `matchLabels`."""
    return tuple(Term(key, "In", (value,)) for key, value in labels.items())


def read(field: Field) -> Selector:
    """The selector in a field with `matchLabels` and `matchExpressions`."""
    if field.value is None:
        return ()
    return equal_to((field / "matchLabels").as_str_map()) + tuple(
        Term(
            term.as_str("key"),
            (term / "operator").choice("In", "NotIn", "Exists", "DoesNotExist", default="In"),
            tuple(term.as_str_list("values")),
        )
        for term in (field / "matchExpressions").items()
    )


def as_expressions(selector: Selector) -> list[dict[str, Any]]:
    """The selector as the items of `matchExpressions`."""
    expressions = []
    for term in dict.fromkeys(selector):
        values = {"values": list(term.values)} if term.values else {}
        expressions.append({"key": term.key, "operator": term.operator, **values})
    return expressions


def parse_pairs(text: str) -> Selector | None:
    """Reads `key=value,key=value`. It gives None for any other text."""
    pairs = [
        re.fullmatch(f"(?P<key>{_KEY})=(?P<value>{_VALUE})", part, re.ASCII)
        for part in text.split(",")
    ]
    return equal_to({pair["key"]: pair["value"] for pair in pairs if pair}) if all(pairs) else None


def parse(text: str) -> Selector | None:
    """Reads kubectl's selector syntax. It gives None for malformed text."""
    if not text.strip():
        return ()
    terms = []
    for part in re.split(r",(?![^()]*\))", text):
        match = re.fullmatch(_TERM, part.strip())
        if match is None:
            return None
        negated, key, sign, value, set_operator, values = match.groups()
        if sign:
            terms.append(Term(key, "NotIn" if sign == "!=" else "In", (value,)))
        elif set_operator:
            listed = tuple(item.strip() for item in values.split(","))
            terms.append(Term(key, "In" if set_operator == "in" else "NotIn", listed))
        else:
            terms.append(Term(key, "DoesNotExist" if negated else "Exists"))
    return tuple(terms)


class LabelIndex(Generic[T]):
    """Items with labels, indexed so that a selector need not be tried on all of them."""

    def __init__(self, labelled: Iterable[tuple[T, Labels]]) -> None:
        self._all = list(labelled)
        # By key and value. The value None stands for any.
        self._having: dict[tuple[str, str | None], list[tuple[T, Labels]]] = defaultdict(list)
        for entry in self._all:
            _, labels = entry
            for key, value in labels.items():
                self._having[key, value].append(entry)
                self._having[key, None].append(entry)

    def select(self, selector: Selector) -> Iterator[T]:
        """The items that a selector matches. Only those that meet its rarest term are tried."""
        shortest = [self._all]
        for term in selector:
            if term.operator in ("In", "Exists"):
                values = dict.fromkeys(term.values) if term.operator == "In" else [None]
                lists = [self._having.get((term.key, value), []) for value in values]
                if sum(map(len, lists)) < sum(map(len, shortest)):
                    shortest = lists
        return (item for part in shortest for item, labels in part if matches(selector, labels))


def labels_matching(selector: Selector, original: Labels) -> Labels:
    """A copy of the labels, changed where that makes the selector match."""
    labels = dict(original)
    for key in dict.fromkeys(term.key for term in selector):
        terms = tuple(term for term in selector if term.key == key)
        if not matches(terms, labels):
            labels.pop(key, None)
            values = [*(value for term in terms for value in term.values), "true", "other"]
            choices = [{}, *({key: value} for value in values)]
            labels |= next((choice for choice in choices if matches(terms, choice)), {})
    return labels
