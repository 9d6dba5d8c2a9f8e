"""What is known about an operator and cannot be seen in a render. `builtin.yaml` holds the data."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from postrender.manifests import text
from postrender.profiles.facts import ContainerMatch, Profile
from postrender.schemas.declared import build

_NO_FACTS = Profile("")


@cache
def builtin() -> list[dict[str, Any]]:
    with open(os.path.join(os.path.dirname(__file__), "builtin.yaml"), encoding="utf-8") as file:
        return list(text.load(file.read()))


class Profiles:
    """All profiles that match are merged. A user's comes last, and replaces its namesake."""

    def __init__(self, own: Sequence[Mapping[str, Any]] = ()) -> None:
        by_name = {stated["name"]: stated for stated in (*builtin(), *own)}
        self._all = [_typed(stated) for stated in by_name.values()]
        self._matches = [(match, profile) for profile in self._all for match in profile.containers]
        self._globs = [(glob, profile) for profile in self._all for glob in profile.webhooks]
        self._by_names: dict[tuple[str, ...], Profile] = {}
        self._merged: dict[tuple[int, ...], Profile] = {}

    def for_container(self, image: str, flags: set[str], words: list[str]) -> Profile:
        fitting = {
            profile.name: profile
            for match, profile in self._matches
            if flags.issuperset(match.flags) and _fits(match, image, flags, words)
        }
        return self.merged(fitting.values())

    def for_webhooks(self, names: list[str]) -> Profile:
        key = tuple(names)
        if key not in self._by_names:
            fitting = {p.name: p for glob, p in self._globs if _any_fits(names, glob)}
            self._by_names[key] = self.merged(fitting.values())
        return self._by_names[key]

    def merged(self, profiles: Iterable[Profile]) -> Profile:
        """Takes only profiles that came from here, which live as long as their ids are kept."""
        found = [profile for profile in profiles if profile.stated]
        if len(found) < 2:
            return found[0] if found else _NO_FACTS
        key = tuple(map(id, found))
        if key not in self._merged:
            stated: dict[str, Any] = {}
            for name, value in (fact for profile in found for fact in profile.stated.items()):
                is_mapping = isinstance(value, dict)
                stated[name] = {**stated.get(name, {}), **value} if is_mapping else value
            self._merged[key] = _typed(stated)
        return self._merged[key]


def _typed(stated: Mapping[str, Any]) -> Profile:
    return build(Profile, stated)._replace(stated=stated)


def _fits(match: ContainerMatch, image: str, flags: set[str], words: list[str]) -> bool:
    return (
        flags.isdisjoint(match.without_flags)
        and fnmatchcase(image, match.image)
        and (match.word is None or _any_fits(words, match.word))
    )


def _any_fits(words: list[str], glob: str) -> bool:
    return any(fnmatchcase(word, glob) for word in words)
