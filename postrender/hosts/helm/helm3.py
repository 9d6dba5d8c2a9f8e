"""Helm 3 hides hooks from post-renderers: a dry run finds them, and a chart's copy edits them."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm import chained, chart_files, hook_split, relay, same_objects, wrapping
from postrender.hosts.helm.arguments import (
    Argument,
    FlagTable,
    is_on,
    last,
    positionals,
    values,
    words,
)
from postrender.hosts.helm.hook_split import Rendered
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.watcher import Watcher

_NOT_FOR_DRY_RUN = ("output", "show-only", "no-hooks", "skip-tests", "hide-secret", "debug")
_NOT_FOR_COPY = ("repo", "version", "devel", "verify", "dependency-update")


class _DryRun(NamedTuple):
    """`release` is empty under `template`, where the name is the same each time."""

    status: int
    manifest: bytes
    hooks: list[Rendered]
    release: str = ""


def run(invocation: Invocation, settings: Settings, watcher: Watcher) -> Outcome:
    if any(values(invocation.arguments, "output-dir")):
        raise HostError(
            "Helm 3 does not post-render with --output-dir; redirect the output to a file"
        )
    with programs.scratch_folder() as folder:
        return _run(invocation, settings, watcher, folder)


def _run(invocation: Invocation, settings: Settings, watcher: Watcher, folder: Path) -> Outcome:
    users_renderer = chained.users_renderer(invocation)
    arguments = [
        _readable_twice(argument, folder / f"values-{index}")
        for index, argument in enumerate(invocation.arguments)
        if argument.flag not in chained.FLAGS
    ]
    first = _dry_run(invocation, arguments)
    if first.status:
        return Outcome(first.status)
    arguments = _with_name(arguments, first.release)
    split = hook_split.render(users_renderer(first.manifest), first.hooks, settings, watcher)
    # A later render has these hooks beside its own objects, so only this one's findings hold.
    planned, stopped = split.hooks, settings.stops_on(split.findings)
    needs_copy = planned != [hook.text for hook in first.hooks]
    if needs_copy:
        arguments = _with_copy(invocation.helm.path, arguments, first, planned, folder)
        # The last run shows its hooks to nobody before it applies them.
        second = _dry_run(invocation, arguments)
        if second.status:
            return Outcome(second.status)
        same_objects.require_hooks(first.hooks, planned, second.hooks)

    def answer(manifest: bytes) -> bytes | None:
        final = split
        if manifest != first.manifest:
            if needs_copy and not is_on(arguments, "hide-secret"):
                same_objects.require(first.manifest, manifest)
            final = hook_split.render(users_renderer(manifest), first.hooks, settings, Watcher())
        if final.hooks != planned:
            raise HostError(
                "the chart rendered differently the second time, so its hooks would not match; "
                "run it again, or use Helm 4"
            )
        if stopped:
            return None
        watcher.prepare()
        return final.manifest

    status = relay.run(invocation, words(arguments), answer).returncode
    return Outcome(status, split.changes, split.findings, stopped=stopped)


def _dry_run(invocation: Invocation, arguments: list[Argument]) -> _DryRun:
    manifests = []

    def keep(manifest: bytes) -> bytes:
        manifests.append(manifest)
        # With no output, no name clashes with another release.
        return b""

    given = words(arguments, without=_NOT_FOR_DRY_RUN)
    if invocation.command != "template":
        # Always said last, since a real run with no output would delete the release's objects.
        on_client = invocation.dry_run and values(arguments, "dry-run")[-1] != "server"
        given += ["--output=json", f"--dry-run={'client' if on_client else 'server'}"]
    done = relay.run(invocation, given, keep, capture=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stderr)
        sys.stderr.flush()
        return _DryRun(done.returncode, b"", [])
    if not manifests:
        raise HostError("Helm did not call its post-renderer")
    if invocation.command == "template":
        return _DryRun(0, manifests[0], hook_split.documents(done.stdout))
    release = json.loads(done.stdout.splitlines()[-1])
    hooks = [
        Rendered(each["path"], each["manifest"].strip()) for each in release.get("hooks") or ()
    ]
    return _DryRun(0, manifests[0], hooks, release["name"])


def _readable_twice(argument: Argument, copy: Path) -> Argument:
    """Standard input and `<(...)` would be used up by the dry run."""
    if argument.flag not in ("values", "set-file") or not argument.value:
        return argument
    parts = []
    for index, part in enumerate(argument.value.split(",")):
        path = part.partition("=")[2] if argument.flag == "set-file" else part
        if path == "-" or path.startswith("/dev/") or Path(path).is_fifo():
            saved = copy.with_suffix(f".{index}")
            saved.write_bytes(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
            part = part.removesuffix(path) + str(saved)
        parts.append(part)
    return argument._replace(value=",".join(parts))


def _with_name(arguments: list[Argument], name: str) -> list[Argument]:
    """A generated name would differ in the second run."""
    if not name or len(positionals(arguments)) != 1:
        return arguments
    others = [a for a in arguments if a.flag not in ("generate-name", "name-template")]
    return [Argument("", name), *others]


def _with_copy(
    helm: str, arguments: list[Argument], first: _DryRun, edited: list[str], folder: Path
) -> list[Argument]:
    chart = _local_chart(helm, arguments, folder)
    is_folder = chart.is_dir()
    files = (
        chart_files.read_folder(chart) if is_folder else chart_files.unpacked(chart.read_bytes())
    )
    wrapping.wrap(files, hook_split.documents(first.manifest), first.hooks, edited)
    if is_folder:
        chart_files.write_folder(files, copy := folder / "copy")
    else:
        (copy := folder / "copy.tgz").write_bytes(chart_files.packed(files))
    flags = [argument for argument in arguments if argument.flag not in ("", *_NOT_FOR_COPY)]
    return [*(Argument("", word) for word in (*positionals(arguments)[:-1], str(copy))), *flags]


def _local_chart(helm: str, arguments: list[Argument], folder: Path) -> Path:
    chart = positionals(arguments)[-1]
    repository = last(arguments, "repo")
    if os.path.exists(chart) and not (repository and repository.value):
        return Path(chart)
    destination = folder / "pulled"
    destination.mkdir()
    flags = words(arguments, only=FlagTable(helm, "pull").names)
    programs.output([helm, "pull", chart, f"--destination={destination}", *flags])
    return next(path for path in destination.iterdir() if path.suffix != ".prov")
