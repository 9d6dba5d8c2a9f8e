"""Sets `failurePolicy: Fail` where an outage would then block only what needs the webhook.

`auto` sets `Fail` on a webhook only when all of this holds:

- The render shows its Service, a server with at least one replica, and a source for its CA: a
  `caBundle`, a cert-manager Certificate, or a program that may write the webhook configuration.
- The chart has not set `Fail` on another webhook of that Service for the same resource. Where it
  has, `Ignore` on this one is a choice.
- It intercepts only the release's own custom resources, or objects whose own labels opt in. A
  group is the release's own if a CRD of the render has it, or the webhook's name ends in it. A
  namespace selector is no opt-in. A profile can vouch for a webhook with `safeToClose`.
- It would not block a system namespace, the control plane, the release's objects, its own pods, or
  those of a webhook that blocks its own.
- No hook Job of the release may write what it intercepts, no other workload may create that, and
  its configuration is no hook.
- Its certificate does not come with the render, its CA rests on more than an annotation, and
  nothing shows that calls fail.
- It does not intercept `DELETE`, which an uninstall needs when the server is already gone.

If a rollout of the server would then reject requests, a note names the rule `safe-rollout`.

`Fail`, and naming a webhook in `webhooks`, close the others too, and say what an outage would then
block. `Fail` also excludes the namespaces that would lock up. Where that cannot help, both exit 2.
`Ignore` opens every webhook, and turns fail-on-error off.

A webhook that already fails closed keeps its selectors. On an operator that registers its own
webhook, the policy is carried out through its flag.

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

from postrender.analysis import cycles, fail_closed, failure_policies, lockout, rollouts
from postrender.analysis.certificates import cert_jobs, placeholders
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import Webhook
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.fail_closed import fail_on_error
from postrender.rules.fail_closed.choice import POLICY_ID, Choice, PolicyOptions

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
    repair="Leave it, or accept the risk with failure-policy.webhooks or "
    "failure-policy.policy=Fail.",
)
ON_REQUEST = Hazard(
    "closed-on-request",
    "info",
    "A webhook was closed on request, and an outage blocks more.",
    cause="failure-policy.policy=Fail or failure-policy.webhooks asked for a webhook that auto "
    "leaves open.",
    repair="Keep its server available, with two replicas or more.",
)
EXCLUDED = Hazard(
    "namespaces-excluded",
    "info",
    "Namespaces were excluded from a webhook to make Fail safe.",
    cause="A fail-closed webhook must not cover the system's namespaces or its own.",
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


def plan(release: Release, chosen: RuleSettings) -> Iterator[Outcome]:
    choice = Choice(chosen)
    choice.require_matches(release)
    policy, demanded = choice.policy, choice.is_demanded
    in_rings = _rings(release, choice)
    for configuration, webhooks in release.webhooks_of.items():
        is_closed_later = configuration.name in release.analysis(fail_closed.closed_by_jobs)
        if is_closed_later and policy == "auto" and not demanded:
            continue
        covered = filter(choice.covers, webhooks)
        differing = [webhook for webhook in covered if webhook.fails_closed == (policy == "Ignore")]
        if differing and release.profile_of(configuration).owns_failure_policy:
            yield from (_controlled(webhook).fatal_if(demanded) for webhook in differing)
            continue
        outcomes = [_decide(release, w, choice, in_rings.get(w)) for w in differing]
        refused = [w for w, o in zip(differing, outcomes, strict=True) if isinstance(o, Problem)]
        if not demanded and (early := _needed_before_its_ca(release, refused)):
            outcomes = [_held(o, early) if isinstance(o, Fix) else o for o in outcomes]
        if policy != "Ignore" and "safe-rollout" not in chosen.enabled:
            outcomes = [
                _with_rollout_advice(release, webhook, outcome)
                for webhook, outcome in zip(differing, outcomes, strict=True)
            ]
        yield from _in_step_with_jobs(release, configuration, [o for o in outcomes if o], policy)
    for operator in release.operators:
        yield from _through_flag(release, operator, choice)


def _with_rollout_advice(
    release: Release, webhook: Webhook, outcome: Outcome | None
) -> Outcome | None:
    """A call that a rollout drops went unnoticed under Ignore, and is a rejection under Fail."""
    key = failure_policies.WebhookKey(webhook.resource.original_name, webhook.name)
    was_told = release.live is not None and failure_policies.was_closed_by_us(release.live, key)
    if not isinstance(outcome, Fix) or was_told:
        return outcome
    servers = release.backends_of(webhook.service)
    advice = [problem for server in servers for problem in rollouts.unprotected(release, server)]
    return outcome._replace(notes=[*outcome.notes, *advice])


def _controlled(webhook: Webhook) -> Problem:
    return CONTROLLED.at(
        webhook.field / "failurePolicy",
        "Left as it is: the controller sets failurePolicy itself, so a rendered value is "
        "overwritten, and conflicts under server-side apply.",
    )


def _rings(release: Release, choice: Choice) -> dict[Webhook, cycles.Cycle]:
    """Those that would be there if all that was chosen were closed, beside other releases'."""
    own = set(map(cycles.server_of, release.webhooks))
    others = release.live.cluster.objects.webhooks if release.live else []
    closed = [w for w in others if w.fails_closed and cycles.server_of(w) not in own]
    closed += [w for w in release.webhooks if w.fails_closed or choice.covers(w)]
    return cycles.among(release, closed)


