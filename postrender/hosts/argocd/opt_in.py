"""The settings in an Application's source that opt it in to postrender."""

from typing import Any, NamedTuple

from postrender.hosts.argocd import native, parameters
from postrender.kube.resource import Field
from postrender.manifests import data
from postrender.rules import ignore_differences
from postrender.rules.cert_manager import rule as cert_manager
from postrender.rules.unique_names import rule as unique_names

CERT_MANAGER_OPTION = f"{cert_manager.RULE.id}.enabled"
PLACEHOLDERS_ONLY_OPTION = f"{ignore_differences.ID}.placeholdersOnly"


class OptIn(NamedTuple):
    """What to write into a source. `via` is the route: `helm` or `plugin`.

    `renames` says whether the rule unique-names runs, and is None to leave the skipped rules as
    they are. `options` are the rule options to set, with None for one that is to be removed.
    """

    via: str
    renames: bool | None
    options: dict[str, str | None]

    def applied_to(self, source: Field) -> dict[str, Any]:
        """The source as it is once opted in."""
        return self._helm_source(source) if self.via == "helm" else self._plugin_source(source)

    def skipped(self, skipped: list[str]) -> list[str]:
        """The rules to skip afterwards, given those that the source skips now."""
        if self.renames is None:
            return skipped
        if self.renames:
            return [rule for rule in skipped if rule != unique_names.ID]
        return list(dict.fromkeys([*skipped, unique_names.ID]))

    def options_after(self, current: dict[str, str]) -> dict[str, str]:
        """The rule options afterwards, given those that the source has now."""
        merged = {**current, **self.options}
        return {name: value for name, value in merged.items() if value is not None}

    def _helm_source(self, source: Field) -> dict[str, Any]:
        """The source with postrender's Helm parameters, and `postrender.required`, added."""
        helm = source / "helm"
        current = parameters.postrender_parameters(helm)
        wanted: dict[str, str | None] = {"enabled": "true"}
        if (skipped := self.skipped(native.skipped(current))) != native.skipped(current):
            wanted["skip"] = ",".join(skipped) or None
        wanted |= {native.OPTIONS + name: value for name, value in self.options.items()}
        entries = [entry.mapping() for entry in (helm / "parameters").items()]
        for name, value in wanted.items():
            entries = _with_entry(entries, native.PREFIX + name, "value", value)
        files = [entry.mapping() for entry in (helm / "fileParameters").items()]
        if not fails_without_postrender(source):
            files = _with_entry(files, native.REQUIRED_FILE_PARAMETER, "path", native.MISSING_FILE)
        new = {**helm.mapping(), "parameters": entries, "fileParameters": files}
        return {**source.mapping(), "helm": new}

    def _plugin_source(self, source: Field) -> dict[str, Any]:
        """The source turned into one for the plugin, or with its plugin parameters updated."""
        current = parameters.of_source(source)
        wanted = {**current, "skip": self.skipped(current.get("skip", []))}
        if self.options:
            wanted["options"] = self.options_after(_plugin_options(current))
        wanted = {name: value for name, value in wanted.items() if value}
        if not source / "plugin":
            replaced = ("helm", "kustomize", "directory")
            kept = {key: value for key, value in source.mapping().items() if key not in replaced}
            listed = {"parameters": parameters.as_list(wanted)} if wanted else {}
            return {**kept, "plugin": {"name": parameters.PLUGIN, **listed}}
        if wanted == current:
            return source.mapping()
        entries = [entry.mapping() for entry in (source / "plugin" / "parameters").items()]
        if wanted.get("skip") != current.get("skip"):
            entries = _with_entry(entries, "skip", "array", wanted.get("skip"))
        if wanted.get("options") != current.get("options"):
            if not isinstance(current.get("options", {}), dict):
                # They were given as an array of KEY=VALUE.
                entries = _with_entry(entries, "options", "array", None)
            entries = _with_entry(entries, "options", "map", wanted.get("options"))
        return dict(data.with_value(source.mapping(), ("plugin", "parameters"), entries))


def _with_entry(entries: list[dict[str, Any]], name: str, key: str, value: Any) -> list[Any]:
    """The list with the entry of that name set, or removed if the value is None."""
    if value is None:
        return [entry for entry in entries if entry.get("name") != name]
    if all(entry.get("name") != name for entry in entries):
        return [*entries, {"name": name, key: value}]
    return [{**entry, key: value} if entry.get("name") == name else entry for entry in entries]


def _plugin_options(current: parameters.Parameters) -> dict[str, str]:
    """The plugin's `options` parameter as a map. It may be written as an array of KEY=VALUE."""
    options = current.get("options") or {}
    if isinstance(options, dict):
        return options
    return {key: value for key, _, value in (pair.partition("=") for pair in options)}


class SourceSettings(NamedTuple):
    """postrender's settings in a Helm or a plugin source. `config` is YAML or a path."""

    options: dict[str, str]
    skipped: list[str]
    config: str

    def decides(self, option: str) -> bool:
        """Whether the source sets this RULE.OPTION itself, or skips its rule."""
        return option in self.options or option.partition(".")[0] in self.skipped


def settings_of(source: Field) -> SourceSettings:
    """postrender's settings in a source, from its plugin parameters or its Helm parameters."""
    if source / "plugin":
        current = parameters.of_source(source)
        return SourceSettings(
            _plugin_options(current), current.get("skip", []), current.get("config", "")
        )
    helm_parameters = parameters.postrender_parameters(source / "helm")
    config_path = _file_parameters(source).get(f"{native.PREFIX}config")
    config = config_path or helm_parameters.get("config", "")
    return SourceSettings(native.options(helm_parameters), native.skipped(helm_parameters), config)


def _file_parameters(source: Field) -> dict[str, str]:
    listed = (source / "helm" / "fileParameters").items()
    return {entry.as_str("name"): entry.as_str("path") for entry in listed}


def fails_without_postrender(source: Field) -> bool:
    """Whether the source has the file parameter that fails a render without postrender."""
    return native.REQUIRED_FILE_PARAMETER in _file_parameters(source)


def enabled_parameter(source: Field) -> str:
    """The value of the Helm parameter postrender.enabled, or "" if there is none."""
    return parameters.postrender_parameters(source / "helm").get("enabled", "").lower()


def is_opted_in(source: Field) -> bool:
    return (
        source.as_str("plugin", "name") == parameters.PLUGIN or enabled_parameter(source) == "true"
    )
