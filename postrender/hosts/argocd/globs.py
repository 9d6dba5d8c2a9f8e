"""Argo CD's two kinds of glob: those in `valueFiles`, and `include` and `exclude`."""

import os
import re
from pathlib import Path

from wcmatch import fnmatch, glob
from wcmatch._wcparse import PatternLimitException

from postrender.errors import ConfigError
from postrender.hosts.argocd.app import App

_FILE_FLAGS = glob.BRACE | glob.GLOBSTAR | glob.DOTGLOB | glob.FOLLOW | glob.NODIR | glob.CASE


def matches(pattern: str, path: str) -> bool:
    """Here `*` also matches a slash."""
    flags = fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.CASE
    try:
        return fnmatch.fnmatch(path, _for_library(pattern), flags=flags)
    except PatternLimitException:
        raise ConfigError(f"{pattern} has too many alternatives") from None


def _for_library(pattern: str) -> str:
    """In Argo CD, braces may hold a single alternative."""
    return re.sub(r"(?<!\\)\{([^{},]*)\}", r"\1", pattern)


def value_files(app: App) -> list[Path]:
    """Each file once. One that is also named on its own takes that place, and not a glob's."""
    optional = app.switch("ignoreMissingValueFiles")
    listed: list[tuple[Path, bool]] = []
    for entry in app.array("valueFiles"):
        repository, path = app.located(entry)
        exact = repository.confined(path)
        pattern = os.path.relpath(path, repository.root)
        # To Argo CD braces alone make no glob, so it skips such an entry if that is allowed.
        is_glob = re.search("[*?[]" if optional else "[*?[{]", pattern)
        if os.path.exists(exact):
            listed.append((exact, False))
        elif is_glob and (found := _found(pattern, repository.root)):
            listed += [(repository.confined(each), True) for each in found]
        elif not optional:
            raise ConfigError(f"valueFiles: {entry} does not exist")
    named = {path for path, matched in listed if not matched}
    return list(dict.fromkeys(p for p, matched in listed if not (matched and p in named)))


def _found(pattern: str, root: Path) -> list[Path]:
    """In Argo CD's order, which decides whose values win."""
    try:
        names = glob.glob(_for_library(pattern), root_dir=root, flags=_FILE_FLAGS)
    except PatternLimitException:
        raise ConfigError(f"valueFiles: {pattern} has too many alternatives") from None
    paths = [root / name for name in names]
    if pattern.endswith("**"):
        return sorted(paths)
    if "{" in pattern and "**" not in pattern:
        return sorted(paths, key=str)
    return sorted(paths, key=lambda path: (path.parent, path.name))
