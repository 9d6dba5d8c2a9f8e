"""Decides whether a webhook configuration can be renamed: whether its controller would follow."""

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
# Where the CA injectors of cert-manager and OpenShift run by default.
_INJECTOR_NAMESPACES = ("cert-manager", "openshift-service-ca")


class NameGroup(NamedTuple):
    """The webhook configurations, rendered or registered by `operators`, that share one name.

    One flag often names both the mutating and the validating one, so they are renamed together.
    """

    current: str
    configurations: list[Resource]
    operators: list[Operator]

    @property
    def field(self) -> Field:
        """Where the name is written: the operator's flag, or else `metadata.name`."""
        if self.operators:
            return self.operators[0].name_flag.field
        return self.configurations[0] / "metadata" / "name"

    @property
    def original(self) -> str:
        """The chart's name, before any rename by postrender."""
        return self.field.resource.annotation(ORIGINAL_NAME).as_str() or self.current

    @property
    def rendered(self) -> list[Resource]:
        """The webhook configurations that the chart defines, and that no operator fills."""
        filled = {kind for operator in self.operators for kind in operator.kinds}
        return [each for each in self.configurations if each.kind not in filled]

    @property
    def kinds(self) -> tuple[str, ...]:
        rendered = [configuration.kind for configuration in self.configurations]
        registered = [kind for operator in self.operators for kind in operator.kinds]
        return tuple(dict.fromkeys(rendered + registered))


def _with_rendered_certificate(release: Release) -> set[Resource]:
    """The objects that share a render-time certificate, where none of them is a recreated hook."""
    sets = release.analysis(cert_sets.sets_by_member)
    return {member for member, certificates in sets.items() if certificates.can_freeze(release)}


def objection(
    release: Release, group: NameGroup, mentions: list[Mention], *, force: bool
) -> Objection | None:
    """Why the release would not work under the new name, or None if it would.

    `mentions` are the places in the render that hold the name. `force` accepts a certificate that
    comes with the render.
    """
    if "$(" in group.current or not group.current:
        return Objection(
            "its name comes from an environment variable that the render does not show",
            _ONE_INSTALL,
        )
    if len({operator.service for operator in group.operators}) > 1:
        return Objection("operators behind different Services register this one name", _ONE_INSTALL)
    if any(release.profile_of(each).fixed_names for each in group.configurations):
        return Objection(
            "its controller or its tools have the name built in",
            "Install the chart once per cluster.",
        )
    if not force and not release.analysis(_with_rendered_certificate).isdisjoint(
        group.configurations
    ):
        return Objection(
            "its certificate comes with the render, so a new configuration would get a fresh CA "
            "while the running server kept the old one",
            "For a first install, set unique-names.force=true and keep it set.",
        )
    for mention in mentions:
        if mention.meaning == "doubt":
            return _unclear_mention(mention)
    for resource in (
        *group.configurations,
        *(mention.field.resource for mention in mentions if mention.meaning != "hint"),
    ):
        if release.host.keeps_as_installed(resource):
            return Objection(
                f"{resource.title} carries the name and does not run again on upgrade",
                _ONE_INSTALL,
            )
    settings = _controller_settings(release, mentions)
    for configuration in group.rendered:
        its_settings = [mention for mention in settings if configuration.kind in mention.kinds]
        granted = any(
            mention.meaning == "grant" and configuration.kind in mention.kinds
            for mention in mentions
        )
        if lacking := _lacks_evidence(release, configuration, its_settings, granted):
            return lacking
    return None


def transition_objection(
    release: Release, group: NameGroup, mentions: list[Mention], *, force: bool
) -> Objection | None:
    """Why an upgrade to the new name, a rollback or an uninstall could do harm, or None.

    These are the objections that `evidence=lenient` overrules. `force` accepts a certificate that
    may come from a hook.
    """
    for mention in mentions:
        if mention.meaning == "hint":
            return _unclear_mention(mention)
    settings = _controller_settings(release, mentions)
    for configuration in group.rendered:
        if not force and _has_certificate_in_hook(release, configuration):
            reason = (
                "its certificate may be generated again in a hook, and the old name keep a stale CA"
            )
            return _needs_lenient(reason)
        its_settings = [mention for mention in settings if configuration.kind in mention.kinds]
        if risk := _transition_risk(release, configuration, its_settings):
            return risk
    return None


def _has_certificate_in_hook(release: Release, configuration: Resource) -> bool:
    """Whether the webhook's certificate may come from a hook that the chart renders.

    Where hooks are hidden, a Secret that the server mounts and the render lacks may be one.
    """
    if release.host.shows_hooks:
        return configuration in release.analysis(cert_sets.sets_by_member)
    return any(
        used.mounted and not used.objects
        for webhook in release.webhooks_of[configuration]
        if pem_fields.has_content(bundle := webhook.client / "caBundle")
        if not placeholders.is_placeholder(release, bundle)
        for server in release.backends_of(webhook.service)
        for used in server_secrets.secrets_of(release, server, server.namespace)
    )


