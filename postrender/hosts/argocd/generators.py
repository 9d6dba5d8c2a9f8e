"""The templates of an ApplicationSet's generators, which Argo CD lays over the set's own."""

from typing import Any

from postrender.kube.resource import Field, Resource


def template_specs(target: Resource) -> list[Field]:
    """Those that could override an opt-in. Argo CD ignores the templates of nested generators."""
    if target.kind != "ApplicationSet":
        return []
    specs = [
        generator / "template" / "spec"
        for entry in (target / "spec" / "generators").items()
        for kind, generator in entry.entries().items()
        if kind != "selector"
    ]
    relevant = ("source", "sources", "syncPolicy", "ignoreDifferences")
    return [spec for spec in specs if any((spec / key).value for key in relevant)]


def merged(own: Any, outer: Any) -> Any:
    """As Argo CD merges them: the outer template fills in only what the generator's leaves empty.

    So a list of the generator's replaces the outer list whole.
    """
    if isinstance(own, dict) and isinstance(outer, dict):
        return {**outer, **{key: merged(value, outer.get(key)) for key, value in own.items()}}
    return own if own or outer is None else outer


def overriding(own: dict[str, Any], outer: dict[str, Any], wanted: dict[str, Any]) -> Any:
    """The generator's template with the fewest changes that make it merge into `wanted`."""
    result = {key: value for key, value in own.items() if key in wanted}
    for key, value in wanted.items():
        if merged(own.get(key), outer.get(key)) == value or own.get(key) == value:
            continue
        if isinstance(value, dict):
            value = overriding(own.get(key) or {}, outer.get(key) or {}, value)
        result[key] = value
    return result
