"""Sets `failurePolicy: Fail` where an outage would then block only what needs the webhook.

With `Ignore`, the API server admits an object unchanged when the webhook cannot be called, and
nobody is told. With `Fail` it rejects the request. The default, `policy=auto`, sets `Fail` on a
webhook only when all of this holds:

- The render shows its Service, a server with at least one replica, and a source for its CA: a
  `caBundle`, a cert-manager Certificate, or a program that may write the webhook configuration.
- The chart has not set `Fail` on another webhook of that Service for the same resource. Where it
  has, `Ignore` on this one is deliberate.
- It intercepts only the release's custom resources, or objects that opt in by their labels. An API
  group counts as the release's if a CRD in the render has it, or the webhook's name ends in it. A
  namespace selector does not count as opting in. A profile can declare a webhook safe with
  `safeToClose`.
- An outage would not block a system namespace, the control plane, the release's objects or the
  webhook's own pods. Nor would two webhooks block each other's pods.
- No hook Job of the release may write what it intercepts, no other workload may create such
  objects, and its webhook configuration is not a hook.
- Its certificate does not come with the render, more than an annotation shows where its CA comes
  from, and nothing shows that calls to it fail.
- It does not intercept `DELETE`, which an uninstall needs when the server is already gone.

If a rollout of the server would then reject requests, a note suggests the rule `safe-rollout`.

To set `Fail` on other webhooks too, name them in the option `webhooks`, or give `policy=Fail`. A
note then says what an outage would block. `policy=Fail` also excludes the namespaces in which an
outage would cause a deadlock. Where a deadlock remains, postrender exits with status 2.
`policy=Ignore` sets `Ignore` on every webhook, and turns fail-on-error off.

A webhook that already fails closed keeps its selectors. For an operator that registers its webhook
at run time, the policy is set through the operator's flag.

```diff
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
   name: heron
   annotations: {cert-manager.io/inject-ca-from: marsh/heron}
 webhooks:
   - name: nests.birds.example
-    failurePolicy: Ignore
+    failurePolicy: Fail
     rules: [{apiGroups: [birds.example], resources: [nests], operations: [CREATE]}]
     clientConfig: {service: {name: heron, namespace: marsh}}
 ---
 apiVersion: cert-manager.io/v1
 kind: Certificate
 metadata: {name: heron}
 spec: {secretName: heron-tls, dnsNames: [heron.marsh.svc]}
 ---
 apiVersion: v1
 kind: Service
 metadata: {name: heron}
 spec: {selector: {app: heron}, ports: [{port: 443}]}
 ---
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: heron}
 spec: {template: {metadata: {labels: {app: heron}}}}
```
"""

from collections.abc import Iterator

from postrender.analysis import cycles, deployed, fail_closed, lockout, rollouts
from postrender.analysis.certificates import cert_jobs, placeholders
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import Webhook
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.fail_closed import fail_on_error
from postrender.rules.fail_closed.choice import POLICY_ID, FailClosedSettings, PolicyOptions

OPEN = Hazard(
    "fails-open",
    "warning",
    "A webhook is skipped when its server fails, and nothing reports it.",
    cause="With failurePolicy Ignore, the API server admits the object unchanged when a call "
    "fails.",
    repair="Render through postrender. Where that refuses, name the webhook in "
    "failure-policy.webhooks.",
)
REFUSED = Hazard(
    "fail-closed-refused",
    "info",
    "A webhook still fails open, since failing closed is not safe.",
    cause="An outage would block more than what needs the webhook. The finding says what.",
    repair="Leave it, or accept the risk with --option failure-policy.webhooks=NAME or --option "
    "failure-policy.policy=Fail.",
)
ON_REQUEST = Hazard(
    "closed-on-request",
    "info",
    "A webhook fails closed on request, so an outage blocks more.",
    cause="failure-policy.policy=Fail or failure-policy.webhooks set Fail on a webhook that auto "
    "would leave at Ignore.",
    repair="Keep its server available, with two replicas or more.",
)
EXCLUDED = Hazard(
    "namespaces-excluded",
    "info",
    "Namespaces were excluded from a webhook to make Fail safe.",
    cause="A fail-closed webhook must not cover the system namespaces or its server's namespace.",
    repair="Keep the objects that need the webhook in other namespaces.",
)
OVERRULED = Hazard(
    "policy-overruled",
    "info",
    "The failure policy differs from the one that was asked for.",
    cause="failure-policy.policy is Ignore.",
    repair="Remove that option to fail closed again.",
)
CONTROLLED = Hazard(
    "policy-owned-by-controller",
    "info",
    "A controller rewrites failurePolicy, so applies conflict with it.",
    cause="The controller sets the field once it is ready.",
    repair="Use the chart's own setting. The rule ignore-differences hides the field from Argo CD.",
)
HAZARDS = (OPEN, REFUSED, ON_REQUEST, EXCLUDED, OVERRULED, CONTROLLED)


