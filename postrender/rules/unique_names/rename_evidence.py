"""The part of unique-names that decides whether a controller would follow a rename."""

from itertools import combinations
from typing import NamedTuple

from postrender.analysis import lockout
from postrender.analysis.certificates import (
    cert_sets,
    issuance,
    pem_fields,
    placeholders,
    server_secrets,
)
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Objection
from postrender.analysis.rbac import Permissions
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import ORIGINAL_NAME, Field, Resource
from postrender.manifests.data import dotted

_ONE_INSTALL = (
    "Install the chart once per cluster, or give each install its own name in the chart's values."
)
_LENIENT = (
    f"{_ONE_INSTALL} If this release already runs under the longer name, set "
    "unique-names.evidence=lenient to keep that."
)
_INJECTORS_HOMES = ("cert-manager", "openshift-service-ca")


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
        return self.field.resource.annotation(ORIGINAL_NAME).as_str() or self.current

    @property
    def rendered(self) -> list[Resource]:
        """The configurations that the chart defines, and no operator fills."""
        filled = {kind for operator in self.operators for kind in operator.kinds}
        return [each for each in self.configurations if each.kind not in filled]

    @property
    def kinds(self) -> tuple[str, ...]:
        own = [c.kind for c in self.configurations] + [k for op in self.operators for k in op.kinds]
        return tuple(dict.fromkeys(own))


def _frozen(release: Release) -> set[Resource]:
    sets = release.analysis(cert_sets.rendered_with)
    return {member for member, own in sets.items() if own.can_freeze(release)}


def objection(
    release: Release, name: Name, mentions: list[Mention], *, force: bool
) -> Objection | None:
    """Why the renamed release would not work."""
    if "$(" in name.current or not name.current:
        return Objection(
            "its name comes from a variable that the render does not show", _ONE_INSTALL
        )
    if len({op.service for op in name.operators}) > 1:
        return Objection("operators behind different Services register this one name", _ONE_INSTALL)
    if any(release.profile_of(c).fixed_names for c in name.configurations):
        return Objection(
            "its controller or its tools have the name built in",
            "Install the chart once per cluster.",
        )
    if not force and not release.analysis(_frozen).isdisjoint(name.configurations):
        return Objection(
            "its certificate comes with the render, so a new configuration would get a fresh CA "
            "while the running server kept the old one",
            "For a first install, set unique-names.force=true and keep it set.",
        )
    for mention in mentions:
        if mention.meaning == "doubt":
            return _doubted(mention)
    for resource in (
        *name.configurations,
        *(m.field.resource for m in mentions if m.meaning != "hint"),
    ):
        if release.host.keeps_as_installed(resource):
            return Objection(
                f"{resource.title} carries the name and does not run again on upgrade",
                _ONE_INSTALL,
            )
    told = _told(release, mentions)
    for configuration in name.rendered:
        own = [mention for mention in told if configuration.kind in mention.kinds]
        granted = any(m.meaning == "grant" and configuration.kind in m.kinds for m in mentions)
        if lacking := _lacks_evidence(release, configuration, own, granted):
            return lacking
    return None


def transition_objection(
    release: Release, name: Name, mentions: list[Mention], *, force: bool
) -> Objection | None:
    """Why a rename that works once it is in place could do harm as it arrives or leaves."""
    for mention in mentions:
        if mention.meaning == "hint":
            return _doubted(mention)
    told = _told(release, mentions)
    for configuration in name.rendered:
        if not force and _has_certificate_in_hook(release, configuration):
            reason = "its certificate may be made anew in a hook, and the old name keep a stale CA"
            return Objection(reason, _LENIENT)
        own = [mention for mention in told if configuration.kind in mention.kinds]
        if reason := _transition_risk(release, configuration, own):
            return Objection(reason, _LENIENT)
    return None


def _has_certificate_in_hook(release: Release, configuration: Resource) -> bool:
    """Where hooks are hidden, a Secret that the server mounts and the render lacks may be one."""
    if release.host.shows_hooks:
        return configuration in release.analysis(cert_sets.rendered_with)
    return any(
        used.mounted and not used.rendered
        for webhook in release.webhooks_of[configuration]
        if pem_fields.is_real(bundle := webhook.client / "caBundle")
        if not placeholders.is_placeholder(release, bundle)
        for server in release.backends_of(webhook.service)
        for used in server_secrets.secrets_of(release, server, server.namespace)
    )


