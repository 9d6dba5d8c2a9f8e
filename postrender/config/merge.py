"""Merges the layers of options: the defaults, then the file, then variables and flags."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from postrender.config.file import Config
from postrender.engine.run import HAZARDS, SKIPPABLE
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, suggestion
from postrender.kube import selectors
from postrender.kube.hooks import HOSTS
from postrender.rules import BY_ID, RULES
from postrender.rules.base import Option

_ENABLED = Option("enabled", True, "")
_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


class Overrides(NamedTuple):
    """What flags, variables or a caller say. `assignments` pairs RULE.OPTION with a value."""

    namespace: str | None = None
    hooks: str | None = None
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    strict: bool | None = None
    assignments: Sequence[tuple[str, Any]] = ()


def merge(overrides: Overrides, config: Config | None, host: Overrides | None = None) -> Settings:
    """`host` holds what the host implies, which the user's own words overrule."""
    host = host or Overrides()
    stored = config.data if config else {}
    options = {rule.id: {option.name: option.default for option in rule.options} for rule in RULES}
    switches = {name: name not in BY_ID or BY_ID[name].on_by_default for name in SKIPPABLE}
    if config:
        _take_file(config, options, switches)
    for key, value in overrides.assignments:
        rule, name, value = _assignment(key, value)
        if name == _ENABLED.name:
            switches[rule] = value
        else:
            options[rule][name] = value
    _switch(
        switches,
        _known("--only", overrides.only, SKIPPABLE),
        _known("--skip", overrides.skip, SKIPPABLE),
    )
    namespace = overrides.namespace or stored.get("namespace") or host.namespace or ""
    if namespace and (problem := _namespace_problem(namespace)):
        raise ConfigError(problem)
    hooks = overrides.hooks or stored.get("hooks") or host.hooks or ""
    _known("--hooks", [hooks] if hooks else [], HOSTS)
    return Settings(
        namespace=namespace,
        hooks=hooks,
        strict=bool(stored.get("strict")) if overrides.strict is None else overrides.strict,
        enabled=frozenset(name for name, on in switches.items() if on),
        silenced=frozenset(stored.get("silence") or ()),
        profiles=stored.get("profiles") or (),
        patches=stored.get("patches") or (),
        options=options,
    )


def _take_file(
    config: Config, options: dict[str, dict[str, Any]], switches: dict[str, bool]
) -> None:
    stored = config.data
    if stored.get("namespace") and (problem := _namespace_problem(stored["namespace"])):
        raise config.error(("namespace",), problem)
    for rule, given in (stored.get("rules") or {}).items():
        for name, value in ({"enabled": given} if isinstance(given, bool) else given or {}).items():
            if problem := _value_problem(name, value):
                raise config.error(("rules", rule, name), problem)
            if name == _ENABLED.name:
                switches[rule] = value
            else:
                options[rule][name] = value
    _switch(switches, stored.get("only") or (), stored.get("skip") or ())
    for index, name in enumerate(stored.get("silence") or ()):
        if name not in HAZARDS:
            raise config.error(
                ("silence", index), f"unknown id '{name}'; {suggestion(name, HAZARDS)}"
            )


def _switch(switches: dict[str, bool], only: Sequence[str], skip: Sequence[str]) -> None:
    for name in switches:
        switches[name] = (name in only if only else switches[name]) and name not in skip


def _known(flag: str, names: Sequence[str], valid: Collection[str]) -> Sequence[str]:
    for name in names:
        if name not in valid:
            raise ConfigError(f"{flag}: unknown name '{name}'; {suggestion(name, valid)}")
    return names


def _assignment(key: str, value: Any) -> tuple[str, str, Any]:
    rule, _, name = key.partition(".")
    _known(f"--set {key}", [rule], BY_ID)
    valid = {option.name: option for option in (*BY_ID[rule].options, _ENABLED)}
    _known(f"--set {key}", [name], valid)
    option = valid[name]
    if isinstance(option.default, bool):
        value = _BOOLEANS.get(str(value).lower())
        if value is None:
            raise ConfigError(f"--set {key}: must be true or false")
    elif isinstance(option.default, tuple):
        value = (
            [item for item in value.split(",") if item] if isinstance(value, str) else list(value)
        )
    elif not isinstance(value, str):
        raise ConfigError(f"--set {key}: must be a string")
    elif option.choices:
        _known(f"--set {key}", [value], option.choices)
    if problem := _value_problem(name, value):
        raise ConfigError(f"--set {key}: {problem}")
    return rule, name, value


def _namespace_problem(namespace: str) -> str:
    if re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        return ""
    return (
        f"{namespace!r} is not a valid namespace: use up to 63 lower-case letters, digits and "
        "inner dashes"
    )


def _value_problem(name: str, value: Any) -> str:
    if name == "namespaceSelector" and value and selectors.parse_pairs(value) is None:
        return "must be KEY=VALUE,KEY=VALUE; the operator takes no other form"
    if name == "pattern":
        sample = value.replace("{name}", "a").replace("{namespace}", "a")
        label = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
        if value.count("{name}") != 1 or not re.fullmatch(rf"{label}(\.{label})*", sample):
            return (
                "must hold {name} once, may hold {namespace}, and must give a valid lower-case name"
            )
    return ""
