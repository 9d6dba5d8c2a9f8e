"""Whether a webhook that fails open can be closed without leaving anyone worse off."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from postrender.analysis import failure_policies, lockout, routing
from postrender.analysis.certificates import (
    cert_sets,
    issuance,
    origin,
    pem_fields,
    placeholders,
)
from postrender.analysis.outcomes import Objection
from postrender.analysis.rbac import Grant, Permissions
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.webhooks import WRITES, Coverage, Webhook, WebhookKey
from postrender.kube.workloads import Workload

_CHANGES = (*WRITES, "DELETE")
_ON_REQUEST = "If you accept that, name the webhook in failure-policy.webhooks."
_RENDER_TIME = Objection(
    "its certificate comes with the render, and calls fail whenever the server and the caBundle "
    "are from different renders",
    "Set cert-manager.enabled=true, or name the webhook in failure-policy.webhooks.",
)


def objection(release: Release, webhook: Webhook) -> Objection | None:
    """The first reason against closing it unasked."""
    if blocked := next(lockouts(release, webhook), None):
        return against_lockout(blocked)
    return next(risks(release, webhook), None)


def lockouts(release: Release, webhook: Webhook) -> Iterator[lockout.Lockout]:
    servers = release.backends_of(webhook.service)
    return lockout.lockouts(release, webhook.coverage, webhook.service, servers)


def against_lockout(blocked: lockout.Lockout) -> Objection:
    if blocked.namespace:
        remedy = (
            "Set failure-policy.policy=Fail to exclude the namespaces at risk, or narrow the "
            "webhook in the chart."
        )
    else:
        remedy = (
            "Narrow the webhook's rules or objectSelector in the chart, or choose others with "
            "failure-policy.webhooks."
        )
    reason = (
        f"with Fail, it would block {blocked.what} whenever its server is down or has no CA yet"
    )
    return Objection(reason, remedy)


def risks(release: Release, webhook: Webhook) -> Iterator[Objection]:
    """What closing it would cost, short of a lock-out. A user may accept these."""
    coverage, is_vouched = webhook.coverage, release.profile_of(webhook.resource).safe_to_close
    yield from _failing_calls(release, webhook)
    key = WebhookKey(webhook.resource.original_name, webhook.name)
    if release.live and failure_policies.is_opened_by_the_chart(release.live, key):
        yield Objection("the chart's values had it closed, and now ask for Ignore", _ON_REQUEST)
    if not (is_vouched or _objects_opt_in(coverage)):
        blocked = f"an outage would block {intercepted(coverage)}"
        if not coverage.is_custom_only:
            yield Objection(f"{blocked}, though no label of theirs opts in", _ON_REQUEST)
        elif foreign := _foreign_groups(release, webhook):
            yield Objection(f"{blocked}, and {min(foreign)} may be another product's", _ON_REQUEST)
    if _rests_on_an_annotation(release, webhook):
        reason = "only an annotation says that its CA will arrive, and without one all calls fail"
        yield Objection(reason, _ON_REQUEST)
    if hooks.is_hook(webhook.resource):
        reason = "its configuration is a hook, so it would go on blocking after an uninstall"
        yield Objection(reason, _ON_REQUEST)
    if _is_made_at_render_time(release, webhook):
        yield _RENDER_TIME
    yield from _writers(release, webhook, is_vouched)
    yield from lacking_evidence(release, webhook)


def lacking_evidence(release: Release, webhook: Webhook) -> Iterator[Objection]:
    """Reasons to doubt that calls will succeed, or that the chart fails open by oversight.

    A deployed revision may have `Fail` in spite of these, and a deploy then returns to `Ignore`.
    """
    bundle, service = webhook.client / "caBundle", webhook.service
    if not any(map(_has_replicas, routing.servers(release, service))):
        reason = "the render shows no server that runs, and without one Fail rejects every request"
        yield Objection(reason, _ON_REQUEST)
    elif not origin.shows_ca_source(release, bundle):
        reason = "the render shows no source for its caBundle, and without one all calls fail"
        yield Objection(reason, _ON_REQUEST)
    if webhook.resource in release.analysis(_filled_from_rendered_secrets):
        yield _RENDER_TIME
    if sibling := _fail_closed_sibling(release, webhook):
        reason = (
            f"the chart sets Fail on {sibling.name} for the same resource, so Ignore is its "
            "choice for this one"
        )
        yield Objection(reason, _ON_REQUEST)
    if any({"DELETE", "*"}.intersection(rule.operations) for rule in webhook.coverage.rules):
        reason = (
            f"an outage would block the deletion of {intercepted(webhook.coverage)}, and with it "
            "an uninstall"
        )
        yield Objection(reason, _ON_REQUEST)


def _has_replicas(server: Workload) -> bool:
    return (server.resource / "spec" / "replicas").integer(1) > 0


def _filled_from_rendered_secrets(release: Release) -> set[Resource]:
    sets = release.analysis(cert_sets.certificate_sets)
    return {field.resource for each in sets for field in each.filled}


def _fail_closed_sibling(release: Release, webhook: Webhook) -> Webhook | None:
    """A webhook of the same Service that fails closed on a resource which this one intercepts."""
    by_resource = release.analysis(_fail_closed_by_service).get(_service_name(webhook), {})
    for group, resource in _resources(webhook):
        for key in product((group, "*"), (resource, "*")):
            if key in by_resource:
                return by_resource[key]
    return None


def _fail_closed_by_service(release: Release) -> dict[str, dict[tuple[str, str], Webhook]]:
    found: dict[str, dict[tuple[str, str], Webhook]] = defaultdict(dict)
    for webhook in release.webhooks:
        for key in _resources(webhook) if webhook.fails_closed else ():
            found[_service_name(webhook)].setdefault(key, webhook)
    return found


def _service_name(webhook: Webhook) -> str:
    return webhook.service.host if webhook.service else ""


def _resources(webhook: Webhook) -> Iterator[tuple[str, str]]:
    """Each API group and resource of its rules. `pods/*` takes in `pods`."""
    for rule in webhook.coverage.rules:
        yield from product(rule.groups, (name.removesuffix("/*") for name in rule.resources))


def intercepted(coverage: Coverage) -> str:
    names = dict.fromkeys(name for rule in coverage.rules for name in rule.resources)
    return ", ".join("every resource" if name.startswith("*") else name for name in names)


def rejected(coverage: Coverage) -> str:
    """What an outage rejects once the webhook fails closed, as the end of a sentence."""
    named = {operation for rule in coverage.rules for operation in rule.operations}
    verbs = " or ".join(each.lower() for each in _CHANGES if named & {each, "*"}) or "use"
    which = " that it selects" if coverage.namespaces or coverage.objects else ""
    return f"requests to {verbs} {intercepted(coverage)}{which}"


def _foreign_groups(release: Release, webhook: Webhook) -> set[str]:
    """A group is the release's own if the webhook's name is in it, or a CRD of the render."""
    groups = {g for g in webhook.coverage.groups if not f".{webhook.name}".endswith(f".{g}")}
    return groups and groups - release.analysis(_defined_groups)


def _defined_groups(release: Release) -> set[str]:
    return {definition.as_str("spec", "group") for definition in release.of_kind(kinds.CRD)}


def _rests_on_an_annotation(release: Release, webhook: Webhook) -> bool:
    holder = webhook.resource
    return (
        not issuance.ANNOTATIONS.isdisjoint(holder.annotations)
        and pem_fields.is_blank(webhook.client / "caBundle")
        and not (issuance.shows_injector(release, holder) or origin.may_be_filled(release, holder))
    )


def _objects_opt_in(coverage: Coverage) -> bool:
    """A namespace selector does not count: its label may be on every namespace."""
    wants_label = any(term.operator in ("In", "Exists") for term in coverage.objects)
    return wants_label and not lockout.reaches_system_objects(coverage)


def fails_today(release: Release, configuration: str, webhook: str = "") -> Objection | None:
    """Why a running webhook is not known to work. `configuration` is the chart's name for it."""
    if release.live and (
        reason := release.live.cluster.unproven.get(WebhookKey(configuration, webhook))
    ):
        return Objection(
            f"{reason}, so failurePolicy: Fail could reject every request",
            f"Find the cause with `{release.host.doctor_command(release.namespace)}`. Once calls "
            "are seen to work, the next deploy sets Fail. Until then, leave out any option that "
            "asks for that, or set Fail by the chart's own value.",
        )
    return None


