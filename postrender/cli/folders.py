"""Which of the files that `check` is given make up one release."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from postrender.cli import console
from postrender.engine.auditing import Render
from postrender.errors import InputError
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream

_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_CHART = "Chart.yaml"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def one_release(path: str, left_out: Collection[str], stack: ExitStack) -> Render:
    if path == "-" or not os.path.isdir(path):
        stream = stack.enter_context(console.reading(path))
        return Render(stream.file, [stream])
    files = [f for f in _files_in(path, left_out) if os.path.basename(f) not in _KUSTOMIZATIONS]
    for folder in (os.path.dirname(file) for file in files if os.path.basename(file) == _CHART):
        raise InputError(f"{folder} is a chart, not a render; check what `helm template` prints")
    return Render(path, [stack.enter_context(console.reading(file)) for file in files])


def in_repository(
    paths: Sequence[str], left_out: Collection[str], stack: ExitStack
) -> tuple[list[Render], list[str]]:
    """Each folder's manifests, and a line for what may hold a webhook and was passed over."""
    by_folder: dict[str, list[Stream]] = defaultdict(list)
    gaps = []
    for path in paths:
        for file in _files_in(path, left_out) if os.path.isdir(path) else [path]:
            if source := _source_of(file):
                gaps.append(f"{source} was not built. Check what it renders.")
                continue
            stream = stack.enter_context(console.reading(file))
            try:
                if any(each.api_version for each in resources_of(stream)):
                    by_folder[_release_folder(file)].append(stream)
            except InputError as error:
                gaps.append(f"Skipped {error}")
    renders = [each for item in by_folder.items() for each in _environments(Render(*item))]
    return renders, list(dict.fromkeys(gaps))


def _source_of(file: str) -> Path | None:
    """The chart or kustomization that the file is only a part of."""
    folders = Path(os.path.relpath(file)).parents if file != "-" else ()
    marks = [folder.with_name(_CHART) for folder in folders if folder.name == "templates"]
    marks += [folder / name for folder in folders for name in _KUSTOMIZATIONS]
    return next((mark for mark in marks if mark.is_file()), None)


def _release_folder(file: str) -> str:
    """`helm template --output-dir` spreads a release over its templates' folders."""
    parts = Path(file).parent.parts
    return str(Path(*parts[: (*parts, "templates").index("templates")]))


def _environments(render: Render) -> list[Render]:
    """Files that define the same object cannot be applied together."""
    names = [(each.kind, each.namespace, each.name) for each in render.resources()]
    is_one = len(set(names)) == len(names)
    return [render] if is_one else [Render(each.file, [each]) for each in render.streams]


def _files_in(folder: str, left_out: Collection[str]) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(parent, name)
            is_manifest = name.lower().endswith(_MANIFEST_ENDINGS) and not name.startswith(".")
            if is_manifest and os.path.realpath(path) not in left_out:
                yield path


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")
