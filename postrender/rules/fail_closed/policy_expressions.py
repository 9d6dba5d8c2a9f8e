"""Writes a profile's list of added fields as the CEL of a ValidatingAdmissionPolicy.

Each field becomes a variable that lists what the pod lacks. doctor computes the same lists in
`analysis/added_fields.py`. No expression holds a dollar sign, which Flux would substitute.
"""

from collections.abc import Iterable
from typing import Any

from postrender.analysis.added_fields import LACKS
from postrender.profiles.facts import AddedField, Pods

_APPLICATION = "variables.application"
_EMPTY = "[dyn(''), dyn([]), dyn({})]"


def for_pods(pods: Pods, product: str) -> dict[str, Any]:
    """The policy's `matchConditions`, `variables` and `validations`."""
    container_names = ", ".join(f"{_text(r)}: {_list(names)}" for r, names in pods.roles.items())
    lacking = {f"lacks{n}": _lacking(field) for n, field in enumerate(pods.added, start=1)}
    variables = {
        # Untyped, so that a field which an older CRD lacks gives no type warning.
        "application": "dyn(params)",
        "pod": "dyn(object)",
        "role": f"object.metadata.labels[{_text(pods.role_label)}]",
        "main": "variables.pod.spec.containers.filter(c, "
        f"c.name in {{{container_names}}}[variables.role])",
        **lacking,
        "missing": " + ".join(f"variables.{name}" for name in lacking) or "[]",
    }
    label = f"object.metadata.labels[?{_text(pods.application_label)}].orValue('')"
    denial = f"the {product or 'operator'} webhook did not complete this pod"
    return {
        "matchConditions": [
            {"name": "own-application", "expression": f"{label} == params.metadata.name"}
        ],
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": [
            {
                "expression": "size(variables.missing) == 0",
                "messageExpression": f"{_text(denial + LACKS)} + variables.missing.join(', ')",
                # For a list that is too long for a message.
                "message": denial,
            }
        ],
    }


def _lacking(field: AddedField) -> str:
    source = _optional(_APPLICATION, field.source)
    conditions = [f"variables.role in {_list(field.roles)}"] if field.roles else []
    if field.target.startswith("container."):
        # The webhook skips these fields in a pod whose main container has another name.
        conditions.append("size(variables.main) > 0")
        target = _optional("variables.main[0]", field.target.removeprefix("container."))
    else:
        target = _optional("variables.pod", field.target)
    conditions += [_is_set(_optional(_APPLICATION, path)) for path in field.when]
    if field.unless:
        present = (f"{_optional(_APPLICATION, path)}.hasValue()" for path in field.unless)
        conditions.append(f"!({' && '.join(present)})")

    title = _text(field.title)
    if field.compare == "items":
        names = _lacking_items(field, source, target)
    elif field.compare == "keys":
        names = _lacking_keys(field, source, target)
    else:
        conditions.append(_lacks(field, source, target))
        return f"{' && '.join(conditions)} ? [{title}] : []"
    listed = f"{names}.map(name, {_text(f'{field.title} ')} + name)"
    return f"{' && '.join(conditions)} ? {listed} : []" if conditions else listed


def _lacking_items(field: AddedField, source: str, target: str) -> str:
    same = " && ".join(
        f"{_optional('got', theirs)}.orValue('') == {_optional('asked', own)}.orValue('')"
        for own, theirs in field.by.items()
    )
    tests = [f"!{target}.orValue([]).exists(got, {same})"]
    if field.skip_prefix:
        tests.append(f"!asked.name.startsWith({_text(field.skip_prefix)})")
    if field.declared_in:
        declared = _optional(_APPLICATION, field.declared_in)
        tests.append(f"{declared}.orValue([]).exists(each, each.name == asked.name)")
    first, *others = (_optional("asked", key) for key in field.by)
    name = first + "".join(f".or({other})" for other in others)
    lacking = f"{source}.orValue([]).filter(asked, {' && '.join(tests)})"
    return f"{lacking}.map(asked, string({name}.orValue('')))"


def _lacking_keys(field: AddedField, source: str, target: str) -> str:
    tests = [f"!(key in {target}.orValue({{}}))"]
    if field.keys:
        # The operator's JSON leaves out a field that is empty.
        tests += [f"key in {_list(field.keys)}", f"!({source}.value()[key] in {_EMPTY})"]
    return f"{source}.orValue({{}}).filter(key, {' && '.join(tests)})"


def _lacks(field: AddedField, source: str, target: str) -> str:
    if field.compare == "value":
        # Any other value counts as set, since a later webhook may have changed it again.
        unset = _list(dict.fromkeys(("", field.default)))
        asked, got = (f"string({each}.orValue('')) in {unset}" for each in (source, target))
        return f"!({asked}) && {got}"
    if field.compare == "item":
        same = (f"{_optional('got', k)}.orValue('') == {_text(v)}" for k, v in field.item.items())
        has = f"{target}.orValue([]).exists(got, {' && '.join(same) or 'true'})"
    elif field.compare == "key":
        has = f"({source}.value() in {target}.orValue({{}}))"
    else:
        has = f"{target}.hasValue()"
    return f"{_is_set(source)} && !{has}"


def _is_set(optional: str) -> str:
    test = f"type(v) == int ? v > 0 : v != false && !(v in {_EMPTY})"
    return f"{optional}.optMap(v, {test}).orValue(false)"


def _optional(root: str, path: str) -> str:
    steps = ("[?variables.role]" if key == "{role}" else f".?{key}" for key in path.split("."))
    return root + "".join(steps)


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_text, texts))}]"
