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
        self._by_names: dict[tuple[str, ...], Profile] = {}

    def for_container(self, image: str, flags: set[str], words: list[str]) -> Profile:
        return merged(
            profile
            for profile in self._all
            if any(_fits(match, image, flags, words) for match in profile.containers)
        )

    def for_webhooks(self, names: list[str]) -> Profile:
        key = tuple(names)
        if key not in self._by_names:
            self._by_names[key] = merged(
                profile
                for profile in self._all
                if any(fnmatchcase(name, glob) for glob in profile.webhooks for name in names)
            )
        return self._by_names[key]


def _typed(stated: Mapping[str, Any]) -> Profile:
    return build(Profile, stated)._replace(stated=stated)


def _fits(match: ContainerMatch, image: str, flags: set[str], words: list[str]) -> bool:
    return (
        flags.issuperset(match.flags)
        and flags.isdisjoint(match.without_flags)
        and fnmatchcase(image, match.image)
        and (match.word is None or any(fnmatchcase(word, match.word) for word in words))
    )


def merged(profiles: Iterable[Profile]) -> Profile:
    found = [profile for profile in profiles if profile.stated]
    if len(found) < 2:
        return found[0] if found else _NO_FACTS
    stated: dict[str, Any] = {}
    for profile in found:
        for key, value in profile.stated.items():
            stated[key] = {**stated.get(key, {}), **value} if isinstance(value, dict) else value
    return _typed(stated)