def _failing_calls(release: Release, webhook: Webhook) -> Iterator[Objection]:
    if failing := fails_today(release, webhook.resource.original_name, webhook.name):
        yield failing
    problems = list(issuance.problems(release, webhook.resource, webhook.service))
    problems += origin.unfilled(release, webhook.client / "caBundle", webhook.service)
    problems += origin.without_any_source(release, webhook.client / "caBundle", webhook.service)
    if webhook.service:
        found = routing.problems(release, webhook.service, webhook.client / "service", [], "")
        problems += [problem for problem in found if problem.hazard in routing.FATAL_TO_CALLS]
    for problem in problems:
        reason = (
            f"calls to it cannot succeed (see {problem.hazard.id}), so Fail would reject requests"
        )
        yield Objection(reason, problem.remedy)


def _is_made_at_render_time(release: Release, webhook: Webhook) -> bool:
    bundle = webhook.client / "caBundle"
    if not pem_fields.is_real(bundle) or placeholders.is_placeholder(release, bundle):
        return False
    # Where hooks are hidden, the Secret may be one.
    may_be_hidden = not release.host.shows_hooks and bool(release.backends_of(webhook.service))
    return may_be_hidden or webhook.resource in release.analysis(cert_sets.rendered_with)


def _writers(release: Release, webhook: Webhook, is_vouched: bool) -> Iterator[Objection]:
    coverage, servers = webhook.coverage, release.backends_of(webhook.service)
    for grant, holders in release.analysis(_holders).items():
        for workload in holders if grant.meets(coverage, _CHANGES) else ():
            if workload is None:
                if not is_vouched:
                    reason = (
                        "a hidden hook may write what it intercepts, and would fail in an outage"
                    )
                    yield Objection(reason, "Run `postrender helm ...`, which sees the hooks.")
            elif workload.is_job and hooks.is_hook(workload.resource):
                reason = (
                    f"the hook {workload.resource.title} may write what it intercepts, so an "
                    "outage could block the upgrade that would repair it"
                )
                yield Objection(reason, _ON_REQUEST)
            elif not is_vouched and workload not in servers and grant.meets(coverage, ("CREATE",)):
                reason = (
                    f"{workload.resource.title} may create what it intercepts, and would fail "
                    "while the server is down or not yet up"
                )
                yield Objection(reason, _ON_REQUEST)


