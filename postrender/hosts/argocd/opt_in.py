"""The settings in an Application's source that opt it in to postrender."""

from typing import Any, NamedTuple

from postrender.hosts.argocd import native, parameters
from postrender.kube.resource import Field
from postrender.manifests import data
from postrender.rules.cert_manager import rule as cert_manager
from postrender.rules.unique_names import rule as unique_names

CERT_MANAGER_OPTION = f"{cert_manager.RULE.id}.enabled"


class OptIn(NamedTuple):
    """What to write into a source. `renames` is None to leave the skipped rules as they are."""

    via: str
    renames: bool | None
    sets_cert_manager: bool

    def applied_to(self, source: Field) -> dict[str, Any]:
        return self._helm_source(source) if self.via == "helm" else self._plugin_source(source)

    def skipped(self, skipped: list[str]) -> list[str]:
        """The rules to skip afterwards, given those that the source skips now."""
        if self.renames is None:
            return skipped
        if self.renames:
            return [rule for rule in skipped if rule != unique_names.ID]
        return list(dict.fromkeys([*skipped, unique_names.ID]))

    def _helm_source(self, source: Field) -> dict[str, Any]:
        helm = source / "helm"
        given = parameters.own_parameters(helm)
        wanted: dict[str, str | None] = {"enabled": "true"}
        if (skipped := self.skipped(native.skipped(given))) != native.skipped(given):
            wanted["skip"] = ",".join(skipped) or None
        if self.sets_cert_manager:
            wanted[native.OPTIONS + CERT_MANAGER_OPTION] = "auto"
        entries = [entry.mapping() for entry in (helm / "parameters").items()]
        for name, value in wanted.items():
            entries = _with_entry(entries, native.PREFIX + name, "value", value)
        files = [entry.mapping() for entry in (helm / "fileParameters").items()]
        if not has_guard(source):
            files = _with_entry(files, native.GUARD, "path", native.GUARD_PATH)
        new = {**helm.mapping(), "parameters": entries, "fileParameters": files}
        return {**source.mapping(), "helm": new}

    def _plugin_source(self, source: Field) -> dict[str, Any]:
        given = parameters.of_source(source)
        wanted = {**given, "skip": self.skipped(given.get("skip", []))}
        if self.sets_cert_manager:
            wanted["options"] = {**_plugin_options(given), CERT_MANAGER_OPTION: "auto"}
        wanted = {name: value for name, value in wanted.items() if value}
        if not source / "plugin":
            replaced = ("helm", "kustomize", "directory")
            kept = {key: value for key, value in source.mapping().items() if key not in replaced}
            listed = {"parameters": parameters.as_list(wanted)} if wanted else {}
            return {**kept, "plugin": {"name": parameters.PLUGIN, **listed}}
        if wanted == given:
            return source.mapping()
        entries = [entry.mapping() for entry in (source / "plugin" / "parameters").items()]
        if wanted.get("skip") != given.get("skip"):
            entries = _with_entry(entries, "skip", "array", wanted.get("skip"))
        if wanted.get("options") != given.get("options"):
            if not isinstance(given.get("options", {}), dict):
                # They were given as an array of KEY=VALUE.
                entries = _with_entry(entries, "options", "array", None)
            entries = _with_entry(entries, "options", "map", wanted["options"])
        return dict(data.with_value(source.mapping(), ("plugin", "parameters"), entries))


def _with_entry(entries: list[dict[str, Any]], name: str, key: str, value: Any) -> list[Any]:
    """The list with the entry of that name set, or removed if the value is None."""
    if value is None:
        return [entry for entry in entries if entry.get("name") != name]
    if all(entry.get("name") != name for entry in entries):
        return [*entries, {"name": name, key: value}]
    return [{**entry, key: value} if entry.get("name") == name else entry for entry in entries]


def _plugin_options(given: parameters.Parameters) -> dict[str, str]:
    options = given.get("options") or {}
    if isinstance(options, dict):
        return options
    return {key: value for key, _, value in (pair.partition("=") for pair in options)}


class OwnSettings(NamedTuple):
    """What a source says to postrender, on either route. `config` is YAML or a path."""

    options: dict[str, str]
    skipped: list[str]
    config: str


def settings_of(source: Field) -> OwnSettings:
    if source / "plugin":
        given = parameters.of_source(source)
        return OwnSettings(_plugin_options(given), given.get("skip", []), given.get("config", ""))
    own = parameters.own_parameters(source / "helm")
    config = _file_parameters(source).get(f"{native.PREFIX}config") or own.get("config", "")
    return OwnSettings(native.options(own), native.skipped(own), config)


def _file_parameters(source: Field) -> dict[str, str]:
    listed = (source / "helm" / "fileParameters").items()
    return {entry.as_str("name"): entry.as_str("path") for entry in listed}


def has_guard(source: Field) -> bool:
    return native.GUARD in _file_parameters(source)


def switch(source: Field) -> str:
    """The value of the Helm parameter postrender.enabled, or "" if there is none."""
    return parameters.own_parameters(source / "helm").get("enabled", "").lower()


def is_opted_in(source: Field) -> bool:
    return source.as_str("plugin", "name") == parameters.PLUGIN or switch(source) == "true"