def _transition_risk(release: Release, configuration: Resource, told: list[Mention]) -> str:
    webhooks = release.webhooks_of[configuration]
    if hooks.is_hook(configuration):
        return "it is a hook, so the one under the old name would outlive an uninstall"
    if not any(webhook.coverage.rules for webhook in webhooks):
        return "it has no rules, so something else fills it in and may know only the old name"
    if issuance.is_injected(configuration) and any(
        webhook.fails_closed
        and webhook.coverage.intercepts("", "pods", ("CREATE",))
        and any(lockout.reaches(release, webhook.coverage, home) for home in _INJECTORS_HOMES)
        for webhook in webhooks
    ):
        return "it rejects pods until it has its CA, so an injector that is down could not return"
    has_own_ca = issuance.is_injected(configuration) or all(
        pem_fields.is_real(webhook.client / "caBundle") for webhook in webhooks
    )
    by_jobs = [m for m in told if m.field.resource.kind in ("Job", "CronJob", "Pod")]
    if any(m.vouched for m in by_jobs) or (by_jobs and by_jobs == told and not has_own_ca):
        return (
            "a hook supplies its CA, and neither a rollback nor Argo CD's self-heal runs that hook"
        )
    by_files = [mention for mention in told if mention.field.resource.kind == "ConfigMap"]
    if by_files and by_files == told and not release.host.shows_hooks and not has_own_ca:
        return "only a ConfigMap tells its name, and a hidden hook may look for the old one"
    servers = {server for webhook in webhooks for server in release.backends_of(webhook.service)}
    if not told and any(release.analysis(Permissions).may_read(s, configuration) for s in servers):
        return "its server may read it, and nothing tells the server the name"
    return ""


def reordered(release: Release, renames: dict[str, str], fixed: set[str]) -> dict[str, Objection]:
    """The renames to leave out, since mutating configurations are called in the order of names."""
    touched: dict[str, set[str]] = {
        each.name: {
            r for w in release.webhooks_of[each] for o in w.coverage.rules for r in o.resources
        }
        for each in release.of_kind(kinds.MUTATING)
    }
    for pair in combinations(sorted(touched), 2):
        first, second = (touched[name] for name in pair)
        meet = first & second or any(r.startswith("*") for r in first | second)
        moved = (renames.keys() & pair) - fixed
        if moved and meet and renames.get(pair[0], pair[0]) > renames.get(pair[1], pair[1]):
            objection = Objection(f"{pair[1]} would then be called before {pair[0]}", _LENIENT)
            left = {current: new for current, new in renames.items() if current not in moved}
            return dict.fromkeys(moved, objection) | reordered(release, left, fixed)
    return {}


def _doubted(mention: Mention) -> Objection:
    return Objection(
        f"{mention.field.resource.title} has the name at {dotted(mention.field.path)}, which might "
        "be a reference",
        "If a flag or variable there is one, list it under nameKeys in a profile.",
    )


def _told(release: Release, mentions: list[Mention]) -> list[Mention]:
    """A Job that runs only on uninstall, or as a test, says nothing about the controller."""
    return [
        mention
        for mention in mentions
        if mention.meaning == "setting"
        and (
            mention.field.resource.kind not in ("Job", "Pod")
            or release.host.reruns(mention.field.resource)
        )
    ]


def _lacks_evidence(
    release: Release, configuration: Resource, told: list[Mention], granted: bool
) -> Objection | None:
    if granted and not told:
        return Objection(
            "RBAC names it but no flag does, so its controller may have the name built in",
            _ONE_INSTALL,
        )
    if issuance.is_injected(configuration) or any(mention.vouched for mention in told):
        return None
    writable = release.analysis(Permissions).anyone_may_write(
        configuration.kind, configuration.name
    )
    if told and (writable or release.host.shows_hooks):
        return None
    if writable:
        return Objection(
            "a controller may write it, and nothing tells that controller the name", _ONE_INSTALL
        )
    webhooks = release.webhooks_of[configuration]
    if webhooks and all(pem_fields.is_real(w.client / "caBundle") for w in webhooks):
        return None
    if not release.host.shows_hooks:
        return Objection(
            "nothing visible supplies its caBundle, and a hidden hook may look for the old name",
            "Run `postrender helm ...`, which sees the hooks.",
        )
    return Objection(
        "whatever supplies its caBundle is outside the release and may look for the old name",
        _ONE_INSTALL,
    )