def _holders(release: Release) -> dict[Grant, list[Workload | None]]:
    """Who holds each grant. None is an account that no workload uses, where hooks are hidden."""
    access, found = release.analysis(Permissions), defaultdict[Grant, list[Workload | None]](list)
    unused = dict.fromkeys([] if release.host.shows_hooks else access.bindings)
    for resource, workload in release.workloads.items():
        account = access.account_of(workload)
        unused.pop(account, None)
        if hooks.events(resource) != ["test"]:
            for grant in access.grants_of(account):
                found[grant].append(workload)
    for account in unused:
        for grant in access.grants_of(account):
            found[grant].append(None)
    return found


def closed_by_jobs(release: Release) -> set[str]:
    """The names of the configurations that a Job sets to Fail after each apply."""
    found = set()
    for resource, workload in release.workloads.items():
        events = hooks.events(resource)
        if not workload.is_job or (events and {"post-install", "post-upgrade"}.isdisjoint(events)):
            continue
        for container in workload.containers:
            profile, line = container.profile, " ".join(container.args)
            if container.flags.value(profile.failure_policy_flag) == "Fail":
                found |= container.configured_names
            elif "patch" in line and re.search(r"failurePolicy\W+(value\W+)?Fail\b", line):
                found |= set(re.findall(r"[\w.-]+", line))
    return found
