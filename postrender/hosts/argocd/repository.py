"""The files that an app may read: its repository, or the part of it that Argo CD has sent."""

import io
import os
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from postrender.errors import ConfigError, InputError
from postrender.manifests.stream import Stream


class Repository(NamedTuple):
    """The part of an app's Git repository that is on disk.

    `root` holds the folder `sent` of the repository, which is `.` when all of it is here.
    """

    root: Path
    sent: Path = Path()

    @classmethod
    def around(cls, folder: Path, source_path: str) -> "Repository":
        """The repository that holds the app's folder, worked out from the app's path in it.

        A plugin is told only that path. With --plugin-use-manifest-generate-paths, just the end of
        the path is on disk, below a folder with a random name.
        """
        above = list(Path(os.path.normpath(source_path.strip("/"))).parts)
        while above and above[-1] == folder.name:
            above.pop()
            folder = folder.parent
        return cls(folder, Path(*above))

    def confined(self, path: Path) -> Path:
        """The path with symlinks resolved. Raises if it leads outside the repository."""
        # Helm and kustomize take `..` off the path before they follow its links.
        resolved = Path(os.path.realpath(os.path.normpath(path)))
        if not resolved.is_relative_to(self.root):
            raise self._outside(os.path.relpath(path))
        return resolved

    def from_top(self, path: str) -> Path:
        """Where a path that is relative to the repository's top is on disk.

        Raises if it is outside the part that was sent.
        """
        below = Path(os.path.normpath(path.lstrip("/")))
        if not below.is_relative_to(self.sent):
            raise self._outside(path)
        return self.root / below.relative_to(self.sent)

    def _outside(self, shown: str) -> ConfigError:
        """The error for a path that leads outside the repository, or the part that was sent."""
        problem = f"{shown} leads outside the repository"
        if self.sent.parts:
            problem += (
                f", of which Argo CD sent only {self.sent}; list the path in the Application's "
                "annotation argocd.argoproj.io/manifest-generate-paths"
            )
        return ConfigError(problem)

    def require_confined_links(self, folder: Path) -> None:
        """Raises if a symlink under the folder leads outside the repository. Helm follows each."""
        pending, seen = [folder], {folder}
        while pending:
            for parent, folders, files in os.walk(pending.pop()):
                paths = (Path(parent, name) for name in folders + files)
                targets = {self.confined(path) for path in paths if path.is_symlink()} - seen
                seen |= targets
                pending += targets


def read(path: Path) -> bytes:
    """The file's bytes. Raises `ConfigError` if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {os.path.relpath(path)}: {error.strerror}") from None


def mappings(content: bytes, name: str) -> list[dict[str, Any]]:
    """The documents of a file that configures Helm or kustomize."""
    try:
        with closing(Stream(io.BytesIO(content), name)) as stream:
            return [
                document.data for document in stream.documents if isinstance(document.data, dict)
            ]
    except InputError as error:
        raise ConfigError(str(error)) from None


def mappings_in(path: Path) -> list[dict[str, Any]]:
    """The YAML mappings in a file, or none if the file does not exist."""
    return mappings(read(path), os.path.relpath(path)) if os.path.isfile(path) else []


def values_of(content: dict[str, Any], *keys: str) -> list[Any]:
    """The values of these lower-case keys. Helm and kustomize read a key in any case."""
    return [value for key, value in content.items() if key.casefold() in keys]


def strings_under(content: Any, *keys: str) -> list[str]:
    """The strings under these keys, at any depth."""
    if isinstance(content, list):
        return [text for item in content for text in strings_under(item, *keys)]
    if not isinstance(content, dict):
        return []
    strings = [value for value in values_of(content, *keys) if isinstance(value, str)]
    return strings + strings_under(list(content.values()), *keys)
