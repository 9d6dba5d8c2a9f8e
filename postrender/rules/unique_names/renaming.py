"""The edits of one rename: the configurations, and everything that refers to them."""

from collections import defaultdict

from postrender.analysis import ownership, references
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource
from postrender.rules.unique_names.rename_evidence import Name

_RESTART = "postrender/renamed"


def edits_for(release: Release, name: Name, new: str, mentions: list[Mention]) -> list[Edit]:
    edits = []
    for configuration in name.configurations:
        edits += (configuration / "metadata" / "name").update(new)
        edits += configuration.annotation(ORIGINAL_NAME).update(name.original)
    for operator in name.operators:
        edits += [
            edit._replace(action="update") if edit.action == "set" else edit
            for edit in operator.name_flag.set(new)
        ]
        edits += operator.resource.annotation(ORIGINAL_NAME).update(name.original)
        edits += ownership.missing_configurations(release, operator, new)
    flags = {(op.resource, op.name_flag.field.path) for op in name.operators}
    for mention in mentions:
        field = mention.field
        if mention.meaning == "grant":
            edits += _regrant(field, new)
        elif mention.meaning == "setting" and (field.resource, field.path) not in flags:
            edits += references.rewritten(mention, new)
            edits += _restart_readers(release, field.resource, new)
    return edits


def _regrant(entry: Field, new: str) -> list[Edit]:
    grant = (entry.resource / "rules").items()[int(entry.path[1])]
    if {kinds.plural(kind) for kind in kinds.CONFIGURATIONS}.issuperset(
        grant.as_str_list("resources")
    ):
        return entry.update(new)
    # The rule also covers other objects, which keep the old name.
    return (
        [] if new in grant.as_str_list("resourceNames") else (grant / "resourceNames").append(new)
    )


def _readers(release: Release) -> dict[tuple[str, str], list[Field]]:
    templates = defaultdict(list)
    for resource, workload in release.workloads.items():
        if resource.kind in ("Job", "Pod"):
            continue
        for name in workload.config_maps:
            templates[release.namespace_of(resource), name].append(workload.template)
    return templates


def _restart_readers(release: Release, resource: Resource, new: str) -> list[Edit]:
    """A running pod does not notice a changed ConfigMap, and would keep to the old name."""
    if resource.kind != "ConfigMap":
        return []
    key = f"{_RESTART}-{naming.digest(new)}"
    templates = release.analysis(_readers).get((release.namespace_of(resource), resource.name), [])
    return [
        edit for pod in templates for edit in (pod / "metadata" / "annotations" / key).update(new)
    ]
