"""Gives each webhook configuration a name of its own namespace, so that installs cannot collide.

A configuration is renamed only on evidence that its controller will follow:

- the name reaches the controller by a flag, a variable or a ConfigMap key;
- or cert-manager finds the object by annotation;
- or the CA is in the render, and nothing in the release may write the object.

References are followed by the meaning of their field, RBAC `resourceNames` included. Objects that
merely share the name keep it. `postrender/original-name` records the old name, and the new one is
always derived from that.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from postrender.kube import certificates, kinds, references
from postrender.kube.operators import Operator
from postrender.kube.rbac import Access
from postrender.kube.references import Mention
from postrender.kube.release import Release
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource
from postrender.manifests.data import dotted
from postrender.outcomes import Fix, Hazard, Outcome, Problem
from postrender.rules import cluster_names, naming, ownership
from postrender.rules.base import Option, Rule
from postrender.settings import Settings

ID = "unique-names"
SHARED = Hazard(
    "shared-name", "warning", "A second install would take over this webhook configuration."
)
REFUSED = Hazard(
    "rename-refused",
    "warning",
    "A configuration keeps its shared name, since a rename is not safe.",
)
OLD_NAME = Hazard(
    "old-name-remains", "info", "The configuration under the old name may stay behind."
)
OLD_BLOCKS = Hazard(
    "old-name-blocks", "warning", "A fail-closed configuration stays behind under the old name."
)

_RESTART = "postrender/renamed"
_ONE_INSTALL = (
    "Install the chart once per cluster, or give each install its own name in the chart's values."
)


class _Name(NamedTuple):
    """Everything that goes by one name. One flag often serves both kinds, so they move together."""

    current: str
    configurations: list[Resource]
    operators: list[Operator]

    @property
    def field(self) -> Field:
        if self.operators:
            return self.operators[0].field("nameFlag")
        return self.configurations[0] / "metadata" / "name"

    @property
    def original(self) -> str:
        return self.field.resource.annotation(ORIGINAL_NAME).word() or self.current

    @property
    def kinds(self) -> tuple[str, ...]:
        own = [c.kind for c in self.configurations] + [k for op in self.operators for k in op.kinds]
        return tuple(dict.fromkeys(own))


def plan(release: Release, settings: Settings) -> Iterator[Outcome]:
    names = _names(release)
    wanted: dict[str, str] = {}
    for name in names.values():
        if any(release.profile_of(c).get("namespacedNames") for c in name.configurations):
            continue
        if not (namespace := _namespace(release, name)):
            yield REFUSED.at(
                name.field,
                "Not renamed: the input does not tell its namespace.",
                "Pass --namespace.",
            )
            continue
        new = naming.from_pattern(settings.option(ID, "pattern"), name.original, namespace)
        if new != name.current:
            wanted[name.current] = new
    found = references.mentions(release, wanted) if wanted else {}
    for current, new in wanted.items():
        name, mentions = names[current], found.get(current, [])
        objection = _objection(release, settings, name, mentions)
        if new in names:
            objection = (
                "another configuration already has the new name",
                "Set unique-names.pattern.",
            )
        if objection:
            message = f"Not renamed, so a second install would take it over: {objection[0]}."
            yield REFUSED.at(name.field, message, objection[1])
        else:
            reason = "another install would take over the webhook configuration's name"
            edits = _rename(release, name, new, mentions)
            yield Fix(SHARED, name.field, reason, edits, [_leftover(name)])
    if names:
        yield from cluster_names.plan(
            release, settings.option(ID, "scope"), settings.option(ID, "pattern")
        )


def _names(release: Release) -> dict[str, _Name]:
    names: dict[str, _Name] = {}
    for configuration in release.configurations:
        if name := configuration.name:
            names.setdefault(name, _Name(name, [], [])).configurations.append(configuration)
    for operator in release.operators:
        names.setdefault(operator.name, _Name(operator.name, [], [])).operators.append(operator)
    return names


def _namespace(release: Release, name: _Name) -> str:
    services = [w.service for c in name.configurations for w in release.webhooks_of[c] if w.service]
    named = {service.namespace for service in (*services, *(op.service for op in name.operators))}
    return release.namespace or (named.pop() if len(named) == 1 else "")


def _frozen(release: Release) -> set[Resource]:
    units = release.analysis(certificates.units)
    return {member for unit in units if unit.can_freeze(release) for member in unit.members}


def _objection(
    release: Release, settings: Settings, name: _Name, mentions: list[Mention]
) -> tuple[str, str] | None:
    """Why the rename is not safe, with the remedy."""
    if "$(" in name.current or not name.current:
        return "its name comes from a variable that the render does not show", _ONE_INSTALL
    if len({op.service for op in name.operators}) > 1:
        return "operators behind different Services register this one name", _ONE_INSTALL
    if any(release.profile_of(c).get("fixedNames") for c in name.configurations):
        return "its controller has the name built in", "Install the chart once per cluster."
    if not settings.option(ID, "force") and not release.analysis(_frozen).isdisjoint(
        name.configurations
    ):
        return (
            "its certificates are made at render time and ignored as a unit, so a new "
            "configuration would get a fresh CA while the Secret kept the old one",
            "For a first install, set unique-names.force=true and keep it set.",
        )
    for mention in mentions:
        resource = mention.field.resource
        if mention.meaning == "doubt":
            return (
                f"{resource.title} has the name at {dotted(mention.field.path)}, which might be "
                "a reference",
                "If a flag or variable there is one, list it under nameKeys in a profile.",
            )
        if resource.kind in ("Job", "Pod") and not release.host.reruns(resource):
            return (
                f"{resource.title} carries the name and does not run again on upgrade",
                _ONE_INSTALL,
            )
    told = [mention for mention in mentions if mention.meaning == "setting"]
    for configuration in name.configurations:
        if configuration.kind in (kind for op in name.operators for kind in op.kinds):
            continue
        own = [mention for mention in told if configuration.kind in mention.kinds]
        granted = any(m.meaning == "grant" and configuration.kind in m.kinds for m in mentions)
        if objection := _lacks_evidence(release, configuration, own, granted):
            return objection
    return None


def _lacks_evidence(
    release: Release, configuration: Resource, told: list[Mention], granted: bool
) -> tuple[str, str] | None:
    if granted and not told:
        return (
            "RBAC names it but no flag does, so its controller may have the name built in",
            _ONE_INSTALL,
        )
    if certificates.is_injected(configuration) or any(mention.vouched for mention in told):
        return None
    writable = release.analysis(Access).anyone_may_write(configuration.kind, configuration.name)
    if told and (writable or release.host.shows_hooks):
        return None
    if writable:
        return "a controller may write it, and nothing tells that controller the name", _ONE_INSTALL
    webhooks = release.webhooks_of[configuration]
    if webhooks and all(certificates.is_real(w.client / "caBundle") for w in webhooks):
        return None
    if not release.host.shows_hooks:
        return (
            "nothing visible supplies its caBundle, and a hidden hook may look for the old name",
            "Run `postrender helm ...`, which sees the hooks.",
        )
    return (
        "whatever supplies its caBundle is outside the release and may look for the old name",
        _ONE_INSTALL,
    )


def _rename(release: Release, name: _Name, new: str, mentions: list[Mention]) -> list[Edit]:
    edits = []
    for configuration in name.configurations:
        edits += (configuration / "metadata" / "name").update(new)
        edits += configuration.annotation(ORIGINAL_NAME).update(name.original)
    for operator in name.operators:
        edits += [
            edit._replace(action="update") if edit.action == "set" else edit
            for edit in operator.set("nameFlag", new)
        ]
        edits += operator.resource.annotation(ORIGINAL_NAME).update(name.original)
        if operator.fails_closed:
            edits += ownership.missing_configurations(release, operator, new)
    flags = {(op.resource, op.field("nameFlag").path) for op in name.operators}
    for mention in mentions:
        field = mention.field
        if mention.meaning == "grant":
            edits += _regrant(field, new)
        elif (field.resource, field.path) not in flags:
            edits += references.rewritten(mention, new)
            edits += _restart_readers(release, field.resource, new)
    return edits


def _regrant(entry: Field, new: str) -> list[Edit]:
    rule = (entry.resource / "rules").items()[int(entry.path[1])]
    if {kinds.plural(kind) for kind in kinds.CONFIGURATIONS}.issuperset(
        (rule / "resources").words()
    ):
        return entry.update(new)
    # The rule also covers other objects, which keep the old name.
    return [] if new in (rule / "resourceNames").words() else (rule / "resourceNames").append(new)


def _readers(release: Release) -> dict[tuple[str, str], list[Field]]:
    templates = defaultdict(list)
    for resource, workload in release.workloads.items():
        for name in workload.config_maps if resource.kind not in ("Job", "Pod") else ():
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


def _leftover(name: _Name) -> Problem:
    if any(operator.fails_closed for operator in name.operators) and not name.configurations:
        problem = OLD_BLOCKS.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind, "
            "because a fail-closed operator never deregisters, and it can block pods.",
            "Once the new pods run: kubectl delete --ignore-not-found",
        )
    else:
        problem = OLD_NAME.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind when it is "
            "applied without pruning, or when a self-registering operator did not exit cleanly.",
            "Once the new one works, and unless another install uses the old: kubectl delete "
            "--ignore-not-found",
        )
    return problem.step(*ownership.kubectl_names(name.kinds, name.current))


RULE = Rule(
    ID,
    __doc__,
    plan,
    (SHARED, REFUSED, OLD_NAME, OLD_BLOCKS, cluster_names.STILL_SHARED),
    (
        Option(
            "pattern",
            "{name}-{namespace}",
            "The new name. One over 253 characters is shortened with a hash.",
        ),
        Option(
            "scope",
            "webhooks",
            "With `cluster`, ClusterRoles and their bindings are renamed too.",
            ("webhooks", "cluster"),
        ),
        Option(
            "force",
            False,
            "Rename a configuration whose render-time certificates are ignored as a unit.",
        ),
    ),
)
