"""Runs a Helm plugin, such as helm-diff or helm-secrets, so that its calls of Helm come back here.

Helm tells a plugin, in HELM_BIN, the name that it was itself started under. So it is started under
the name of a script that runs `postrender helm`. The two postrenders share a private folder: the
outer one leaves its settings there, and the inner ones how they ended.
"""

import os
import pickle
import shlex
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from postrender import temporary
from postrender.engine.settings import Settings
from postrender.errors import HostError, PostrenderError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import NOT_RENDERING, RENDERING, split_command
from postrender.hosts.helm.binary import PLUGIN_FOLDER, Helm
from postrender.hosts.helm.invocation import Diff, HelmResult

_SETTINGS_FILE = "settings"
# helm-secrets prefers this to HELM_BIN.
_SECRETS_HELM = "HELM_SECRETS_HELM_PATH"
_DIFF_FOUND_CHANGES = 2


def run(helm: Helm, command_line: Sequence[str], settings: Settings) -> HelmResult | int:
    """Runs the plugin, and returns the result of its render, or its exit status if it had none.

    If a plugin was asked to render and succeeded without calling Helm for it, the result is marked
    `bypassed`. Of several renders, one that failed wins, and otherwise the last.
    """
    plugin, rest = split_command(command_line)
    asks_for_render = split_command(rest)[0] in RENDERING and {"-h", "--help"}.isdisjoint(rest)
    with temporary.folder(listable=True) as folder:
        (folder / _SETTINGS_FILE).write_bytes(pickle.dumps((settings, _diff_mode(plugin, rest))))
        status = _run_plugin(helm, command_line, folder)
        results: list[HelmResult] = [
            pickle.loads(file.read_bytes()) for file in sorted(folder.glob("*.outcome"))
        ]
    if not results:
        return HelmResult(status, bypassed=True) if asks_for_render and not status else status
    # A plugin may render more than once, and its last render is the one that it uses.
    failed = [each for each in results if each.error or each.stopped or each.bypassed]
    outcome = (failed or results)[-1]
    differs = status == _DIFF_FOUND_CHANGES and (plugin == "diff" or outcome.differs)
    return outcome._replace(status=status, differs=differs)


def run_inside(folder: Path, work: Callable[[Settings, Diff], HelmResult | int]) -> int:
    """Handles one of the plugin's calls of Helm, and leaves the result in the shared folder.

    The outer postrender reports it, because a plugin may hide stderr. Meanwhile a file there has
    this process's id, so that the outer one can pass a signal on. Returns the exit status.
    """
    settings, for_diff = pickle.loads((folder / _SETTINGS_FILE).read_bytes())
    running = folder / f"{os.getpid()}.running"
    running.touch()
    try:
        outcome = work(settings, for_diff)
    except PostrenderError as error:
        outcome = HelmResult(2, error=str(error))
    finally:
        running.unlink(missing_ok=True)
    if isinstance(outcome, int):
        return outcome
    # With --debug it holds manifests, and the outer postrender has no use for it.
    outcome = outcome._replace(helm_stderr=b"")
    try:
        (folder / f"{time.time_ns()}.outcome").write_bytes(pickle.dumps(outcome))
    except OSError as error:
        raise HostError(f"cannot use a temporary file in {folder}: {error.strerror}") from None
    return outcome.status


def _diff_mode(plugin: str, words: Sequence[str]) -> Diff:
    """Whether the plugin is helm-diff comparing with a release, and whether it prints Secrets.

    helm-diff renders for `upgrade`, its default, and for `local`, which knows no release. With a
    client-side --dry-run it reads no release either.
    """
    offline = {"--dry-run", "--dry-run=client", "--dry-run=true"}
    if plugin != "diff" or split_command(words)[0] == "local" or not offline.isdisjoint(words):
        return ""
    shows_secrets = any(word.startswith("--show-secrets") for word in words)
    return "shows-secrets" if shows_secrets else "hides-secrets"


def _run_plugin(helm: Helm, command_line: Sequence[str], folder: Path) -> int:
    """Starts Helm under the script's name, and returns the plugin's exit status."""
    script = _write_script(helm, folder)
    # A version manager's `helm` is a script, which would not pass the name on.
    variables = helm.env
    binary = variables["HELM_BIN"]
    asked = programs.start([script, "env", "HELM_BIN"], executable=binary)
    if os.fsdecode(programs.finish(asked).stdout).rstrip("\n") != script:
        raise HostError(
            f"cannot follow a plugin's calls through {helm.path}; name Helm's binary in HELM_BIN"
        )
    environment = {
        **os.environ,
        "HELM_PLUGINS": variables["HELM_PLUGINS"],
        "PATH": os.pathsep.join([os.path.dirname(script), *os.get_exec_path()]),
    }
    if _SECRETS_HELM in environment:
        environment[_SECRETS_HELM] = script
    process = programs.start([script, *command_line], environment, capture=False, executable=binary)
    try:
        return programs.finish(process).returncode
    except BaseException:
        # Helm does not pass a signal on to its plugin.
        for file in folder.glob("*.running"):
            with suppress(ProcessLookupError):
                os.kill(int(file.stem), signal.SIGTERM)
        raise


def _write_script(helm: Helm, folder: Path) -> str:
    """Writes the `helm` script that sends the plugin's renders to postrender. Returns its path."""
    restored = {"HELM_BIN": helm.path, "PATH": os.pathsep.join(os.get_exec_path())}
    if _SECRETS_HELM in os.environ:
        restored[_SECRETS_HELM] = os.environ[_SECRETS_HELM]
    lines = [
        "#!/bin/sh",
        shlex.join(["export", *(f"{name}={value}" for name, value in restored.items())]),
        f'case $1 in {"|".join(NOT_RENDERING)}) exec "$HELM_BIN" "$@" ;; esac',
        shlex.join(["export", f"{PLUGIN_FOLDER}={folder}"]),
        f'exec {shlex.join(programs.postrender_command())} helm -- "$@"',
    ]
    script = folder / "bin" / "helm"
    script.parent.mkdir()
    script.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    script.chmod(0o700)
    return str(script)
