"""What is known about an operator and cannot be seen in a render. `builtin.yaml` holds the data."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from postrender.manifests import text

Profile = dict[str, Any]


@cache
def builtin() -> list[Profile]:
    with open(os.path.join(os.path.dirname(__file__), "builtin.yaml"), encoding="utf-8") as file:
        return list(text.load(file.read()))


class Profiles:
    """All profiles that match are merged. A user's comes last, and replaces its namesake."""

    def __init__(self, own: Sequence[Profile] = ()) -> None:
        self._all = list({profile["name"]: profile for profile in (*builtin(), *own)}.values())

    def for_container(self, image: str, flags: set[str], words: list[str]) -> Profile:
        return _merged(
            profile
            for profile in self._all
            if any(_fits(sign, image, flags, words) for sign in profile.get("containers", ()))
        )

    def for_webhooks(self, names: list[str]) -> Profile:
        return _merged(
            profile
            for profile in self._all
            if any(
                fnmatchcase(name, glob) for glob in profile.get("webhooks", ()) for name in names
            )
        )


def _fits(sign: dict[str, Any], image: str, flags: set[str], words: list[str]) -> bool:
    return (
        flags.issuperset(sign.get("flags", ()))
        and flags.isdisjoint(sign.get("withoutFlags", ()))
        and ("image" not in sign or fnmatchcase(image, sign["image"]))
        and ("word" not in sign or any(fnmatchcase(word, sign["word"]) for word in words))
    )


def _merged(profiles: Iterable[Profile]) -> Profile:
    merged: Profile = {}
    for profile in profiles:
        for key, value in profile.items():
            merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    return merged
