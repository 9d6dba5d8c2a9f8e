"""A chart's files, read from a folder or an archive and written back in the same form."""

import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from postrender import temporary
from postrender.hosts import programs
from postrender.hosts.helm.arguments import Argument, FlagTable, last, positionals, words
from postrender.hosts.helm.invocation import Invocation

# A chart's files: the content of each, by its path in the chart.
Files = dict[str, bytes]


def read(helm: str, arguments: list[Argument], scratch: Path) -> tuple[Files, bool]:
    """The chart of a command, pulled into `scratch` if need be, and whether it is a folder."""
    chart, repository = positionals(arguments)[-1], last(arguments, "repo")
    if not os.path.exists(chart) or (repository and repository.value):
        pulled = scratch / "pulled"
        pulled.mkdir()
        flags = words(arguments, only=FlagTable(helm, "pull").names)
        programs.output([helm, "pull", chart, f"--destination={pulled}", *flags])
        chart = next(str(path) for path in pulled.iterdir() if path.suffix != ".prov")
    is_folder = os.path.isdir(chart)
    return read_folder(Path(chart)) if is_folder else unpacked(Path(chart).read_bytes()), is_folder


def of_command(call: Invocation) -> Files:
    """The files of the chart that a command names. A chart from a repository is pulled again."""
    with temporary.folder() as scratch:
        files, _ = read(call.helm.path, call.arguments, scratch)
    return files


def in_folder(files: Files, folder: str) -> Iterator[tuple[str, bytes]]:
    """The path and content of each file in a folder such as `crds`, of the subcharts too."""
    for path, content in files.items():
        if re.fullmatch(r"(charts/[^/]+/)*charts/[^/]+\.tgz", path):
            for inner_path, inner_content in in_folder(unpacked(content), folder):
                yield f"{path}/{inner_path}", inner_content
        elif re.match(f"(charts/[^/]+/)*{folder}/", path):
            yield path, content


def read_folder(chart: Path) -> Files:
    """The files of a chart's folder, by their path in it.

    `helm package` is not used, because it writes two versions of one subchart over each other.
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
    """The files of a chart archive. They stay in memory, so no path in it reaches the disk."""
    import tarfile

    files = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                _chart_folder, _, path = member.name.replace("\\", "/").partition("/")
                files[posixpath.normpath(path)] = content.read()
    return files


def packed(files: Files) -> bytes:
    """The files as a chart archive (.tgz)."""
    import tarfile

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for path, content in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
