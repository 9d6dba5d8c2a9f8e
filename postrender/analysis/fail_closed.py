"""Whether a webhook can get `failurePolicy: Fail` without leaving anyone worse off."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from postrender.analysis import deployed, lockout, routing, serving_installs
from postrender.analysis.certificates import cert_sets, issuance, origin, pem_fields, placeholders
from postrender.analysis.outcomes import Objection
from postrender.analysis.rbac import Grant, Permissions
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.webhooks import WRITES, AdmissionWebhook, Coverage, Webhook
from postrender.kube.workloads import Workload

_CHANGES = (*WRITES, "DELETE")
_OPT_IN_REMEDY = "If you accept that, name the webhook in failure-policy.webhooks."
_RENDERED_CERTIFICATE = Objection(
    "its certificate comes with the render, and calls fail whenever the server and the caBundle "
    "are from different renders",
    "Set cert-manager.enabled=true, or name the webhook in failure-policy.webhooks.",
)


def objection(release: Release, webhook: Webhook) -> Objection | None:
    """The first reason not to set failurePolicy: Fail when the user has not asked for it."""
    if blocked := next(lockouts(release, webhook), None):
        return lockout_objection(blocked)
    return next(risks(release, webhook), None)


def lockouts(release: Release, webhook: Webhook) -> Iterator[lockout.Lockout]:
    """What the webhook would lock out during an outage, if it failed closed."""
    servers = release.backends_of(webhook.service)
    return lockout.lockouts(release, webhook.coverage, webhook.service, servers)


def lockout_objection(blocked: lockout.Lockout) -> Objection:
    """The objection, with its remedy, that a lock-out gives to failurePolicy: Fail."""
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
    """What failurePolicy: Fail would cost, short of a lock-out. A user may accept these."""
    coverage = webhook.coverage
    profile_allows_fail = release.profile_of(webhook.resource).safe_to_close
    yield from _failing_calls(release, webhook)
    if release.live and deployed.is_set_to_ignore_by_the_chart(release.live, webhook.key):
        yield Objection(
            "the chart's values set Fail before, and now ask for Ignore", _OPT_IN_REMEDY
        )
    if not (profile_allows_fail or _objects_opt_in(coverage)):
        blocked = f"an outage would block {describe_intercepted(coverage)}"
        if not coverage.is_custom_only:
            yield Objection(f"{blocked}, though no label of theirs opts in", _OPT_IN_REMEDY)
        elif foreign := _foreign_groups(release, webhook):
            yield Objection(
                f"{blocked}, and {min(foreign)} may be another product's", _OPT_IN_REMEDY
            )
    if _has_unproven_ca_injection(release, webhook):
        reason = "only an annotation says that its CA will arrive, and without one all calls fail"
        yield Objection(reason, _OPT_IN_REMEDY)
    if hooks.is_hook(webhook.resource):
        reason = "its configuration is a hook, so it would go on blocking after an uninstall"
        yield Objection(reason, _OPT_IN_REMEDY)
    if _is_made_at_render_time(release, webhook):
        yield _RENDERED_CERTIFICATE
    yield from _blocked_writers(release, webhook, profile_allows_fail)
    yield from reasons_to_reopen(release, webhook)


def reasons_to_reopen(release: Release, webhook: Webhook) -> Iterator[Objection]:
    """Reasons to doubt that calls will succeed, or that the chart fails open by oversight.

    It also objects to a webhook that intercepts DELETE, since an outage would block an uninstall. A
    deployed revision may have `Fail` in spite of these, and a deploy then returns to `Ignore`.
    """
    bundle, service = webhook.client / "caBundle", webhook.service
    if not any(map(serving_installs.is_running, routing.servers(release, service))):
        reason = "the render shows no server that runs, and without one Fail rejects every request"
        yield Objection(reason, _OPT_IN_REMEDY)
    elif not origin.shows_ca_source(release, bundle):
        reason = "the render shows no source for its caBundle, and without one all calls fail"
        yield Objection(reason, _OPT_IN_REMEDY)
    if webhook.resource in release.analysis(_filled_from_rendered_secrets):
        yield _RENDERED_CERTIFICATE
    if sibling := _fail_closed_sibling(release, webhook):
        reason = (
            f"the chart sets Fail on {sibling.name} for the same resource, so Ignore is its "
            "choice for this one"
        )
        yield Objection(reason, _OPT_IN_REMEDY)
    if any({"DELETE", "*"}.intersection(rule.operations) for rule in webhook.coverage.rules):
        reason = (
            f"an outage would block the deletion of {describe_intercepted(webhook.coverage)}, "
            "and with it an uninstall"
        )
        yield Objection(reason, _OPT_IN_REMEDY)


def _filled_from_rendered_secrets(release: Release) -> set[Resource]:
    """The objects whose blank caBundle gets its CA from a rendered Secret at run time."""
    sets = release.analysis(cert_sets.certificate_sets)
    return {field.resource for cert_set in sets for field in cert_set.filled}


def _fail_closed_sibling(release: Release, webhook: Webhook) -> Webhook | None:
    """A webhook of the same Service that fails closed on a resource which this one intercepts."""
    by_resource = release.analysis(_fail_closed_by_service).get(_service_host(webhook), {})
    for group, resource in _resources(webhook):
        for key in product((group, "*"), (resource, "*")):
            if key in by_resource:
                return by_resource[key]
    return None


def _fail_closed_by_service(release: Release) -> dict[str, dict[tuple[str, str], Webhook]]:
    """By Service host, then by API group and resource, the first fail-closed webhook."""
    found: dict[str, dict[tuple[str, str], Webhook]] = defaultdict(dict)
    for webhook in release.webhooks:
        if webhook.fails_closed:
            for key in _resources(webhook):
                found[_service_host(webhook)].setdefault(key, webhook)
    return found


def _service_host(webhook: Webhook) -> str:
    return webhook.service.host if webhook.service else ""


def _resources(webhook: Webhook) -> Iterator[tuple[str, str]]:
    """Each API group and resource in a webhook's rules. `pods/*` counts as `pods`."""
    for rule in webhook.coverage.rules:
        yield from product(rule.groups, (name.removesuffix("/*") for name in rule.resources))


