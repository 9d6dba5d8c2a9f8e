"""A chart's files, read from a folder or an archive and written back in the same form."""

import io
import os
import posixpath
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

Files = dict[str, bytes]


def read_folder(chart: Path) -> Files:
    """Not by `helm package`, which writes two versions of one subchart over each other.

    .helmignore is among the files, so Helm leaves out of a copy what it left out of the original.
    """
    ignored = _ignored_names(chart)
    files = {}
    for parent, folders, names in os.walk(chart, followlinks=True):
        folders[:] = [f for f in folders if not any(fnmatchcase(f, each) for each in ignored)]
        for path in (Path(parent, name) for name in names):
            # Helm has loaded this chart, so what cannot be read is no part of it.
            with suppress(PermissionError):
                if path.is_file():
                    files[path.relative_to(chart).as_posix()] = path.read_bytes()
    return files


def _ignored_names(chart: Path) -> list[str]:
    """The simple patterns of .helmignore, enough to keep out of large folders such as .git."""
    file = chart / ".helmignore"
    lines = file.read_text("utf-8-sig", "replace").split("\n") if file.is_file() else []
    return [
        line.removesuffix("/")
        for line in map(str.strip, lines)
        if re.fullmatch(r"[\w.*-]+/?", line)
    ]


def write_folder(files: Files, chart: Path) -> None:
    for name, content in files.items():
        (chart / name).parent.mkdir(parents=True, exist_ok=True)
        (chart / name).write_bytes(content)


def unpacked(archive: bytes) -> Files:
    """Into memory, so that no path in the archive reaches the disk."""
    import tarfile

    files = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                path = posixpath.normpath(member.name.replace("\\", "/").partition("/")[2])
                files[path] = content.read()
    return files


def packed(files: Files) -> bytes:
    import tarfile

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for path, content in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