def plan(release: Release, settings: RuleSettings) -> Iterator[Outcome]:
    """Sets the requested policy on each rendered webhook, and on each operator through its flag.

    It leaves a webhook configuration alone if its controller writes failurePolicy. Unless the user
    asks for a policy or names webhooks, it also leaves one that a Job sets to Fail.
    """
    choice = FailClosedSettings(settings)
    choice.require_matches(release)
    policy, demanded = choice.policy, choice.is_demanded
    cycle_of = _cycles_if_all_set_to_fail(release, choice)
    for configuration, webhooks in release.webhooks_of.items():
        is_set_by_job = configuration.name in release.analysis(fail_closed.set_to_fail_by_jobs)
        if is_set_by_job and policy == "auto" and not demanded:
            continue
        covered = filter(choice.covers, webhooks)
        should_fail_closed = policy != "Ignore"
        to_change = [webhook for webhook in covered if webhook.fails_closed != should_fail_closed]
        if to_change and release.profile_of(configuration).owns_failure_policy:
            yield from (_set_by_controller(webhook).fatal_if(demanded) for webhook in to_change)
            continue
        outcomes = [_plan_webhook(release, each, choice, cycle_of.get(each)) for each in to_change]
        refused = [
            webhook
            for webhook, outcome in zip(to_change, outcomes, strict=True)
            if isinstance(outcome, Problem)
        ]
        if not demanded and (early := _needed_before_its_ca(release, refused)):
            outcomes = [
                _refuse_until_ca_arrives(each, early) if isinstance(each, Fix) else each
                for each in outcomes
            ]
        if policy != "Ignore" and "safe-rollout" not in settings.enabled:
            outcomes = [
                _with_rollout_advice(release, webhook, outcome)
                for webhook, outcome in zip(to_change, outcomes, strict=True)
            ]
        yield from _with_job_flag_edits(
            release, configuration, [each for each in outcomes if each], policy
        )
    for operator in release.operators:
        yield from _plan_operator(release, operator, choice)


def _with_rollout_advice(
    release: Release, webhook: Webhook, outcome: Outcome | None
) -> Outcome | None:
    """Adds a note to a fix if a rollout of the webhook's server would drop calls.

    A call that a rollout drops went unnoticed under Ignore, and is a rejection under Fail. The note
    is not repeated once postrender has set Fail in the deployed revision.
    """
    was_advised_before = release.live is not None and deployed.was_set_to_fail_by_postrender(
        release.live, webhook.key
    )
    if not isinstance(outcome, Fix) or was_advised_before:
        return outcome
    servers = release.backends_of(webhook.service)
    advice = [problem for server in servers for problem in rollouts.unprotected(release, server)]
    return outcome._replace(notes=[*outcome.notes, *advice])


def _set_by_controller(webhook: Webhook) -> Problem:
    return CONTROLLED.at(
        webhook.field / "failurePolicy",
        "Left as it is: the controller sets failurePolicy itself, so a rendered value is "
        "overwritten, and conflicts under server-side apply.",
    )


