"""Tells the patches of an earlier export from the user's, and reads what they did."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from postrender.analysis.operators import ADMISSION_POLICY
from postrender.hosts.export import patches
from postrender.hosts.export.fragment import DRIFT_NOTE, MARK
from postrender.hosts.export.targets import literal
from postrender.hosts.export.users_patches import content_of
from postrender.kube import argo
from postrender.kube.resource import ORIGINAL_NAME, Field, Resource
from postrender.manifests import data, text

_UNMARKED = r"- \{op: test, path: /metadata/name, .*\}(\n- \{op: \w+, path: .*\})+\n?"


class Written(NamedTuple):
    """One of postrender's JSON patches. `values` are what it writes, by pointer."""

    kind: str
    name: str
    values: dict[str, Any]
    ignored: list[Any]

    @property
    def new_name(self) -> str:
        """Empty unless unique-names gave one. A Job's only tells one template from the next."""
        is_given = self.kind != "Job" and _annotation(ORIGINAL_NAME) in self.values
        return str(self.values.get("/metadata/name", "")) if is_given else ""


def own_patches(listed: list[Field], render: list[Resource]) -> list[Field]:
    marked = [each for each in listed if each.as_str("patch").startswith(f"{MARK}\n")]
    return marked or list(_unmarked(listed, render))


def _unmarked(listed: list[Field], render: list[Resource]) -> Iterator[Field]:
    """Version 0.1.0 wrote no mark. Its layout, and the patch that follows, are evidence enough."""
    for patch, following in zip(listed, [*listed[1:], None], strict=False):
        if not re.fullmatch(_UNMARKED, patch.as_str("patch")):
            continue
        kind, name = patch.as_str("target", "kind"), data.get(content_of(patch), (0, 0, "value"))
        if following and _only_names(content_of(following), kind, name):
            yield from (patch, following)
        elif any(patches.merge_would_change(r.data) for r in render if r.title == f"{kind}/{name}"):
            yield patch


def _only_names(documents: list[Any], kind: str, name: Any) -> bool:
    return any(
        (data.get(each, ("kind",)), data.get(each, ("metadata", "name"))) == (kind, name)
        and {"apiVersion", "kind", "metadata", "$patch"}.issuperset(each)
        and {"name", "namespace"}.issuperset(each["metadata"])
        for each in documents
    )


def read(own: Iterable[Field]) -> Iterator[Written]:
    for patch in (each for each in own if each / "target"):
        operations = [each.mapping() for each in _operations(patch)]
        values = {o.get("path", ""): o.get("value") for o in operations if o.get("op") != "test"}
        name = str(data.get(operations, (0, "value")))
        noted = re.findall(f"(?m)^{DRIFT_NOTE}(.*)", patch.as_str("patch"))
        ignored = list(map(text.load, noted))
        # Version 0.1.0 left the list in Argo CD's annotation.
        if rules := values.get(_annotation(argo.IGNORE_DIFFERENCES)):
            target = (patch / "target").mapping()
            target = {**target, "name": literal(str(values.get("/metadata/name", name)))}
            ignored = [{"target": target, "paths": data.get(text.load(rules), ("jsonPointers",))}]
        yield Written(patch.as_str("target", "kind"), name, values, ignored)


def _operations(patch: Field) -> list[Field]:
    return Field(patch.resource, (*patch.path, "patch"), data.get(content_of(patch), (0,))).items()


def _annotation(key: str) -> str:
    return data.pointer(("metadata", "annotations", key))


def closed(written: Iterable[Written], flags: Iterable[str]) -> Counter[str]:
    """How many webhooks the patches close in each object, by a policy or by one of these flags."""
    switched_on = [f"-{flag}=true" for flag in flags]
    return Counter(
        f"{patch.kind}/{patch.name}"
        for patch in written
        for pointer, value in patch.values.items()
        if (pointer.endswith("/failurePolicy") and value == "Fail")
        or any(flag in str(value) for flag in switched_on)
        or pointer == _annotation(ADMISSION_POLICY)
        or (isinstance(value, dict) and ADMISSION_POLICY in value)
    )