def describe_intercepted(coverage: Coverage) -> str:
    """The resources that a webhook intercepts, as a phrase for a message."""
    names = dict.fromkeys(name for rule in coverage.rules for name in rule.resources)
    return ", ".join("every resource" if name.startswith("*") else name for name in names)


def describe_rejected(coverage: Coverage) -> str:
    """What an outage rejects once the webhook fails closed, as the end of a sentence."""
    named = {operation for rule in coverage.rules for operation in rule.operations}
    verbs = " or ".join(verb.lower() for verb in _CHANGES if named & {verb, "*"}) or "use"
    which = " that it selects" if coverage.namespaces or coverage.objects else ""
    return f"requests to {verbs} {describe_intercepted(coverage)}{which}"


def _foreign_groups(release: Release, webhook: Webhook) -> set[str]:
    """The intercepted API groups that may belong to another product.

    A group counts as the release's if the webhook's name ends with it, or a rendered CRD defines
    it.
    """
    groups = {
        group for group in webhook.coverage.groups if not f".{webhook.name}".endswith(f".{group}")
    }
    if not groups:
        # That spares parsing the CRDs.
        return set()
    return groups - release.analysis(_defined_groups)


def _defined_groups(release: Release) -> set[str]:
    """The API groups of the release's CRDs."""
    return {definition.as_str("spec", "group") for definition in release.of_kind(kinds.CRD)}


def _has_unproven_ca_injection(release: Release, webhook: Webhook) -> bool:
    """Whether a blank caBundle depends on an injector that only an annotation shows."""
    configuration = webhook.resource
    return (
        not issuance.ANNOTATIONS.isdisjoint(configuration.annotations)
        and pem_fields.is_blank(webhook.client / "caBundle")
        and not (
            issuance.shows_injector(release, configuration)
            or origin.may_be_filled(release, configuration)
        )
    )


def _objects_opt_in(coverage: Coverage) -> bool:
    """Whether the objectSelector picks only objects that carry a special label.

    A namespaceSelector does not count: its label may be on every namespace.
    """
    wants_label = any(term.operator in ("In", "Exists") for term in coverage.objects)
    return wants_label and not lockout.reaches_system_objects(coverage)


def fails_today(release: Release, webhook: AdmissionWebhook) -> Objection | None:
    """The objection to Fail for a running webhook whose calls are not known to work, if any."""
    if release.live is None:
        return None
    reason = release.live.cluster.unproven.get(webhook.key)
    if not reason:
        return None
    return Objection(
        f"{reason}, so failurePolicy: Fail could reject every request",
        f"Find the cause with `{release.host.doctor_command(release.namespace)}`. Once calls "
        "are seen to work, the next deploy sets Fail. Until then, leave out any option that "
        "asks for that, or set Fail by the chart's own value.",
    )