def _transition_risk(
    release: Release, configuration: Resource, settings: list[Mention]
) -> Objection | None:
    """Why an upgrade to the new name, a rollback or an uninstall could break this webhook.

    `settings` are the mentions that pass the webhook configuration's name to a program.
    """
    webhooks = release.webhooks_of[configuration]
    if hooks.is_hook(configuration):
        return _needs_lenient(
            "it is a hook, so the one under the old name would outlive an uninstall"
        )
    if not any(webhook.coverage.rules for webhook in webhooks):
        return _needs_lenient(
            "it has no rules, so something else fills it in and may know only the old name"
        )
    if issuance.is_injected(configuration) and any(
        webhook.fails_closed
        and webhook.coverage.intercepts("", "pods", ("CREATE",))
        and any(lockout.reaches(release, webhook.coverage, each) for each in _INJECTOR_NAMESPACES)
        for webhook in webhooks
    ):
        return _needs_lenient(
            "it rejects pods until it has its CA, so an injector that is down could not return"
        )
    gets_ca_anyway = issuance.is_injected(configuration) or all(
        pem_fields.has_content(webhook.client / "caBundle") for webhook in webhooks
    )
    in_jobs = [each for each in settings if each.field.resource.kind in ("Job", "CronJob", "Pod")]
    is_only_in_jobs = bool(in_jobs) and in_jobs == settings
    if any(each.known_to_profile for each in in_jobs) or (is_only_in_jobs and not gets_ca_anyway):
        return _needs_lenient(
            "a hook supplies its CA, and neither a rollback nor Argo CD's self-heal runs that hook"
        )
    is_only_in_config_maps = {each.field.resource.kind for each in settings} == {"ConfigMap"}
    if is_only_in_config_maps and not release.host.shows_hooks and not gets_ca_anyway:
        return _needs_lenient(
            "only a ConfigMap tells its name, and a hidden hook may look for the old one"
        )
    servers = {server for webhook in webhooks for server in release.backends_of(webhook.service)}
    if not settings and any(
        release.analysis(Permissions).may_read(server, configuration) for server in servers
    ):
        return _needs_lenient("its server may read it, and nothing tells the server the name")
    return None


def _needs_lenient(reason: str) -> Objection:
    """An objection that the option `evidence=lenient` overrules."""
    return Objection(reason, _LENIENT)


def order_objections(
    release: Release, renames: dict[str, str], already_deployed: set[str]
) -> dict[str, Objection]:
    """An objection for each rename that would change the order of calls to mutating webhooks.

    The API server calls mutating webhook configurations in the order of their names. The order
    matters only between two that intercept the same resource. `renames` maps current names to new
    ones, and those in `already_deployed` are never objected to.
    """
    intercepted: dict[str, set[str]] = {}
    for configuration in release.of_kind(kinds.MUTATING):
        webhooks = release.webhooks_of[configuration]
        rules = [rule for webhook in webhooks for rule in webhook.coverage.rules]
        intercepted[configuration.name] = {name for rule in rules for name in rule.resources}
    for first, second in combinations(sorted(intercepted), 2):
        has_wildcard = any(
            each.startswith("*") for each in intercepted[first] | intercepted[second]
        )
        overlap = has_wildcard or bool(intercepted[first] & intercepted[second])
        moved = (renames.keys() & {first, second}) - already_deployed
        if moved and overlap and renames.get(first, first) > renames.get(second, second):
            objection = _needs_lenient(f"{second} would then be called before {first}")
            remaining = {current: new for current, new in renames.items() if current not in moved}
            return dict.fromkeys(moved, objection) | order_objections(
                release, remaining, already_deployed
            )
    return {}


def _unclear_mention(mention: Mention) -> Objection:
    """The objection to a field that holds the name, and may or may not be a reference."""
    return Objection(
        f"{mention.field.resource.title} has the name at {dotted(mention.field.path)}, which might "
        "be a reference",
        "If a flag or environment variable there is one, list it under nameKeys in a profile.",
    )


def _controller_settings(release: Release, mentions: list[Mention]) -> list[Mention]:
    """The mentions that pass the name to a controller, or to a Job that runs on each upgrade.

    A Job that runs only on uninstall, or as a test, says nothing about the controller.
    """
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
    release: Release, configuration: Resource, settings: list[Mention], granted: bool
) -> Objection | None:
    """An objection, unless the render shows that the webhook gets its CA under the new name.

    `settings` pass the webhook configuration's name to a program. `granted` says that an RBAC rule
    names it.
    """
    if granted and not settings:
        return Objection(
            "RBAC names it but no flag does, so its controller may have the name built in",
            _ONE_INSTALL,
        )
    if issuance.is_injected(configuration) or any(mention.known_to_profile for mention in settings):
        return None
    writable = release.analysis(Permissions).anyone_may_write(
        configuration.kind, configuration.name
    )
    if settings and (writable or release.host.shows_hooks):
        return None
    if writable:
        return Objection(
            "a controller may write it, and nothing tells that controller the name", _ONE_INSTALL
        )
    webhooks = release.webhooks_of[configuration]
    if webhooks and all(
        pem_fields.has_content(webhook.client / "caBundle") for webhook in webhooks
    ):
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
