"""Groups the files that `postrender check` is given into releases."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from postrender.cli import console
from postrender.engine.auditing import Render
from postrender.errors import InputError
from postrender.hosts.user_files import KUSTOMIZATION_FILES, manifest_files_under
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream

_CHART = "Chart.yaml"


def one_release(path: str, excluded: Collection[str], stack: ExitStack) -> Render:
    """A file, or all the manifests under a folder, as the render of one release.

    `excluded` are the real paths of files to leave out of a folder, whose kustomization files are
    left out too. `stack` closes the files. It is an error if the folder holds a chart.
    """
    if path == "-" or not os.path.isdir(path):
        stream = stack.enter_context(console.reading(path))
        return Render(stream.file, [stream])
    files = [f for f in _files_in(path, excluded) if os.path.basename(f) not in KUSTOMIZATION_FILES]
    for file in files:
        if os.path.basename(file) == _CHART:
            chart = os.path.dirname(file)
            raise InputError(f"{chart} is a chart, not a render; check what `helm template` prints")
    return Render(path, [stack.enter_context(console.reading(file)) for file in files])


def in_repository(
    paths: Sequence[str], excluded: Collection[str], stack: ExitStack
) -> tuple[list[Render], list[str]]:
    """A render for each folder of manifests, and a message for each source or file skipped."""
    by_folder: dict[str, list[Stream]] = defaultdict(list)
    gaps = []
    for path in paths:
        files = _files_in(path, excluded) if os.path.isdir(path) else [path]
        for file in files:
            if source := _source_of(file):
                gaps.append(f"{source} was not built. Check what it renders.")
                continue
            stream = stack.enter_context(console.reading(file))
            try:
                if any(each.api_version for each in resources_of(stream)):
                    by_folder[_release_folder(file)].append(stream)
            except InputError as error:
                gaps.append(f"Skipped {error}")
    renders = []
    for folder, streams in by_folder.items():
        renders += _split_by_environment(Render(folder, streams))
    return renders, list(dict.fromkeys(gaps))


def _source_of(file: str) -> Path | None:
    """The Chart.yaml or kustomization file of which this file is only a part, or None.

    That is the Chart.yaml beside a `templates` folder above the file, or else the nearest
    kustomization above it, up to the working directory.
    """
    parents = Path(os.path.relpath(file)).parents if file != "-" else ()
    # The parents of ../b/w.yaml end with the working directory, which does not hold that file.
    above = Path(os.path.abspath(file)).parents
    folders = [folder for folder in parents if Path(os.path.abspath(folder)) in above]
    candidates = [folder.with_name(_CHART) for folder in folders if folder.name == "templates"]
    candidates += [folder / name for folder in folders for name in KUSTOMIZATION_FILES]
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _release_folder(file: str) -> str:
    """The folder of the release that a file belongs to: its own, or the one above `templates`.

    `helm template --output-dir` spreads a release over its templates' folders.
    """
    parts = Path(file).parent.parts
    if "templates" in parts:
        parts = parts[: parts.index("templates")]
    return str(Path(*parts))


def _split_by_environment(render: Render) -> list[Render]:
    """The render itself, or one render per file if an object is defined twice.

    Files that define the same object cannot be applied together.
    """
    names = [(each.kind, each.namespace, each.name) for each in render.resources()]
    has_no_duplicates = len(set(names)) == len(names)
    return [render] if has_no_duplicates else [Render(each.file, [each]) for each in render.streams]


def _files_in(folder: str, excluded: Collection[str]) -> Iterator[str]:
    """The YAML and JSON files under a folder, without hidden and excluded ones."""
    for path in manifest_files_under(folder, on_error=_raise_unreadable):
        is_hidden = os.path.basename(path).startswith(".")
        if not is_hidden and os.path.realpath(path) not in excluded:
            yield path


def _raise_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")