def _failing_calls(release: Release, webhook: Webhook) -> Iterator[Objection]:
    """An objection for each reason why calls to the webhook fail, or would fail."""
    if failing := fails_today(release, webhook):
        yield failing
    problems = list(issuance.problems(release, webhook.resource, webhook.service))
    problems += origin.unfilled_bundle_problems(
        release, webhook.client / "caBundle", webhook.service
    )
    problems += origin.missing_certificate_problems(
        release, webhook.client / "caBundle", webhook.service
    )
    if webhook.service:
        found = routing.problems(release, webhook.service, webhook.client / "service", [], "")
        problems += [problem for problem in found if problem.hazard in routing.FATAL_TO_CALLS]
    for problem in problems:
        reason = (
            f"calls to it cannot succeed (see {problem.hazard.id}), so Fail would reject requests"
        )
        yield Objection(reason, problem.remedy)


def _is_made_at_render_time(release: Release, webhook: Webhook) -> bool:
    """Whether the webhook's certificate comes with the render, as from Helm's genCA."""
    bundle = webhook.client / "caBundle"
    if not pem_fields.has_content(bundle) or placeholders.is_placeholder(release, bundle):
        return False
    # Where hooks are hidden, the Secret may be one.
    may_be_hidden = not release.host.shows_hooks and bool(release.backends_of(webhook.service))
    return may_be_hidden or webhook.resource in release.analysis(cert_sets.sets_by_member)


def _blocked_writers(
    release: Release, webhook: Webhook, profile_allows_fail: bool
) -> Iterator[Objection]:
    """An objection for each workload or hook of the release that an outage would block.

    RBAC is the evidence. A hook Job counts if it may create, update or delete what the webhook
    intercepts. Unless `profile_allows_fail`, so does a hook that may be hidden, and a workload
    other than the server that may create such objects.
    """
    coverage, servers = webhook.coverage, release.backends_of(webhook.service)
    for grant, workloads in release.analysis(_workloads_by_grant).items():
        if not grant.allows_intercepted(coverage, _CHANGES):
            continue
        for workload in workloads:
            if workload is None:
                if not profile_allows_fail:
                    reason = (
                        "a hidden hook may write what it intercepts, and would fail in an outage"
                    )
                    yield Objection(reason, "Run `postrender helm ...`, which sees the hooks.")
            elif workload.is_job and hooks.is_hook(workload.resource):
                reason = (
                    f"the hook {workload.resource.title} may write what it intercepts, so an "
                    "outage could block the upgrade that would repair it"
                )
                yield Objection(reason, _OPT_IN_REMEDY)
            elif (
                not profile_allows_fail
                and workload not in servers
                and grant.allows_intercepted(coverage, ("CREATE",))
            ):
                reason = (
                    f"{workload.resource.title} may create what it intercepts, and would fail "
                    "while the server is down or not yet up"
                )
                yield Objection(reason, _OPT_IN_REMEDY)


def _workloads_by_grant(release: Release) -> dict[Grant, list[Workload | None]]:
    """The workloads that have each RBAC grant.

    Where the host hides hooks, None stands for a ServiceAccount that no visible workload uses.
    """
    permissions = release.analysis(Permissions)
    found: dict[Grant, list[Workload | None]] = defaultdict(list)
    unused_accounts = dict.fromkeys([] if release.host.shows_hooks else permissions.bindings)
    for resource, workload in release.workloads.items():
        account = permissions.account_of(workload)
        unused_accounts.pop(account, None)
        if not hooks.is_test(resource):
            for grant in permissions.grants_of(account):
                found[grant].append(workload)
    for account in unused_accounts:
        for grant in permissions.grants_of(account):
            found[grant].append(None)
    return found


def set_to_fail_by_jobs(release: Release) -> set[str]:
    """The names of the webhook configurations that a Job sets to Fail after each apply.

    A Job counts if it is no Helm hook, or runs post-install or post-upgrade. For a script that
    patches failurePolicy, the set has every word of the command, so use it only to look up a name.
    """
    found = set()
    for resource, workload in release.workloads.items():
        events = hooks.events(resource)
        if not workload.is_job or (events and {"post-install", "post-upgrade"}.isdisjoint(events)):
            continue
        for container in workload.containers:
            profile, command = container.profile, " ".join(container.args)
            if container.flags.value(profile.failure_policy_flag) == "Fail":
                found |= container.configured_names
            elif "patch" in command and re.search(r"failurePolicy\W+(value\W+)?Fail\b", command):
                found |= set(re.findall(r"[\w.-]+", command))
    return found
