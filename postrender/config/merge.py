"""Merges the layers of options: the defaults, then the file, then variables and flags."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from postrender.config.file import Config, from_mapping
from postrender.engine.catalogue import SILENCEABLE, SKIPPABLE
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, suggestion
from postrender.kube import kinds
from postrender.kube.host import BY_HOOKS, FILTER, Host
from postrender.manifests import data
from postrender.manifests.data import KeyPath
from postrender.rules import BY_ID, RETIRED, RULES
from postrender.schemas.declared import Declared

# By rule, the value of its option `enabled`. None is an opt-in rule that nobody has spoken of.
Switches = dict[str, bool | Literal["auto"] | None]

_ENABLED = Declared("enabled", "enabled", bool, True, False, "", ())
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
    """What flags, variables or a caller say. `assignments` pairs RULE.OPTION with a value.

    An empty `release` is one that the host learns later, or that does not matter.
    """

    namespace: str | None = None
    hooks: str | None = None
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    strict: bool | None = None
    assignments: Sequence[tuple[str, Any]] = ()
    silence: Sequence[str] = ()
    release: str | None = None


def merge(
    overrides: Overrides, config: Config | None, host: Host = FILTER, namespace: str = ""
) -> Settings:
    """The user's own words overrule the host's way with hooks, and the namespace that it tells."""
    config = config or from_mapping({})
    releases = config.data.get("releases") or {}
    if releases and overrides.release is None:
        raise config.error(
            ("releases",),
            "this host does not tell the release's name; use `postrender helm`, or pass --release",
        )
    own = {
        key: _merged(overrides, config, [("releases", key)], host, namespace) for key in releases
    }
    common = _merged(overrides, config, [], host, namespace)._replace(by_release=own)
    return common.for_release(overrides.release, common.namespace) if overrides.release else common


def _merged(
    overrides: Overrides, config: Config, sections: list[KeyPath], host: Host, namespace: str
) -> Settings:
    """Each of the file's `sections` is laid over its top level."""
    stored = dict(config.data)
    if stored.get("namespace") and (problem := _namespace_problem(stored["namespace"])):
        raise config.error(("namespace",), problem)
    options: dict[str, dict[str, Any]] = {rule.id: {} for rule in RULES}
    switches: Switches = {
        name: None if name in BY_ID and not BY_ID[name].on_by_default else True
        for name in SKIPPABLE
    }
    _take_section(config, (), options, switches)
    for path in sections:
        section = _take_section(config, path, options, switches)
        stored["strict"] = section.get("strict", stored.get("strict"))
        for key in ("silence", "patches"):
            stored[key] = [*(stored.get(key) or ()), *(section.get(key) or ())]
    for key, value in overrides.assignments:
        rule, name, value = _assignment(key, value)
        if name == _ENABLED.key:
            switches[rule] = value
        else:
            options[rule][name] = value
    _switch(
        switches,
        _known("--only", overrides.only, SKIPPABLE),
        _known("--skip", overrides.skip, SKIPPABLE),
    )
    namespace = overrides.namespace or stored.get("namespace") or namespace
    if namespace and (problem := _namespace_problem(namespace)):
        raise ConfigError(problem)
    if hooks := overrides.hooks or stored.get("hooks"):
        _known("--hooks", [hooks], BY_HOOKS)
        if hooks != host.hooks:
            host = BY_HOOKS[hooks]._replace(
                option=host.option,
                advice=host.advice,
                api_versions=host.api_versions,
                render_again=host.render_again,
            )
    return Settings(
        namespace=namespace,
        host=host,
        strict=bool(stored.get("strict")) if overrides.strict is None else overrides.strict,
        enabled=frozenset(name for name, on in switches.items() if on),
        automatic=frozenset(name for name, on in switches.items() if on == "auto"),
        turned_off=frozenset(name for name, on in switches.items() if on is False),
        silenced=frozenset(
            [*(stored.get("silence") or ()), *_known("--silence", overrides.silence, SILENCEABLE)]
        ),
        profiles=stored.get("profiles") or (),
        patches=stored.get("patches") or (),
        options=options,
    )


def _take_section(
    config: Config, at: KeyPath, options: dict[str, dict[str, Any]], switches: Switches
) -> dict[str, Any]:
    stored: dict[str, Any] = data.get(config.data, at) or {}
    for rule, given in (stored.get("rules") or {}).items():
        for name, value in ({"enabled": given} if isinstance(given, bool) else given or {}).items():
            if problem := _options(rule)[name].problem(value):
                raise config.error((*at, "rules", rule, name), problem)
            if name == _ENABLED.key:
                switches[rule] = value
            else:
                options[rule][name] = value
    _switch(switches, stored.get("only") or (), stored.get("skip") or ())
    for index, name in enumerate(stored.get("silence") or ()):
        if name not in SILENCEABLE:
            raise config.error(
                (*at, "silence", index), f"unknown id '{name}'; {suggestion(name, SILENCEABLE)}"
            )
    return stored


def _switch(switches: Switches, only: Sequence[str], skip: Sequence[str]) -> None:
    for name in switches:
        if name in skip or (only and name not in only):
            switches[name] = False
        elif only and not switches[name]:
            switches[name] = True


def _known(flag: str, names: Sequence[str], valid: Collection[str]) -> Sequence[str]:
    for name in names:
        if name not in valid:
            raise ConfigError(f"{flag}: unknown name '{name}'; {suggestion(name, valid)}")
    return names


def _options(rule: str) -> dict[str, Declared]:
    own = {} if rule in RETIRED else BY_ID[rule].options
    return {**own, _ENABLED.key: _ENABLED}


def _assignment(key: str, value: Any) -> tuple[str, str, Any]:
    rule, _, name = key.partition(".")
    _known(f"--set {key}", [rule], RETIRED if rule in RETIRED else BY_ID)
    _known(f"--set {key}", [name], _options(rule))
    option = _options(rule)[name]
    if option is _ENABLED and rule in BY_ID and BY_ID[rule].has_auto:
        if str(value).lower() == "auto":
            return rule, name, "auto"
        if str(value).lower() not in _BOOLEANS:
            raise ConfigError(f"--set {key}: must be true, false or auto")
    try:
        value = _as_type_of(option.default, value)
    except ValueError as error:
        raise ConfigError(f"--set {key}: {error}") from None
    if option.choices:
        _known(f"--set {key}", [value], option.choices)
    if problem := option.problem(value):
        raise ConfigError(f"--set {key}: {problem}")
    return rule, name, value


def _as_type_of(default: Any, value: Any) -> Any:
    if isinstance(default, bool):
        if str(value).lower() not in _BOOLEANS:
            raise ValueError("must be true or false")
        return _BOOLEANS[str(value).lower()]
    if isinstance(default, int):
        if not re.fullmatch("-?[0-9]{1,18}", str(value)):
            raise ValueError("must be a whole number")
        return int(value)
    if isinstance(default, tuple):
        items = [item for item in value.split(",") if item] if isinstance(value, str) else value
        if not isinstance(items, Collection) or not all(isinstance(item, str) for item in items):
            raise ValueError("must be a list of strings")
        return list(items)
    if not isinstance(value, str):
        raise ValueError("must be a string")
    return value


def _namespace_problem(namespace: str) -> str:
    if kinds.is_namespace_name(namespace):
        return ""
    return (
        f"{namespace!r} is not a valid namespace: use up to 63 lower-case letters, digits and "
        "inner dashes"
    )
