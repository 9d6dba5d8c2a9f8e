"""Helm 3 hides hooks from post-renderers: a dry run finds them, and a chart's copy edits them."""

import json
import os
import sys
from pathlib import Path

from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm import hook_split, renderer, wrapping
from postrender.hosts.helm.arguments import Argument, FlagTable, last, positionals, words
from postrender.hosts.helm.hook_split import Rendered

_NOT_FOR_DRY_RUN = ("output", "show-only", "no-hooks", "skip-tests", "hide-secret", "debug")
_NOT_FOR_COPY = ("repo", "version", "devel", "verify", "dependency-update")


def run(helm: str, arguments: list[Argument], settings: Settings, folder: Path) -> int:
    if last(arguments, "output-dir"):
        raise HostError(
            "Helm 3 does not post-render with --output-dir; redirect the output to a file"
        )
    arguments = [
        _readable_twice(argument, folder / f"values-{i}") for i, argument in enumerate(arguments)
    ]
    command, *own = programs.own_command(renderer.__name__)
    wiring = [
        f"--post-renderer={command}",
        *(f"--post-renderer-args={word}" for word in (*own, folder)),
    ]
    is_template = positionals(arguments)[0] == "template"
    dry_run = [helm, *words(arguments, without=_NOT_FOR_DRY_RUN), *wiring]
    if not is_template:
        asked = last(arguments, "dry-run")
        dry_run += ["--output=json"] + (
            [] if asked and asked.value not in ("none", "false") else ["--dry-run=server"]
        )
    done = programs.run(dry_run)
    if done.returncode:
        sys.stderr.buffer.write(done.stderr)
        return done.returncode
    if is_template:
        hooks = hook_split.documents(done.stdout)
    else:
        release = json.loads(done.stdout.splitlines()[-1])
        hooks = [
            Rendered(hook["path"], hook["manifest"].strip()) for hook in release.get("hooks") or ()
        ]
        arguments = _with_name(arguments, release["name"])
    manifest = (folder / renderer.CAPTURED).read_bytes()
    edited = hook_split.render(manifest, hooks, settings).hooks
    if edited != [hook.text for hook in hooks]:
        copy = folder / "wrapped.tgz"
        copy.write_bytes(
            wrapping.wrapped(
                _archive(helm, arguments, folder), hook_split.documents(manifest), hooks, edited
            )
        )
        chart = max(index for index, argument in enumerate(arguments) if not argument.flag)
        arguments[chart] = Argument("", str(copy))
        arguments = [argument for argument in arguments if argument.flag not in _NOT_FOR_COPY]
    renderer.assign(folder, settings, hooks, edited)
    return programs.run([helm, *words(arguments), *wiring], capture=False).returncode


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
    if len(positionals(arguments)) != 2:
        return arguments
    command, chart = (Argument("", word) for word in positionals(arguments))
    flags = [a for a in arguments if a.flag not in ("", "generate-name", "name-template")]
    return [command, Argument("", name), chart, *flags]


def _archive(helm: str, arguments: list[Argument], folder: Path) -> bytes:
    chart = positionals(arguments)[-1]
    is_local = os.path.exists(chart) and not last(arguments, "repo")
    if is_local and os.path.isfile(chart):
        return Path(chart).read_bytes()
    destination = folder / "chart"
    destination.mkdir()
    flags = [] if is_local else words(arguments, only=FlagTable(helm, "pull").names)
    programs.output(
        [helm, "package" if is_local else "pull", chart, f"--destination={destination}", *flags]
    )
    return next(path for path in destination.iterdir() if path.suffix != ".prov").read_bytes()
