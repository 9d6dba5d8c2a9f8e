"""The JSON Schema of the configuration file, made from the rules' and profiles' declarations."""

import json
from typing import Any

from postrender.engine.catalogue import SKIPPABLE
from postrender.kube.host import BY_HOOKS
from postrender.profiles.facts import Profile
from postrender.rules import RETIRED, RULES
from postrender.rules.base import Rule
from postrender.schemas.declared import closed_object, needs_one_of, schema

Schema = dict[str, Any]

_SCALAR = ["string", "number", "boolean"]
_FLAG_NAME = {
    "pattern": r"^-{0,2}[A-Za-z][\w.-]*$",
    "$comment": "must be a flag's name, without a value",
}
_LABEL_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = {
    "pattern": rf"^([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_LABEL_NAME}$",
    "$comment": "has a key that is no valid label name, such as team or example.com/team",
}
_LABEL_VALUE = {
    "pattern": f"^({_LABEL_NAME})?$",
    "$comment": "must be a label value: up to 63 letters, digits and inner -, _ or .",
}
_POINTER = {
    "type": "string",
    "pattern": "^(/([^~]|~[01])*)?$",
    "$comment": "must be a JSON pointer, such as /spec/replicas",
}


def published() -> str:
    """The text of `schemas/config.json`."""
    return json.dumps(configuration(), indent=2) + "\n"


def configuration() -> Schema:
    """The schema of the whole file. A `$comment` is the error message for its subschema."""
    rule_ids = _optional_list({"enum": list(SKIPPABLE)})
    rules = {rule.id: _rule(rule) for rule in RULES} | dict.fromkeys(RETIRED, _retired_rule())
    keys = {
        "apiVersion": {"const": "postrender/v1"},
        "kind": {"const": "Postrender"},
        "metadata": _described("For kustomize.", type=["object", "null"]),
        "argsOneLiner": _described(
            "For kustomize's legacy transformer: more flags.", type="string"
        ),
        "namespace": _described("The release's namespace.", type=["string", "null"]),
        "hooks": _described("What becomes of hook annotations.", enum=list(BY_HOOKS)),
        "strict": _described("On a warning, exit 1 and write no output.", type="boolean"),
        "only": _described("Run only these rules.", **rule_ids),
        "skip": _described("Do not run these rules.", **rule_ids),
        "silence": _described(
            "Ids of findings that are not reported.", **_optional_list({"type": "string"})
        ),
        "rules": closed_object(rules) | {"type": ["object", "null"]},
        "profiles": _optional_list({"$ref": "#/$defs/profile"}),
        "patches": _optional_list({"$ref": "#/$defs/patch"}),
    }
    by_release = ("strict", "only", "skip", "silence", "rules", "patches")
    keys["releases"] = _described(
        "What differs for one release, by NAME or NAMESPACE/NAME.",
        type=["object", "null"],
        additionalProperties=closed_object({k: {"$ref": f"#/properties/{k}"} for k in by_release}),
    )
    profile = schema(Profile) | needs_one_of(
        "containers", "webhooks", saying="needs containers or webhooks to match on"
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "postrender configuration",
        **closed_object(keys),
        "$defs": {"profile": profile, "patch": _patch()},
    }


def _described(description: str, **keywords: Any) -> Schema:
    return {"description": description, **keywords}


def _optional_list(items: Schema) -> Schema:
    return {"type": ["array", "null"], "items": items}


def _rule(rule: Rule) -> Schema:
    """The schema of one rule's entry under `rules`: a boolean, or its options."""
    values: Schema = {"type": "boolean"}
    if rule.has_auto:
        values = {"enum": [True, False, "auto"]}
    options = {"enabled": {**values, "default": rule.on_by_default}}
    for key, option in rule.options.items():
        options[key] = _described(option.help, **schema(option.type), default=option.default)
    section = closed_object(options) | {"type": ["object", "boolean", "null"]}
    return _described(rule.summary, **section)


def _retired_rule() -> Schema:
    """The schema of the entry for a rule that no longer exists."""
    section = closed_object({"enabled": {"type": "boolean"}}) | {
        "type": ["object", "boolean", "null"]
    }
    return _described("This rule no longer exists, and its settings have no effect.", **section)


def _patch() -> Schema:
    """The schema of one item of `patches`."""
    scalars = {"type": "object", "additionalProperties": {"type": _SCALAR}}
    target = closed_object(
        {
            "kind": {"type": "string"},
            "name": _described("A glob.", type="string"),
            "labels": scalars,
        }
    ) | {"minProperties": 1, "$comment": "needs kind, name or labels"}
    keys = {
        "target": _described("The resources to patch.", **target),
        "optional": _described("Matching nothing is no error.", type="boolean"),
        "container": _described(
            "A glob on the name of the container whose flags are edited.", type="string"
        ),
        "setFlags": _described(
            "Flags and their values. null gives a flag with no value.",
            type="object",
            propertyNames=_FLAG_NAME,
            additionalProperties={"type": [*_SCALAR, "null"]},
        ),
        "removeFlags": {"type": "array", "items": {"type": "string", **_FLAG_NAME}},
        "setAnnotations": scalars,
        "setLabels": _described(
            "Labels for the object itself. Selectors and pod templates stay as they are.",
            type="object",
            propertyNames=_LABEL_KEY,
            additionalProperties={"type": _SCALAR, **_LABEL_VALUE},
        ),
        "jsonPatch": {"type": "array", "items": _operation()},
        "delete": _described("Leave the object out of the output.", const=True),
    }
    edits = ("setFlags", "removeFlags", "setAnnotations", "setLabels", "jsonPatch")
    without_edits = {
        "not": {"anyOf": [{"required": [key]} for key in edits]},
        "$comment": "cannot both delete an object and edit it",
    }
    return {
        **closed_object(keys),
        "required": ["target"],
        "dependentSchemas": {"delete": without_edits},
        "dependentRequired": {"setFlags": ["container"], "removeFlags": ["container"]},
        **needs_one_of(*edits, "delete", saying=f"needs {', '.join(edits)} or delete"),
    }


def _operation() -> Schema:
    """The schema of one JSON Patch operation."""
    verbs = {"enum": ["add", "remove", "replace", "move", "copy", "test"]}
    needs = {"value": ["add", "replace", "test"], "from": ["move", "copy"]}
    return {
        **closed_object({"op": verbs, "path": _POINTER, "from": _POINTER, "value": True}),
        "required": ["op", "path"],
        "allOf": [
            {"if": {"properties": {"op": {"enum": ops}}}, "then": {"required": [key]}}
            for key, ops in needs.items()
        ],
    }
