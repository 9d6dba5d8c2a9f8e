"""The edits of one rename: the webhook configurations, and everything that refers to them."""

from collections import defaultdict

from postrender.analysis import ownership, references
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource
from postrender.rules.unique_names.rename_evidence import NameGroup

# The start of the key of a pod annotation, which ends in a hash of the new name.
_RESTART_ANNOTATION = "postrender/renamed"


def edits_for(
    release: Release, group: NameGroup, new_name: str, mentions: list[Mention]
) -> list[Edit]:
    """The edits that rename the group's webhook configurations, and every reference to them.

    They also record the chart's name, add the empty webhook configurations that an operator fills,
    and restart the pods that read the name from a ConfigMap.
    """
    edits = []
    for configuration in group.configurations:
        edits += (configuration / "metadata" / "name").update(new_name)
        edits += configuration.annotation(ORIGINAL_NAME).update(group.original)
    for operator in group.operators:
        edits += [
            edit._replace(action="update") if edit.action == "set" else edit
            for edit in operator.name_flag.set(new_name)
        ]
        edits += operator.resource.annotation(ORIGINAL_NAME).update(group.original)
        edits += ownership.missing_configurations(release, operator, new_name)
    name_flags = {
        (operator.resource, operator.name_flag.field.path) for operator in group.operators
    }
    for mention in mentions:
        field = mention.field
        if mention.meaning == "grant":
            edits += _grant_new_name(field, new_name)
        elif mention.meaning == "setting" and (field.resource, field.path) not in name_flags:
            edits += references.rewritten(mention, new_name)
            edits += _restart_readers(release, field.resource, new_name)
    return edits


def _grant_new_name(entry: Field, new_name: str) -> list[Edit]:
    """Makes an RBAC rule cover the new name. `entry` is the old name in its `resourceNames`."""
    _, rule_index, *_ = entry.path
    rule = (entry.resource / "rules").items()[int(rule_index)]
    configurations = {kinds.plural(kind) for kind in kinds.CONFIGURATIONS}
    if configurations.issuperset(rule.as_str_list("resources")):
        return entry.update(new_name)
    # The rule also covers other objects, which keep the old name.
    if new_name in rule.as_str_list("resourceNames"):
        return []
    return (rule / "resourceNames").append(new_name)


def _pod_templates_by_config_map(release: Release) -> dict[tuple[str, str], list[Field]]:
    """By a ConfigMap's namespace and name, the long-running pod templates that read it."""
    templates = defaultdict(list)
    for resource, workload in release.workloads.items():
        if resource.kind in ("Job", "Pod"):
            continue
        for name in workload.config_maps:
            templates[release.namespace_of(resource), name].append(workload.template)
    return templates


def _restart_readers(release: Release, resource: Resource, new_name: str) -> list[Edit]:
    """If the edited object is a ConfigMap, annotates the pods that read it so that they restart.

    A running pod does not notice a changed ConfigMap, and would keep to the old name.
    """
    if resource.kind != "ConfigMap":
        return []
    key = f"{_RESTART_ANNOTATION}-{naming.digest(new_name)}"
    templates = release.analysis(_pod_templates_by_config_map).get(
        (release.namespace_of(resource), resource.name), []
    )
    return [
        edit
        for pod in templates
        for edit in (pod / "metadata" / "annotations" / key).update(new_name)
    ]