def _cycles_if_all_set_to_fail(
    release: Release, choice: FailClosedSettings
) -> dict[Webhook, cycles.Cycle]:
    """The cycles of webhooks that would block each other's pods, if every selected one had Fail.

    The fail-closed webhooks of other releases in the live cluster count too.
    """
    release_servers = set(map(cycles.server_of, release.webhooks))
    others = release.live.cluster.objects.webhooks if release.live else []
    failing_closed = [
        webhook
        for webhook in others
        if webhook.fails_closed and cycles.server_of(webhook) not in release_servers
    ]
    failing_closed += [
        webhook for webhook in release.webhooks if webhook.fails_closed or choice.covers(webhook)
    ]
    return cycles.among(release, failing_closed)


def _plan_webhook(
    release: Release, webhook: Webhook, choice: FailClosedSettings, cycle: cycles.Cycle | None
) -> Outcome | None:
    """The fix or the refusal for one webhook.

    Unless the user asks for a policy or names webhooks, it is None for a webhook that has no rules
    or intercepts only DELETE.
    """
    field, policy = webhook.field / "failurePolicy", choice.policy
    reason = (
        "an outage or a wrong certificate would admit objects unchanged; failing closed rejects "
        f"{fail_closed.describe_rejected(webhook.coverage)} while its server is down or gone"
    )
    mutual_lockouts = [
        lockout.Lockout(
            "self", f"the pods behind {service.host}, which its own wait for,", service.namespace
        )
        for service in (cycle.blocked if cycle else ())
    ]
    if policy == "Ignore":
        return Fix(OVERRULED, field, "failure-policy.policy is Ignore", field.set("Ignore"))
    if not choice.is_demanded:
        if webhook.coverage.only_deletes or not webhook.coverage.rules:
            return None
        objection = fail_closed.objection(release, webhook)
        if not objection and mutual_lockouts:
            objection = fail_closed.lockout_objection(mutual_lockouts[0])
        if objection:
            is_expected_to_fail_closed = release.profile_of(webhook.resource).safe_to_close
            return _refused(field, objection).warning_if(is_expected_to_fail_closed)
        return Fix(OPEN, field, reason, field.set("Fail"))
    return _fail_on_request(release, webhook, policy, mutual_lockouts, reason)


def _fail_on_request(
    release: Release,
    webhook: Webhook,
    policy: str,
    mutual_lockouts: list[lockout.Lockout],
    reason: str,
) -> Outcome:
    """Sets the Fail that the user asked for, or stops the run where that would cause a deadlock.

    With `policy=Fail` it excludes the namespaces that would deadlock. It also stops the run if one
    of those holds the operator's custom resources, or if calls to the live webhook are not known to
    work. `mutual_lockouts` are the deadlocks with other webhooks.
    """
    field = webhook.field / "failurePolicy"
    if failing := fail_closed.fails_today(release, webhook):
        return _refused(field, failing).fatal_if(True)
    excluded: set[str] = set()
    for blocked in (*fail_closed.lockouts(release, webhook), *mutual_lockouts):
        if policy != "Fail" or not blocked.namespace:
            return _refused(field, fail_closed.lockout_objection(blocked)).fatal_if(True)
        excluded.add(blocked.namespace)
    if in_use := _namespaces_in_use(release, webhook, excluded):
        objection = Objection(
            f"to make Fail safe it would no longer be called for {', '.join(in_use)}, where its "
            "operator has custom resources",
            "Move those to another namespace, or leave failure-policy.policy at auto.",
        )
        return _refused(field, objection).fatal_if(True)
    edits, notes = field.set("Fail"), []
    if excluded:
        term = {"key": kinds.NAME_LABEL, "operator": "NotIn", "values": sorted(excluded)}
        edits += (webhook.field / "namespaceSelector" / "matchExpressions").append(term)
        message = (
            f"To make Fail safe, the webhook is no longer called for {', '.join(sorted(excluded))}."
        )
        notes.append(EXCLUDED.at(field, message))
    if risk := next(fail_closed.risks(release, webhook), None):
        message = (
            "Set to Fail on request: while its server is down, "
            f"{fail_closed.describe_rejected(webhook.coverage)} are rejected. "
            f"By default it would stay at Ignore: {risk.reason}."
        )
        notes.append(ON_REQUEST.at(field, message))
    return Fix(OPEN, field, reason, edits, notes)


