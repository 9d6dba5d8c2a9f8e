"""Finds the profiles that apply to a container or a webhook.

A profile is what postrender knows about one product that a render cannot show, such as the meaning
of an operator's flags. `builtin.yaml` holds the built-in ones.
"""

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
    """The profiles that ship with postrender, as they are written."""
    with open(os.path.join(os.path.dirname(__file__), "builtin.yaml"), encoding="utf-8") as file:
        return list(text.load(file.read()))


class Profiles:
    """The built-in profiles and the user's. A lookup merges all that match.

    A user's profile comes last, and replaces a built-in one of the same name.
    """

    def __init__(self, user_profiles: Sequence[Mapping[str, Any]] = ()) -> None:
        by_name = {as_written["name"]: as_written for as_written in (*builtin(), *user_profiles)}
        self._all = [_typed(as_written) for as_written in by_name.values()]
        self._matches = [(match, profile) for profile in self._all for match in profile.containers]
        self._globs = [(glob, profile) for profile in self._all for glob in profile.webhooks]
        self._merged_by_names: dict[tuple[str, ...], Profile] = {}

    @property
    def pods(self) -> list[Pods]:
        """What each operator's webhook adds to pods, for the profiles that say."""
        return [profile.pods for profile in self._all if profile.pods]

    def for_container(self, image: str, flags: set[str], args: list[str]) -> Profile:
        """The merged profile for a container with this image, these flag names and arguments."""
        matching = {
            profile.name: profile
            for match, profile in self._matches
            if flags.issuperset(match.flags) and _matches_container(match, image, flags, args)
        }
        return self._merged_once(matching)

    def for_webhooks(self, names: list[str]) -> Profile:
        """The merged profile for a webhook configuration whose webhooks have these names."""
        matching = {
            profile.name: profile for glob, profile in self._globs if _any_matches(names, glob)
        }
        return self._merged_once(matching)

    def _merged_once(self, by_name: dict[str, Profile]) -> Profile:
        """`merged`, remembered: each rule that edits the release has its containers read again."""
        names = tuple(by_name)
        if names not in self._merged_by_names:
            self._merged_by_names[names] = self.merged(by_name.values())
        return self._merged_by_names[names]

    def merged(self, profiles: Iterable[Profile]) -> Profile:
        """One profile from several. A later value wins, and mappings are merged key by key."""
        as_written: dict[str, Any] = {}
        for name, value in (fact for profile in profiles for fact in profile.as_written.items()):
            as_written[name] = (
                {**as_written.get(name, {}), **value} if isinstance(value, dict) else value
            )
        return _typed(as_written) if as_written else _NO_FACTS


def _typed(as_written: Mapping[str, Any]) -> Profile:
    """The `Profile` for a profile as it is written."""
    return build(Profile, as_written)._replace(as_written=as_written)


def _matches_container(match: ContainerMatch, image: str, flags: set[str], args: list[str]) -> bool:
    """Whether a container has the image, an argument like the glob `word`, and no barred flag."""
    return (
        flags.isdisjoint(match.without_flags)
        and fnmatchcase(image, match.image)
        and (match.word is None or _any_matches(args, match.word))
    )


def _any_matches(texts: list[str], glob: str) -> bool:
    return any(fnmatchcase(item, glob) for item in texts)