def _decide(
    release: Release, webhook: Webhook, choice: Choice, ring: cycles.Cycle | None
) -> Outcome | None:
    field, policy = webhook.field / "failurePolicy", choice.policy
    reason = (
        "an outage or a wrong certificate would admit objects unchanged; failing closed rejects "
        f"{fail_closed.rejected(webhook.coverage)} while its server is down or gone"
    )
    mutual = [
        lockout.Lockout("self", f"the pods behind {s.host}, which its own wait for,", s.namespace)
        for s in (ring.blocked if ring else ())
    ]
    if policy == "Ignore":
        return Fix(OVERRULED, field, "failure-policy.policy is Ignore", field.set("Ignore"))
    if not choice.is_demanded:
        if webhook.coverage.only_deletes or not webhook.coverage.rules:
            return None
        objection = fail_closed.objection(release, webhook)
        if objection := objection or next(map(fail_closed.against_lockout, mutual), None):
            is_unprotected = release.profile_of(webhook.resource).safe_to_close
            return _refused(field, objection).warning_if(is_unprotected)
        return Fix(OPEN, field, reason, field.set("Fail"))
    if failing := fail_closed.fails_today(release, webhook.resource.original_name, webhook.name):
        return _refused(field, failing).fatal_if(True)
    excluded: set[str] = set()
    for blocked in (*fail_closed.lockouts(release, webhook), *mutual):
        if policy != "Fail" or not blocked.namespace:
            return _refused(field, fail_closed.against_lockout(blocked)).fatal_if(True)
        excluded.add(blocked.namespace)
    if in_use := _in_use(release, webhook, excluded):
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
            f"Closed on request: while its server is down, "
            f"{fail_closed.rejected(webhook.coverage)} are rejected. It would not have been closed "
            f"unasked: {risk.reason}."
        )
        notes.append(ON_REQUEST.at(field, message))
    return Fix(OPEN, field, reason, edits, notes)


def _in_use(release: Release, webhook: Webhook, namespaces: set[str]) -> list[str]:
    if release.live is None:
        return []
    held = release.live.namespaces_in_use(release.profile_of(webhook.resource))
    return sorted(namespaces.intersection(held))


def _refused(field: Field, objection: Objection) -> Problem:
    return REFUSED.at(field, f"Still fails open: {objection.reason}.", objection.remedy)


def _needed_before_its_ca(release: Release, refused: list[Webhook]) -> lockout.Lockout | None:
    """A chart that installs objects ahead of its caBundle has chosen Ignore for the whole set."""
    for webhook in refused:
        if placeholders.is_placeholder(release, webhook.client / "caBundle"):
            first = next(fail_closed.lockouts(release, webhook), None)
            if first and first.victim == "release":
                return first
    return None


def _held(fix: Fix, early: lockout.Lockout) -> Problem:
    return REFUSED.at(
        fix.field,
        f"Still fails open: its configuration intercepts {early.what} before its CA arrives.",
        "If the release holds nothing that this webhook intercepts, name it in "
        "failure-policy.webhooks.",
    )


def _in_step_with_jobs(
    release: Release, configuration: Resource, outcomes: list[Outcome], policy: str
) -> Iterator[Outcome]:
    """A Job such as certgen's writes one policy over every webhook, after each apply."""
    fixes = [outcome for outcome in outcomes if isinstance(outcome, Fix)]
    yield from (outcome for outcome in outcomes if not isinstance(outcome, Fix))
    if not fixes:
        return
    wanted = "Ignore" if policy == "Ignore" else "Fail"
    peers = [c for kind in kinds.CONFIGURATIONS for c in release.find(kind, configuration.name)]
    edits: list[Edit] = []
    for container in release.containers_by_configured_name.get(configuration.name, ()):
        flag = container.profile.failure_policy_flag
        # Fail would also hit the webhooks that were refused or not chosen; empty leaves them be.
        others = sum(not w.fails_closed for c in peers for w in release.webhooks_of[c]) - len(fixes)
        if container.flags.value(flag) not in ("", wanted):
            own = container.flags.set(flag, "" if wanted == "Fail" and others else wanted)
            edits += own + cert_jobs.renamed_after(container.workload.resource, own)
    yield from (fix._replace(edits=[*fix.edits, *edits]) for fix in fixes)


def _through_flag(release: Release, operator: Operator, choice: Choice) -> Iterator[Outcome]:
    policy = choice.policy_for(operator)
    if policy == "Ignore" and operator.fails_closed:
        place, edits = operator.fail_on_error_flag.field, operator.fail_on_error_flag.set("false")
        yield Fix(OVERRULED, place, "failure-policy.policy is Ignore", edits)
    elif policy == "Fail" and operator.fail_on_error_flag and not choice.sets_flag:
        yield from fail_on_error.close(release, operator, choice, demanded=True)


RULE = Rule(POLICY_ID, __doc__, plan, HAZARDS, PolicyOptions)