def _namespaces_in_use(release: Release, webhook: Webhook, namespaces: set[str]) -> list[str]:
    """The given namespaces that hold custom resources of the webhook's operator."""
    if release.live is None:
        return []
    in_use = release.live.namespaces_in_use(release.profile_of(webhook.resource))
    return sorted(namespaces.intersection(in_use))


def _refused(field: Field, objection: Objection) -> Problem:
    return REFUSED.at(field, f"Still fails open: {objection.reason}.", objection.remedy)


def _needed_before_its_ca(release: Release, refused: list[Webhook]) -> lockout.Lockout | None:
    """An object of the release that a refused webhook intercepts before its caBundle is filled.

    A chart that installs such an object has chosen Ignore for the whole webhook configuration.
    """
    for webhook in refused:
        if placeholders.is_placeholder(release, webhook.client / "caBundle"):
            first = next(fail_closed.lockouts(release, webhook), None)
            if first and first.victim == "release":
                return first
    return None


def _refuse_until_ca_arrives(fix: Fix, early: lockout.Lockout) -> Problem:
    """The refusal that replaces a fix, where `_needed_before_its_ca` has found `early`."""
    return REFUSED.at(
        fix.field,
        f"Still fails open: its webhook configuration intercepts {early.what} before its CA "
        "arrives.",
        "If the release holds nothing that this webhook intercepts, name it in "
        "failure-policy.webhooks.",
    )


def _with_job_flag_edits(
    release: Release, configuration: Resource, outcomes: list[Outcome], policy: str
) -> Iterator[Outcome]:
    """The outcomes, with each fix also editing the policy flag of a Job that would undo it.

    A Job such as kube-webhook-certgen's writes one policy over every webhook, after each apply.
    """
    fixes = [outcome for outcome in outcomes if isinstance(outcome, Fix)]
    yield from (outcome for outcome in outcomes if not isinstance(outcome, Fix))
    if not fixes:
        return
    wanted = "Ignore" if policy == "Ignore" else "Fail"
    peers = [
        each for kind in kinds.CONFIGURATIONS for each in release.find(kind, configuration.name)
    ]
    webhooks = [webhook for peer in peers for webhook in release.webhooks_of[peer]]
    staying_at_ignore = len([webhook for webhook in webhooks if not webhook.fails_closed]) - len(
        fixes
    )
    edits: list[Edit] = []
    for container in release.containers_by_configured_name.get(configuration.name, ()):
        flag = container.profile.failure_policy_flag
        # Fail would also reach the webhooks that stay at Ignore. An empty flag changes none.
        if container.flags.value(flag) not in ("", wanted):
            value = "" if wanted == "Fail" and staying_at_ignore else wanted
            flag_edits = container.flags.set(flag, value)
            edits += flag_edits + cert_jobs.renamed_after(container.workload.resource, flag_edits)
    yield from (fix._replace(edits=[*fix.edits, *edits]) for fix in fixes)


def _plan_operator(
    release: Release, operator: Operator, choice: FailClosedSettings
) -> Iterator[Outcome]:
    """Applies an explicit Ignore or Fail to a self-registering operator, through its flag.

    Fail is applied here only if the rule fail-on-error is off, since that rule does so otherwise.
    """
    policy = choice.policy_for(operator)
    if policy == "Ignore" and operator.fails_closed:
        place, edits = operator.fail_on_error_flag.field, operator.fail_on_error_flag.set("false")
        yield Fix(OVERRULED, place, "failure-policy.policy is Ignore", edits)
    elif policy == "Fail" and operator.fail_on_error_flag and not choice.sets_flag:
        yield from fail_on_error.make_fail_closed(release, operator, choice, demanded=True)


RULE = Rule(POLICY_ID, __doc__, plan, HAZARDS, PolicyOptions)
