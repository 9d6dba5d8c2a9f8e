"""Argo CD's two kinds of glob: those in `valueFiles`, and `include` and `exclude`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from wcmatch import fnmatch, glob
from wcmatch._wcparse import PatternLimitException

from postrender.errors import ConfigError
from postrender.hosts.argocd.app import App

_FILE_FLAGS = glob.BRACE | glob.GLOBSTAR | glob.DOTGLOB | glob.FOLLOW | glob.NODIR | glob.CASE


class _ValuesFile(NamedTuple):
    path: Path
    is_from_glob: bool


def matches(pattern: str, path: str) -> bool:
    """Whether the path matches an `include` or `exclude` glob, where `*` also matches a slash."""
    flags = fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.CASE
    try:
        return fnmatch.fnmatch(path, _without_single_braces(pattern), flags=flags)
    except PatternLimitException:
        raise ConfigError(f"{pattern} has too many alternatives") from None


def _without_single_braces(pattern: str) -> str:
    """Turns `{a}` into `a`. Argo CD allows a single alternative in braces, and wcmatch does not."""
    return re.sub(r"(?<!\\)\{([^{},]*)\}", r"\1", pattern)


def value_files(app: App) -> list[Path]:
    """The app's values files in order, each once, with globs expanded.

    A file that is also listed by name takes that position, and not the glob's.
    """
    optional = app.switch("ignoreMissingValueFiles")
    files: list[_ValuesFile] = []
    for entry in app.array("valueFiles"):
        repository, path = app.located(entry)
        exact = repository.confined(path)
        pattern = os.path.relpath(path, repository.root)
        # To Argo CD braces alone make no glob, so it skips such an entry if that is allowed.
        is_glob = re.search("[*?[]" if optional else "[*?[{]", pattern)
        if os.path.exists(exact):
            files.append(_ValuesFile(exact, is_from_glob=False))
        elif is_glob and (found := _expand_glob(pattern, repository.root)):
            files += [_ValuesFile(repository.confined(file), is_from_glob=True) for file in found]
        elif not optional:
            raise ConfigError(f"valueFiles: {entry} does not exist")
    named = {file.path for file in files if not file.is_from_glob}
    kept = (file.path for file in files if not (file.is_from_glob and file.path in named))
    return list(dict.fromkeys(kept))


def _expand_glob(pattern: str, root: Path) -> list[Path]:
    """The files that match, in Argo CD's order, which decides whose values win."""
    try:
        names = glob.glob(_without_single_braces(pattern), root_dir=root, flags=_FILE_FLAGS)
    except PatternLimitException:
        raise ConfigError(f"valueFiles: {pattern} has too many alternatives") from None
    paths = [root / name for name in names]
    if pattern.endswith("**"):
        return sorted(paths)
    if "{" in pattern and "**" not in pattern:
        return sorted(paths, key=str)
    return sorted(paths, key=lambda path: (path.parent, path.name))
