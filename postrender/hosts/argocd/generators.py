"""The templates of an ApplicationSet's generators, which Argo CD lays over the set's own."""

from typing import Any

from postrender.kube.resource import Field, Resource


def template_specs(target: Resource) -> list[Field]:
    """The specs of the generators' templates that could override an opt-in.

    Argo CD ignores the templates of nested generators.
    """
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


def merged(generator_part: Any, set_part: Any) -> Any:
    """A part of a generator's template, merged with the same part of the ApplicationSet's.

    As in Argo CD, the set's template fills in only what the generator's leaves empty. So a list of
    the generator's replaces the set's list whole.
    """
    if isinstance(generator_part, dict) and isinstance(set_part, dict):
        return {
            **set_part,
            **{key: merged(value, set_part.get(key)) for key, value in generator_part.items()},
        }
    return generator_part if generator_part or set_part is None else set_part


def overriding(
    generator_part: dict[str, Any], set_part: dict[str, Any], wanted: dict[str, Any]
) -> Any:
    """The generator's template with the fewest changes that make it merge into `wanted`."""
    result = {key: value for key, value in generator_part.items() if key in wanted}
    for key, value in wanted.items():
        if (
            merged(generator_part.get(key), set_part.get(key)) == value
            or generator_part.get(key) == value
        ):
            continue
        if isinstance(value, dict):
            value = overriding(generator_part.get(key) or {}, set_part.get(key) or {}, value)
        result[key] = value
    return result
