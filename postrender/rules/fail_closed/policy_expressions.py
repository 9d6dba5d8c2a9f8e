"""Writes the CEL of the admission policy, from a profile's list of fields that the webhook adds.

Each field becomes a CEL variable that lists what the pod lacks. doctor computes the same lists in
`analysis/added_fields.py`. No expression holds a dollar sign, which Flux would substitute.
"""

from collections.abc import Iterable
from typing import Any

from postrender.analysis.added_fields import LACKS
from postrender.profiles.facts import AddedField, Pods

_APPLICATION = "variables.application"
# CEL for the values that count as empty.
_EMPTY = "[dyn(''), dyn([]), dyn({})]"


def for_pods(pods: Pods, product: str) -> dict[str, Any]:
    """The policy's `matchConditions`, `variables` and `validations`."""
    container_names = ", ".join(
        f"{_cel_string(role)}: {_cel_list(names)}" for role, names in pods.roles.items()
    )
    lacking = {
        f"lacks{number}": _missing_names(field) for number, field in enumerate(pods.added, start=1)
    }
    variables = {
        # Untyped, so that a field which an older CRD lacks gives no type warning.
        "application": "dyn(params)",
        "pod": "dyn(object)",
        "role": f"object.metadata.labels[{_cel_string(pods.role_label)}]",
        "main": "variables.pod.spec.containers.filter(c, "
        f"c.name in {{{container_names}}}[variables.role])",
        **lacking,
        "missing": " + ".join(f"variables.{name}" for name in lacking) or "[]",
    }
    label = f"object.metadata.labels[?{_cel_string(pods.application_label)}].orValue('')"
    denial = f"the {product or 'operator'} webhook did not complete this pod"
    prefix = _cel_string(denial + LACKS)
    return {
        "matchConditions": [
            {"name": "own-application", "expression": f"{label} == params.metadata.name"}
        ],
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": [
            {
                "expression": "size(variables.missing) == 0",
                "messageExpression": f"{prefix} + variables.missing.join(', ')",
                # For a list that is too long for a message.
                "message": denial,
            }
        ],
    }


def _missing_names(field: AddedField) -> str:
    """CEL for the list of what the application asks for in this field, and the pod lacks."""
    source = _optional_path(_APPLICATION, field.source)
    conditions = [f"variables.role in {_cel_list(field.roles)}"] if field.roles else []
    if field.target.startswith("container."):
        # The webhook skips these fields in a pod whose main container has another name.
        conditions.append("size(variables.main) > 0")
        target = _optional_path("variables.main[0]", field.target.removeprefix("container."))
    else:
        target = _optional_path("variables.pod", field.target)
    conditions += [_is_set(_optional_path(_APPLICATION, path)) for path in field.when]
    if field.unless:
        present = (f"{_optional_path(_APPLICATION, path)}.hasValue()" for path in field.unless)
        conditions.append(f"!({' && '.join(present)})")

    title = _cel_string(field.title)
    if field.compare == "items":
        names = _missing_items(field, source, target)
    elif field.compare == "keys":
        names = _missing_keys(field, source, target)
    else:
        conditions.append(_is_missing(field, source, target))
        return f"{' && '.join(conditions)} ? [{title}] : []"
    listed = f"{names}.map(name, {_cel_string(f'{field.title} ')} + name)"
    return f"{' && '.join(conditions)} ? {listed} : []" if conditions else listed


def _missing_items(field: AddedField, source: str, target: str) -> str:
    """CEL for the names of the items in the application's list `source` that `target` lacks."""
    same = " && ".join(
        f"{_optional_path('got', target_key)}.orValue('') == "
        f"{_optional_path('asked', source_key)}.orValue('')"
        for source_key, target_key in field.by.items()
    )
    tests = [f"!{target}.orValue([]).exists(got, {same})"]
    if field.skip_prefix:
        tests.append(f"!asked.name.startsWith({_cel_string(field.skip_prefix)})")
    if field.declared_in:
        declared = _optional_path(_APPLICATION, field.declared_in)
        tests.append(f"{declared}.orValue([]).exists(each, each.name == asked.name)")
    first, *others = (_optional_path("asked", key) for key in field.by)
    name = first + "".join(f".or({other})" for other in others)
    lacking = f"{source}.orValue([]).filter(asked, {' && '.join(tests)})"
    return f"{lacking}.map(asked, string({name}.orValue('')))"


def _missing_keys(field: AddedField, source: str, target: str) -> str:
    """CEL for the keys of the application's map `source` that the pod's `target` lacks."""
    tests = [f"!(key in {target}.orValue({{}}))"]
    if field.keys:
        # The operator's JSON leaves out a field that is empty.
        tests += [f"key in {_cel_list(field.keys)}", f"!({source}.value()[key] in {_EMPTY})"]
    return f"{source}.orValue({{}}).filter(key, {' && '.join(tests)})"


def _is_missing(field: AddedField, source: str, target: str) -> str:
    """CEL for whether the application sets `source`, and the pod's `target` does not show it."""
    if field.compare == "value":
        # Any other value counts as set, since a later webhook may have changed it again.
        unset = _cel_list(dict.fromkeys(("", field.default)))
        asked, got = (f"string({each}.orValue('')) in {unset}" for each in (source, target))
        return f"!({asked}) && {got}"
    if field.compare == "item":
        same = (
            f"{_optional_path('got', key)}.orValue('') == {_cel_string(value)}"
            for key, value in field.item.items()
        )
        has = f"{target}.orValue([]).exists(got, {' && '.join(same) or 'true'})"
    elif field.compare == "key":
        has = f"({source}.value() in {target}.orValue({{}}))"
    else:
        has = f"{target}.hasValue()"
    return f"{_is_set(source)} && !{has}"


def _is_set(optional: str) -> str:
    """CEL for whether an optional holds a positive number, or any value but false and empty."""
    test = f"type(v) == int ? v > 0 : v != false && !(v in {_EMPTY})"
    return f"{optional}.optMap(v, {test}).orValue(false)"


def _optional_path(root: str, path: str) -> str:
    """CEL that reads a dotted path under `root` as an optional. `{role}` is the pod's role."""
    steps = ("[?variables.role]" if key == "{role}" else f".?{key}" for key in path.split("."))
    return root + "".join(steps)


def _cel_string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _cel_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_cel_string, texts))}]"
