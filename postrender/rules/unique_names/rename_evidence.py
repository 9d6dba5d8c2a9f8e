"""The part of unique-names that decides whether a controller would follow a rename."""

from typing import NamedTuple

from postrender.analysis import certificates
from postrender.analysis.operators import Operator
from postrender.analysis.rbac import Access
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube.resource import ORIGINAL_NAME, Field, Resource
from postrender.manifests.data import dotted

_ONE_INSTALL = (
    "Install the chart once per cluster, or give each install its own name in the chart's values."
)


class Name(NamedTuple):
    """Everything that goes by one name. One flag often serves both kinds, so they move together."""

    current: str
    configurations: list[Resource]
    operators: list[Operator]

    @property
    def field(self) -> Field:
        if self.operators:
            return self.operators[0].name_flag.field
        return self.configurations[0] / "metadata" / "name"

    @property
    def original(self) -> str:
        return self.field.resource.annotation(ORIGINAL_NAME).word() or self.current

    @property
    def kinds(self) -> tuple[str, ...]:
        own = [c.kind for c in self.configurations] + [k for op in self.operators for k in op.kinds]
        return tuple(dict.fromkeys(own))


def _frozen(release: Release) -> set[Resource]:
    units = release.analysis(certificates.units)
    return {member for unit in units if unit.can_freeze(release) for member in unit.members}


def objection(
    release: Release, name: Name, mentions: list[Mention], *, force: bool
) -> tuple[str, str] | None:
    """Why the rename is not safe, with the remedy."""
    if "$(" in name.current or not name.current:
        return "its name comes from a variable that the render does not show", _ONE_INSTALL
    if len({op.service for op in name.operators}) > 1:
        return "operators behind different Services register this one name", _ONE_INSTALL
    if any(release.profile_of(c).fixed_names for c in name.configurations):
        return "its controller has the name built in", "Install the chart once per cluster."
    if not force and not release.analysis(_frozen).isdisjoint(name.configurations):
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
    for resource in (*name.configurations, *(mention.field.resource for mention in mentions)):
        if release.host.keeps_as_installed(resource):
            return (
                f"{resource.title} carries the name and does not run again on upgrade",
                _ONE_INSTALL,
            )
    # A Job that runs only on uninstall, or as a test, says nothing about the controller.
    told = [
        mention
        for mention in mentions
        if mention.meaning == "setting"
        and (
            mention.field.resource.kind not in ("Job", "Pod")
            or release.host.reruns(mention.field.resource)
        )
    ]
    for configuration in name.configurations:
        if configuration.kind in (kind for op in name.operators for kind in op.kinds):
            continue
        own = [mention for mention in told if configuration.kind in mention.kinds]
        granted = any(m.meaning == "grant" and configuration.kind in m.kinds for m in mentions)
        if lacking := _lacks_evidence(release, configuration, own, granted):
            return lacking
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
