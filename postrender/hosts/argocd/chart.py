"""Renders a Helm chart with the arguments that Argo CD's own Helm source would use."""

import os
import re
import shutil
from pathlib import Path

from postrender.errors import ConfigError, HostError
from postrender.hosts import programs
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.globs import value_files
from postrender.hosts.argocd.repository import mappings_in, read, strings_under

_FLAG_BY_PARAMETER = {
    "skipTests": "--skip-tests",
    "skipSchemaValidation": "--skip-schema-validation",
}


def environment(app: App, scratch: Path) -> dict[str, str]:
    """The environment variables to run Helm with. Copies the list of repositories to `scratch`.

    Each run has its own Helm folders, so that no app sees another's charts or repositories.
    """
    helm_paths = {
        f"HELM_{name}_HOME": str(scratch / name.lower()) for name in ("CACHE", "CONFIG", "DATA")
    }
    helm_paths["HELM_REPOSITORY_CACHE"] = str(scratch / "cache" / "repository")
    helm_paths["HELM_REPOSITORY_CONFIG"] = str(scratch / "repositories.yaml")
    if os.path.isfile(mounted := app.environment.get("HELM_REPOSITORY_CONFIG", "")):
        shutil.copyfile(mounted, helm_paths["HELM_REPOSITORY_CONFIG"])
    return {**app.environment, **helm_paths}


def render(app: App, scratch: Path) -> bytes:
    """The output of `helm template`. If dependencies are missing, fetches them and tries again."""
    helm, env = app.environment.get("HELM_BIN") or "helm", environment(app, scratch)
    command = [helm, "template", ".", *_release_flags(app), *_values_flags(app, scratch)]
    if not app.switch("skipCrds"):
        command.append("--include-crds")
    command += [flag for name, flag in _FLAG_BY_PARAMETER.items() if app.switch(name)]
    try:
        return programs.output(command, env)
    except HostError as error:
        if "missing in charts/ directory" not in str(error):
            raise
    _fetch_dependencies(app, helm, env)
    return programs.output(command, env)


def _release_flags(app: App) -> list[str]:
    """Helm's flags for the release name, the namespace and the cluster's capabilities."""
    # Outside Argo CD's own namespace, the app's name comes as NAMESPACE_NAME.
    _, _, app_name = app.environment.get("ARGOCD_APP_NAME", "").rpartition("_")
    name = app.string("releaseName") or app_name
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise ConfigError(f"{name!r} is not a valid release name; set the parameter releaseName")
    flags = [f"--name-template={name}", f"--namespace={app.namespace or 'default'}"]
    if version := app.kube_version():
        flags.append(f"--kube-version={version}")
    return flags + [f"--api-versions={api}" for api in app.api_versions()]


def _values_flags(app: App, scratch: Path) -> list[str]:
    """Helm's --set, --set-string, --set-file and --values flags for the app's parameters.

    Inline values, and files whose names Helm would misread, are written to `scratch`.
    """

    def scratch_copy(content: bytes) -> Path:
        """Writes the content to a file with a safe name.

        Helm splits these flags at commas, so a file's name could bring in a second path.
        """
        copy = scratch / f"values-{len(flags)}.yaml"
        copy.write_bytes(content)
        return copy

    flags: list[str] = []
    for parameter, flag in (("set", "--set"), ("setString", "--set-string")):
        flags += [
            f"{flag}={key}={_escape_commas(app.expanded(value))}"
            for key, value in app.map(parameter).items()
        ]
    for key, file_name in app.map("setFile").items():
        if re.search("[,={}]", key) or key.endswith("\\"):
            raise ConfigError(f"setFile: {key!r} is not a valid key")
        flags.append(f"--set-file={key}={scratch_copy(read(app.path(file_name)))}")
    for path in value_files(app):
        is_plain = set(',"').isdisjoint(str(path))
        flags.append(f"--values={path if is_plain else scratch_copy(read(path))}")
    if app.string("values"):
        flags.append(f"--values={scratch_copy(app.string('values').encode())}")
    return flags


def _escape_commas(value: str) -> str:
    """Escapes commas for --set. A comma is part of the value, except in a list such as {a,b}."""
    if value.startswith("{") and value.endswith("}"):
        return value
    return re.sub(r"(?<!\\),", r"\\,", value)


def _fetch_dependencies(app: App, helm: str, env: dict[str, str]) -> None:
    """Adds the dependencies' chart repositories, and runs `helm dependency build`.

    A file:// dependency must be inside the Git repository.
    """
    files = ("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock")
    urls = [
        url for name in files for url in strings_under(mappings_in(app.folder / name), "repository")
    ]
    known = set(strings_under(mappings_in(Path(env["HELM_REPOSITORY_CONFIG"])), "url"))
    for index, url in enumerate(dict.fromkeys(urls)):
        if url.startswith("file://"):
            local = app.repository.confined(app.folder / url.removeprefix("file://"))
            app.repository.require_confined_links(local)
        elif url.startswith(("http://", "https://")) and url not in known:
            programs.output([helm, "repo", "add", f"dependency-{index}", url], env)
    programs.output([helm, "dependency", "build"], env)
