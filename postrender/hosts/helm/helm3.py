"""Runs a Helm 3 command so that the rules edit its hooks too.

Helm 3 hides hooks from post-renderers. So a dry run shows them first. If a rule edits one, Helm
then gets a copy of the chart whose templates make that edit: see wrapping.py.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from postrender import temporary
from postrender.errors import HostError
from postrender.hosts.helm import chained, chart_files, hook_split, relay, same_objects, wrapping
from postrender.hosts.helm.arguments import (
    Argument,
    is_on,
    positionals,
    values,
    words,
)
from postrender.hosts.helm.hook_split import HelmDocument
from postrender.hosts.helm.invocation import HelmResult, Invocation, with_rereadable_inputs

_NOT_FOR_DRY_RUN = ("output", "show-only", "no-hooks", "skip-tests", "hide-secret", "debug")
_NOT_FOR_COPY = ("repo", "version", "devel", "verify", "dependency-update")


class _DryRun(NamedTuple):
    """Helm's exit status, and the manifests, hooks and release name of a dry run.

    `release` is empty under `helm template`, where the name is the same each time.
    """

    status: int
    manifest: bytes
    hooks: list[HelmDocument]
    release: str = ""


def run(invocation: Invocation, wiring: relay.Wiring) -> HelmResult:
    """Runs the command with the rules applied. Helm runs twice, or three times to edit a hook."""
    if any(values(invocation.arguments, "output-dir")):
        raise HostError(
            "Helm 3 does not post-render with --output-dir; redirect the output to a file"
        )
    with temporary.folder() as folder, with_rereadable_inputs(invocation) as rereadable:
        return _run(rereadable, wiring, folder)


def _run(invocation: Invocation, wiring: relay.Wiring, folder: Path) -> HelmResult:
    """Does the dry runs, then the user's command. `folder` takes the copy of the chart."""
    arguments = invocation.with_flags(without=chained.FLAGS).arguments
    first = _dry_run(invocation, arguments)
    if first.status:
        return HelmResult(first.status)
    arguments = _with_release_name(arguments, first.release)
    split = hook_split.render(first.manifest, first.hooks, wiring)
    # A later render has these hooks beside its own objects, so only this one's findings hold.
    planned, stopped = split.hooks, wiring.settings.stops_on(split.findings)
    needs_copy = planned != [hook.text for hook in first.hooks]
    if needs_copy:
        arguments = _with_chart_copy(invocation.helm.path, arguments, first, planned, folder)
        # The last run shows its hooks to nobody before it applies them.
        second = _dry_run(invocation, arguments)
        if second.status:
            return HelmResult(second.status)
        same_objects.require_hooks(first.hooks, planned, second.hooks)

    def post_render(manifest: bytes) -> bytes | None:
        """The manifests for Helm's real run, or None to stop it."""
        final = split
        if manifest != first.manifest:
            if needs_copy and not is_on(arguments, "hide-secret"):
                same_objects.require(first.manifest, manifest)
            final = hook_split.render(manifest, first.hooks, wiring)
        if final.hooks != planned:
            raise HostError(
                "the chart rendered differently the second time, so its hooks would not match; "
                "run it again, or use Helm 4"
            )
        if stopped:
            return None
        wiring.before_apply()
        return final.manifest

    done = relay.run(invocation, words(arguments), post_render)
    return HelmResult(
        done.returncode, split.changes, split.findings, stopped=stopped, helm_stderr=done.stderr
    )


def _dry_run(invocation: Invocation, arguments: list[Argument]) -> _DryRun:
    """Runs the command as a dry run, and collects what Helm renders. Prints Helm's error if any."""
    manifests = []

    def record(manifest: bytes) -> bytes:
        manifests.append(manifest)
        # With no output, no name clashes with another release.
        return b""

    helm_words = words(arguments, without=_NOT_FOR_DRY_RUN)
    if invocation.command != "template":
        # --dry-run comes last and wins: a real run with no output would delete every object.
        on_client = invocation.dry_run and values(arguments, "dry-run")[-1] != "server"
        helm_words += ["--output=json", f"--dry-run={'client' if on_client else 'server'}"]
    done = relay.run(invocation, helm_words, record, capture=True)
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
        HelmDocument(each["path"], each["manifest"].strip()) for each in release.get("hooks") or ()
    ]
    return _DryRun(0, manifests[0], hooks, release["name"])


def _with_release_name(arguments: list[Argument], name: str) -> list[Argument]:
    """The arguments with the name that the dry run generated. Another run would make another."""
    if not name or len(positionals(arguments)) != 1:
        return arguments
    others = [a for a in arguments if a.flag not in ("generate-name", "name-template")]
    return [Argument("", name), *others]


def _with_chart_copy(
    helm: str, arguments: list[Argument], first: _DryRun, edited: list[str], folder: Path
) -> list[Argument]:
    """Writes a copy of the chart whose hooks render as `edited`. Returns arguments that name it."""
    files, is_folder = chart_files.read(helm, arguments, folder)
    wrapping.wrap(files, hook_split.documents(first.manifest), first.hooks, edited)
    if is_folder:
        copy = folder / "copy"
        chart_files.write_folder(files, copy)
    else:
        copy = folder / "copy.tgz"
        copy.write_bytes(chart_files.packed(files))
    flags = [argument for argument in arguments if argument.flag not in ("", *_NOT_FOR_COPY)]
    return [*(Argument("", word) for word in (*positionals(arguments)[:-1], str(copy))), *flags]
