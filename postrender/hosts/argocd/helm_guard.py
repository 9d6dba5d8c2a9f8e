"""Stands between kustomize and Helm, and checks the arguments that Helm would really get.

So it does not matter by which field, generator or remote base a kustomization asked for them.
"""

import argparse
import os
import sys
from pathlib import Path

from postrender.errors import ConfigError
from postrender.hosts.argocd.repository import Repository

_VALUE_FLAGS = "namespace name-template api-versions kube-version repo version"
_BOOLEAN_FLAGS = "short untar generate-name include-crds skip-tests no-hooks debug devel"


def _paths_in(arguments: list[str]) -> list[str]:
    """The paths that a Helm command would read or write.

    Only the flags that kustomize writes are accepted, since a release's name could be any other
    flag.
    """
    parser = argparse.ArgumentParser("helm", usage="", add_help=False, allow_abbrev=False)
    parser.add_argument("command", choices=("version", "pull", "template"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("-f", dest="files", action="append", default=[])
    parser.add_argument("--untardir", action="append", default=[])
    for flag in _VALUE_FLAGS.split():
        parser.add_argument(f"--{flag}")
    for flag in _BOOLEAN_FLAGS.split():
        parser.add_argument(f"--{flag}", action="store_true")
    parsed = parser.parse_intermixed_args(arguments)
    if flags := [name for name in parsed.names if name.startswith("-")]:
        raise ConfigError(f"{flags[0]} is not a valid name")
    # Helm reads -f as a line of CSV.
    if any(not set(',"\n').isdisjoint(file) for file in parsed.files):
        raise ConfigError("the path of a values file may hold no comma, quote or line break")
    chart = parsed.names[-1:] if parsed.command == "template" else []
    return [*chart, *parsed.files, *parsed.untardir]


def main() -> None:
    """Runs Helm if all its paths are in the repository or the scratch folder.

    The arguments are the repository's root, the scratch folder, and then Helm's.
    """
    root, scratch, *arguments = sys.argv[1:]
    helm = os.environ.get("HELM_BIN") or "helm"
    try:
        for name in [*_paths_in(arguments), os.environ.get("HELM_CONFIG_HOME", scratch)]:
            path = Path(os.path.abspath(name))
            allowed = Repository(Path(scratch if path.is_relative_to(scratch) else root))
            allowed.require_confined_links(allowed.confined(path))
        # kustomize looks for Helm's plugins under configHome, where the repository could put one.
        os.execvpe(helm, [helm, *arguments], {**os.environ, "HELM_PLUGINS": f"{scratch}/none"})
    except ConfigError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"cannot run {helm}: {error.strerror}")


if __name__ == "__main__":
    main()
