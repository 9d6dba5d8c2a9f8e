"""Merges the layers of options: defaults, then the file, then environment variables and flags."""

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

# By rule, the value of its option `enabled`. None is an opt-in rule that no setting mentions.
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
    """The options from flags, environment variables or an API caller.

    `assignments` pairs RULE.OPTION with a value. `release` is empty if the host learns the name
    later or the name does not matter, and None if the host cannot tell it.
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
    """The Settings for a run, from the overrides, the configuration file and the defaults.

    `host` and `namespace` are what the host reports. The user's `hooks` and `namespace` win.

    Raises ConfigError if the file has `releases` and the host cannot tell the release's name.
    """
    config = config or from_mapping({})
    releases = config.data.get("releases") or {}
    if releases and overrides.release is None:
        raise config.error(
            ("releases",),
            "this host does not tell the release's name; use `postrender helm`, or pass --release",
        )
    by_release = {
        key: _merge_sections(overrides, config, [("releases", key)], host, namespace)
        for key in releases
    }
    common = _merge_sections(overrides, config, [], host, namespace)._replace(by_release=by_release)
    return common.for_release(overrides.release, common.namespace) if overrides.release else common


def _merge_sections(
    overrides: Overrides, config: Config, sections: list[KeyPath], host: Host, namespace: str
) -> Settings:
    """The Settings from the file's top level, then its `sections`, then the overrides.

    `sections` are the key paths of entries under `releases`. A later layer replaces a value, except
    that the lists `silence` and `patches` are added to.
    """
    from_file = dict(config.data)
    if from_file.get("namespace") and (problem := _namespace_problem(from_file["namespace"])):
        raise config.error(("namespace",), problem)
    options: dict[str, dict[str, Any]] = {rule.id: {} for rule in RULES}
    switches: Switches = {
        name: None if name in BY_ID and not BY_ID[name].on_by_default else True
        for name in SKIPPABLE
    }
    _apply_section(config, (), options, switches)
    for path in sections:
        section = _apply_section(config, path, options, switches)
        from_file["strict"] = section.get("strict", from_file.get("strict"))
        for key in ("silence", "patches"):
            from_file[key] = [*(from_file.get(key) or ()), *(section.get(key) or ())]
    for key, value in overrides.assignments:
        rule, name, value = _parse_assignment(key, value)
        if name == _ENABLED.key:
            switches[rule] = value
        else:
            options[rule][name] = value
    _apply_only_and_skip(
        switches,
        _require_known("--only", overrides.only, SKIPPABLE),
        _require_known("--skip", overrides.skip, SKIPPABLE),
    )
    namespace = overrides.namespace or from_file.get("namespace") or namespace
    if namespace and (problem := _namespace_problem(namespace)):
        raise ConfigError(problem)
    if hooks := overrides.hooks or from_file.get("hooks"):
        _require_known("--hooks", [hooks], BY_HOOKS)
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
        strict=bool(from_file.get("strict")) if overrides.strict is None else overrides.strict,
        enabled=frozenset(name for name, switch in switches.items() if switch),
        automatic=frozenset(name for name, switch in switches.items() if switch == "auto"),
        turned_off=frozenset(name for name, switch in switches.items() if switch is False),
        silenced=frozenset(
            [
                *(from_file.get("silence") or ()),
                *_require_known("--silence", overrides.silence, SILENCEABLE),
            ]
        ),
        profiles=from_file.get("profiles") or (),
        patches=from_file.get("patches") or (),
        options=options,
    )


def _apply_section(
    config: Config, at: KeyPath, options: dict[str, dict[str, Any]], switches: Switches
) -> dict[str, Any]:
    """Writes one section of the file into `options` and `switches`, and returns that section."""
    section: dict[str, Any] = data.get(config.data, at) or {}
    for rule, entry in (section.get("rules") or {}).items():
        for name, value in ({"enabled": entry} if isinstance(entry, bool) else entry or {}).items():
            if problem := _declared_options(rule)[name].problem(value):
                raise config.error((*at, "rules", rule, name), problem)
            if name == _ENABLED.key:
                switches[rule] = value
            else:
                options[rule][name] = value
    _apply_only_and_skip(switches, section.get("only") or (), section.get("skip") or ())
    for index, name in enumerate(section.get("silence") or ()):
        if name not in SILENCEABLE:
            raise config.error(
                (*at, "silence", index), f"unknown id '{name}'; {suggestion(name, SILENCEABLE)}"
            )
    return section


def _apply_only_and_skip(switches: Switches, only: Sequence[str], skip: Sequence[str]) -> None:
    """Turns rules off and on in `switches`, as the lists `only` and `skip` say.

    A rule in `only` is turned on even if it is opt-in, and all others are turned off. `skip` wins
    over `only`.
    """
    for name in switches:
        if name in skip or (only and name not in only):
            switches[name] = False
        elif only and not switches[name]:
            switches[name] = True


def _require_known(flag: str, names: Sequence[str], valid: Collection[str]) -> Sequence[str]:
    """Returns `names`, or raises a ConfigError about `flag` if one of them is not valid."""
    for name in names:
        if name not in valid:
            raise ConfigError(f"{flag}: unknown name '{name}'; {suggestion(name, valid)}")
    return names


def _declared_options(rule: str) -> dict[str, Declared]:
    """A rule's options by key, including `enabled`."""
    declared = {} if rule in RETIRED else BY_ID[rule].options
    return {**declared, _ENABLED.key: _ENABLED}


def _parse_assignment(key: str, value: Any) -> tuple[str, str, Any]:
    """Validates one `--option RULE.OPTION=VALUE`, and returns the rule, option and typed value."""
    rule, _, name = key.partition(".")
    _require_known(f"--option {key}", [rule], RETIRED if rule in RETIRED else BY_ID)
    _require_known(f"--option {key}", [name], _declared_options(rule))
    option = _declared_options(rule)[name]
    if option is _ENABLED and rule in BY_ID and BY_ID[rule].has_auto:
        if str(value).lower() == "auto":
            return rule, name, "auto"
        if str(value).lower() not in _BOOLEANS:
            raise ConfigError(f"--option {key}: must be true, false or auto")
    try:
        value = _as_type_of(option.default, value)
    except ValueError as error:
        raise ConfigError(f"--option {key}: {error}") from None
    if option.choices:
        _require_known(f"--option {key}", [value], option.choices)
    if problem := option.problem(value):
        raise ConfigError(f"--option {key}: {problem}")
    return rule, name, value


def _as_type_of(default: Any, value: Any) -> Any:
    """Converts a value to the type of the option's default, or raises ValueError."""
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
    """What is wrong with a namespace's name, or "" if it is valid."""
    if kinds.is_namespace_name(namespace):
        return ""
    return (
        f"{namespace!r} is not a valid namespace: use up to 63 lower-case letters, digits and "
        "inner dashes"
    )
