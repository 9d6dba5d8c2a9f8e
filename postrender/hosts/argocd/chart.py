"""Renders a Helm chart with the arguments that Argo CD's own Helm source would use."""

import os
import re
import shutil
from pathlib import Path

from postrender.errors import ConfigError, HostError
from postrender.hosts import programs
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.globs import value_files
from postrender.hosts.argocd.repository import mappings_in, read, texts

_SWITCHES = {"skipTests": "--skip-tests", "skipSchemaValidation": "--skip-schema-validation"}


def environment(app: App, scratch: Path) -> dict[str, str]:
    """Each run has its own Helm folders, so that no app sees another's charts or repositories."""
    own = {f"HELM_{name}_HOME": str(scratch / name.lower()) for name in ("CACHE", "CONFIG", "DATA")}
    own["HELM_REPOSITORY_CONFIG"] = str(scratch / "repositories.yaml")
    if os.path.isfile(mounted := app.environment.get("HELM_REPOSITORY_CONFIG", "")):
        shutil.copyfile(mounted, own["HELM_REPOSITORY_CONFIG"])
    return {**app.environment, **own}


def render(app: App, scratch: Path) -> bytes:
    helm, variables = app.environment.get("HELM_BIN") or "helm", environment(app, scratch)
    command = [helm, "template", ".", *_identity(app), *_values(app, scratch)]
    command += [] if app.switch("skipCrds") else ["--include-crds"]
    command += [flag for name, flag in _SWITCHES.items() if app.switch(name)]
    try:
        return programs.output(command, variables)
    except HostError as error:
        if "missing in charts/ directory" not in str(error):
            raise
    _fetch_dependencies(app, helm, variables)
    return programs.output(command, variables)


def _identity(app: App) -> list[str]:
    # Outside Argo CD's own namespace, the app's name comes as NAMESPACE_NAME.
    name = (
        app.string("releaseName") or app.environment.get("ARGOCD_APP_NAME", "").rpartition("_")[2]
    )
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise ConfigError(f"{name!r} is not a valid release name; set the parameter releaseName")
    flags = [f"--name-template={name}", f"--namespace={app.namespace or 'default'}"]
    if version := app.kube_version():
        flags.append(f"--kube-version={version}")
    return flags + [f"--api-versions={api}" for api in app.api_versions()]


def _values(app: App, scratch: Path) -> list[str]:
    def copied(content: bytes) -> Path:
        """Helm splits these flags at commas, so a file's name could bring in a second path."""
        copy = scratch / f"values-{len(flags)}.yaml"
        copy.write_bytes(content)
        return copy

    flags: list[str] = []
    for parameter, flag in (("set", "--set"), ("setString", "--set-string")):
        flags += [
            f"{flag}={key}={_escaped(app.expanded(value))}"
            for key, value in app.map(parameter).items()
        ]
    for key, named in app.map("setFile").items():
        if re.search("[,={}]", key) or key.endswith("\\"):
            raise ConfigError(f"setFile: {key!r} is not a valid key")
        flags.append(f"--set-file={key}={copied(read(app.path(named)))}")
    for path in value_files(app):
        is_plain = set(',"').isdisjoint(str(path))
        flags.append(f"--values={path if is_plain else copied(read(path))}")
    if app.string("values"):
        flags.append(f"--values={copied(app.string('values').encode())}")
    return flags


def _escaped(value: str) -> str:
    """A comma is part of the value, except in a list such as {a,b}."""
    return (
        value
        if value.startswith("{") and value.endswith("}")
        else re.sub(r"(?<!\\),", r"\\,", value)
    )


def _fetch_dependencies(app: App, helm: str, variables: dict[str, str]) -> None:
    files = ("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock")
    urls = [url for name in files for url in texts(mappings_in(app.folder / name), "repository")]
    known = set(texts(mappings_in(Path(variables["HELM_REPOSITORY_CONFIG"])), "url"))
    for index, url in enumerate(dict.fromkeys(urls)):
        if url.startswith("file://"):
            local = app.repository.confined(app.folder / url.removeprefix("file://"))
            app.repository.require_confined_links(local)
        elif url.startswith(("http://", "https://")) and url not in known:
            programs.output([helm, "repo", "add", f"dependency-{index}", url], variables)
    programs.output([helm, "dependency", "build"], variables)
