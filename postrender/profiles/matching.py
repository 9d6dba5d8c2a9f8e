"""What is known about an operator and cannot be seen in a render. `builtin.yaml` holds the data."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from postrender.manifests import text
from postrender.profiles.facts import ContainerMatch, Pods, Profile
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

    @property
    def pods(self) -> list[Pods]:
        return [profile.pods for profile in self._all if profile.pods]

    def for_container(self, image: str, flags: set[str], words: list[str]) -> Profile:
        fitting = {
            profile.name: profile
            for match, profile in self._matches
            if flags.issuperset(match.flags) and _fits(match, image, flags, words)
        }
        return self.merged(fitting.values())

    def for_webhooks(self, names: list[str]) -> Profile:
        fitting = {profile.name: profile for glob, profile in self._globs if _any_fits(names, glob)}
        return self.merged(fitting.values())

    def merged(self, profiles: Iterable[Profile]) -> Profile:
        stated: dict[str, Any] = {}
        for name, value in (fact for profile in profiles for fact in profile.stated.items()):
            stated[name] = {**stated.get(name, {}), **value} if isinstance(value, dict) else value
        return _typed(stated) if stated else _NO_FACTS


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
