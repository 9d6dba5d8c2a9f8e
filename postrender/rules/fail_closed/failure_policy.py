"""Sets `failurePolicy: Fail` wherever an outage could not then lock up the cluster.

- `auto` refuses when the webhook would block built-in resources in a system namespace, what the
  control plane or its own pods need, or an object of this release. It leaves DELETE-only
  webhooks alone. A namespace is taken to have its name label and any labels rendered for it.
- `Fail` also adds the namespace exclusions that make it safe, and exits 2 where none can.
- `Ignore` sets that, and turns fail-on-error off.

A webhook that already fails closed keeps its selectors. On an operator that registers its own
webhook, the policy is carried out through its flag.
"""

from collections import defaultdict
from collections.abc import Iterator

from postrender.analysis import certificates, lockout
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import Webhook
from postrender.kube.workloads import Container
from postrender.rules.base import Chosen, Rule
from postrender.rules.fail_closed import fail_on_error
from postrender.rules.fail_closed.choice import (
    POLICY_ID,
    Choice,
    PolicyOptions,
)

OPEN = Hazard(
    "fails-open", "warning", "A webhook is skipped when its server fails, and nothing reports it."
)
REFUSED = Hazard(
    "fail-closed-refused",
    "warning",
    "A webhook still fails open, since failing closed is not safe.",
)
EXCLUDED = Hazard(
    "namespaces-excluded", "info", "Namespaces were excluded from a webhook to make Fail safe."
)
OVERRULED = Hazard(
    "policy-overruled", "info", "The failure policy differs from the one that was asked for."
)
CONTROLLED = Hazard(
    "policy-owned-by-controller",
    "warning",
    "A controller rewrites failurePolicy, so applies conflict with it.",
)


def plan(release: Release, chosen: Chosen) -> Iterator[Outcome]:
    choice = Choice(chosen)
    choice.require_matches(release)
    policy, demanded = choice.policy, choice.is_demanded
    for configuration, webhooks in release.webhooks_of.items():
        covered = filter(choice.covers, webhooks)
        differing = [webhook for webhook in covered if webhook.fails_closed == (policy == "Ignore")]
        if differing and release.profile_of(configuration).owns_failure_policy:
            yield from (_controlled(webhook).fatal_if(demanded) for webhook in differing)
            continue
        outcomes = [_decide(release, webhook, policy, demanded) for webhook in differing]
        refused = [w for w, o in zip(differing, outcomes, strict=True) if isinstance(o, Problem)]
        if not demanded and (early := _needed_before_its_ca(release, refused)):
            outcomes = [_held(o, early) if isinstance(o, Fix) else o for o in outcomes]
        yield from _in_step_with_jobs(release, configuration, [o for o in outcomes if o], policy)
    for operator in release.operators:
        yield from _through_flag(release, operator, choice)


def _controlled(webhook: Webhook) -> Problem:
    return CONTROLLED.at(
        webhook.field / "failurePolicy",
        "Left as it is: the controller sets failurePolicy itself, so a rendered value is "
        "overwritten, and conflicts under server-side apply.",
        "Use the chart's own setting, and have Argo CD ignore that field.",
    )


def _decide(release: Release, webhook: Webhook, policy: str, demanded: bool) -> Outcome | None:
    field = webhook.field / "failurePolicy"
    if policy == "Ignore":
        return Fix(OVERRULED, field, "failure-policy.policy is Ignore", field.set("Ignore"))
    if webhook.coverage.only_deletes and not demanded:
        return None
    excluded: dict[str, None] = {}
    for blocked in lockout.lockouts(
        release, webhook.coverage, webhook.service, release.behind(webhook.service)
    ):
        if policy != "Fail" or not blocked.namespace:
            if blocked.namespace and policy != "Fail":
                remedy = (
                    "Set failure-policy.policy=Fail to exclude the namespaces at risk, or "
                    "narrow the webhook in the chart."
                )
            else:
                remedy = (
                    "Narrow the webhook's rules or objectSelector in the chart, or choose "
                    "others with failure-policy.webhooks."
                )
            message = (
                f"Still fails open: with Fail, it would block {blocked.what} whenever its server "
                "is down or has no CA yet."
            )
            return REFUSED.at(field, message, remedy).fatal_if(demanded)
        excluded[blocked.namespace] = None
    edits, notes = field.set("Fail"), []
    if excluded:
        term = {"key": kinds.NAME_LABEL, "operator": "NotIn", "values": sorted(excluded)}
        edits += (webhook.field / "namespaceSelector" / "matchExpressions").append(term)
        message = (
            f"To make Fail safe, the webhook is no longer called for {', '.join(sorted(excluded))}."
        )
        notes.append(EXCLUDED.at(field, message, "Keep objects that need it in other namespaces."))
    return Fix(
        OPEN, field, "an outage or a wrong certificate would admit objects unchanged", edits, notes
    )


def _needed_before_its_ca(release: Release, refused: list[Webhook]) -> lockout.Lockout | None:
    """A chart that installs objects ahead of its caBundle has chosen Ignore for the whole set."""
    for webhook in refused:
        if certificates.is_blank(webhook.client / "caBundle"):
            servers = release.behind(webhook.service)
            first = next(
                lockout.lockouts(release, webhook.coverage, webhook.service, servers), None
            )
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


def _policy_writers(release: Release) -> dict[str, list[Container]]:
    found = defaultdict(list)
    for workload in release.workloads.values():
        for container in workload.containers:
            if container.flags.value(container.profile.failure_policy_flag):
                for key in container.profile.name_keys:
                    found[container.setting(key)].append(container)
    return found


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
    for container in release.analysis(_policy_writers).get(configuration.name, ()):
        flag = container.profile.failure_policy_flag
        # Fail would also hit the webhooks that were refused or not chosen; empty leaves them be.
        others = sum(not w.fails_closed for c in peers for w in release.webhooks_of[c]) - len(fixes)
        if container.flags.value(flag) != wanted:
            edits += container.flags.set(flag, "" if wanted == "Fail" and others else wanted)
    yield from (fix._replace(edits=[*fix.edits, *edits]) for fix in fixes)


def _through_flag(release: Release, operator: Operator, choice: Choice) -> Iterator[Outcome]:
    policy = choice.policy_for(operator)
    if policy == "Ignore" and operator.fails_closed:
        place, edits = operator.fail_on_error_flag.field, operator.fail_on_error_flag.set("false")
        yield Fix(OVERRULED, place, "failure-policy.policy is Ignore", edits)
    elif policy == "Fail" and operator.fail_on_error_flag and not choice.sets_flag:
        yield from fail_on_error.close(release, operator, choice, demanded=True)


RULE = Rule(
    POLICY_ID, __doc__, plan, (OPEN, REFUSED, EXCLUDED, OVERRULED, CONTROLLED), PolicyOptions
)
