"""Reports webhooks that fail open. It is a warning only if a deploy would make them fail closed."""

from collections.abc import Iterator

from postrender.analysis import fail_closed, rollouts
from postrender.analysis.certificates import origin
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.installs import POLICIES_SINCE
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Objection, Problem
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.kubectl import ApiError
from postrender.cluster.snapshot import Snapshot
from postrender.hazards import doctor as hazards
from postrender.kube import kinds
from postrender.kube.host import HELM, Host
from postrender.kube.resource import Field
from postrender.kube.webhooks import Webhook
from postrender.rules.base import RuleSettings
from postrender.rules.fail_closed import admission_policy, fail_on_error, failure_policy
from postrender.rules.fail_closed.choice import FailClosedSettings

_FAILS_OPEN = (
    "The webhook fails open: whenever a call fails, the object is admitted unchanged and nothing "
    "reports it."
)
_DEPLOY = "Deploy the release through postrender."
_SAFE_ROLLOUT = "Deploy the release through postrender with `--option safe-rollout.enabled=true`."
_SET_BY_CONTROLLER = Objection(
    "its controller sets the policy", "Use the chart's own setting for that."
)
_FAILING = Objection("its calls fail, so Fail would reject every request", "Repair that first.")
_UNPROVEN = Objection(
    "no probe can reach it and no Secret shows its certificate, so nothing proves that calls work",
    "Try it with an object of your own, then set failurePolicy: Fail by the chart's value.",
)
_LEFT_BY_OPTIONS = Objection(
    "the options of its last deploy left it so", "Take out the option that turns the rule off."
)


def problems(
    snapshot: Snapshot,
    endpoint: WebhookEndpoint,
    webhook: Webhook,
    *,
    is_failing: bool,
    is_unproven: bool,
) -> Iterator[Problem]:
    """Reports a webhook that fails open, or a fail-closed one whose rollouts are unprotected.

    A fail-open webhook is not reported if it intercepts only DELETE, or if its operator's admission
    policy is in place. `is_failing` says that its calls fail or soon will. `is_unproven` says that
    a deploy would find no evidence that they work.
    """
    if webhook.fails_closed:
        for server in snapshot.servers(endpoint):
            for problem in rollouts.unprotected(snapshot.release, server):
                yield problem._replace(remedy=_SAFE_ROLLOUT)
        return
    if webhook.coverage.only_deletes:
        return
    place = webhook.field / "failurePolicy"
    objection: Objection | None
    operators = snapshot.registrars(endpoint)
    for operator in operators:
        if operator.admission_policy:
            yield from _missing_admission_policy(snapshot, place, operator.admission_policy)
            return
    if is_failing:
        objection, remedy = _FAILING, ""
    elif operators:
        objection, remedy = _assess_self_registered(snapshot, operators)
    else:
        objection, remedy = _assess_rendered(snapshot, endpoint, webhook)
    if is_unproven:
        objection = objection or _UNPROVEN
    if objection:
        message = f"The webhook fails open, and postrender leaves it so: {objection.reason}."
        yield hazards.LEFT_OPEN.at(place, message, objection.remedy)
    else:
        yield failure_policy.OPEN.at(place, _FAILS_OPEN, remedy)


def _missing_admission_policy(snapshot: Snapshot, place: Field, name: str) -> Iterator[Problem]:
    """Reports an operator's ValidatingAdmissionPolicy, or its binding, that is gone.

    A webhook may stay at Ignore while an admission policy rejects the pods that it missed.
    """
    for kind in admission_policy.KINDS:
        collection = builtin.collection(f"{kinds.ADMISSION_GROUP}/v1", kind)
        try:
            if snapshot.connection.get(collection, "", name) is None:
                message = f"{_FAILS_OPEN} The {kind} {name}, which rejected such pods, is gone."
                yield failure_policy.OPEN.at(place, message, _DEPLOY)
                return
        except ApiError as error:
            message = f"Could not check the admission policy: {error}."
            yield hazards.SKIPPED.at(place, message, "Run again as a user who may read it.")
            return


def _assess_self_registered(
    snapshot: Snapshot, operators: list[Operator]
) -> tuple[Objection | None, str]:
    """Why a deploy would leave an operator's own webhook failing open, or else the remedy.

    It asks the rule fail-on-error, as if the operator and its Service were a render.
    """
    operator = min(operators, key=lambda each: each.resource.kind == "Pod")
    if not operator.fail_on_error_flag:
        return _SET_BY_CONTROLLER, ""
    history, profiles = snapshot.history_of(operator.resource), snapshot.release.profiles
    host = HELM if history else Host()
    services = snapshot.release.find("Service", operator.service.name, operator.service.namespace)
    alone = Release([operator.resource, *services], operator.resource.namespace, host, profiles)
    defaults = FailClosedSettings(RuleSettings(frozenset({fail_on_error.RULE.id}), {}))
    for outcome in fail_on_error.make_fail_closed(alone, operator, defaults, demanded=False):
        if isinstance(outcome, Problem) and outcome.hazard is fail_on_error.REFUSED:
            has_policies = (snapshot.connection.version or POLICIES_SINCE) >= POLICIES_SINCE
            remedy = outcome.remedy if has_policies else fail_on_error.GIVE_SELECTOR
            return None, f"{_DEPLOY} {remedy}"
    if history and history.uses_postrender and not operator.fails_closed:
        return _LEFT_BY_OPTIONS, ""
    return None, f"{_DEPLOY} Its rule fail-on-error makes the webhook fail closed."


def _assess_rendered(
    snapshot: Snapshot, endpoint: WebhookEndpoint, webhook: Webhook
) -> tuple[Objection | None, str]:
    """Why a deploy would leave a chart's webhook failing open, or else the remedy.

    The rule failure-policy judges a render. Helm stores the last one, and without that the live
    objects stand in.
    """
    profile = snapshot.release.profile_of(webhook.resource)
    if profile.owns_failure_policy or profile.registers_unseen:
        return _SET_BY_CONTROLLER, ""
    history = snapshot.history_behind(endpoint)
    if history is None:
        remedy = f"{_DEPLOY} Its rule failure-policy sets Fail, or says what prevents it."
        return fail_closed.objection(_as_rendered(snapshot, endpoint), webhook), remedy
    render = history.render
    for configuration in render.find(webhook.resource.kind, webhook.resource.name):
        for rendered in render.webhooks_of[configuration]:
            if rendered.name == webhook.name:
                if rendered.fails_closed:
                    return _SET_BY_CONTROLLER._replace(
                        reason="something changed it after the deploy"
                    ), ""
                objection = fail_closed.objection(render, rendered)
                remedy = f"{_DEPLOY} Its rule failure-policy sets failurePolicy: Fail."
                return objection or (_LEFT_BY_OPTIONS if history.uses_postrender else None), remedy
    return _SET_BY_CONTROLLER, ""


def _as_rendered(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Release:
    """The endpoint's live objects that a chart would have rendered, as a Release."""
    namespace = endpoint.service.namespace if endpoint.service else ""
    resources = [endpoint.resource, *(server.resource for server in snapshot.servers(endpoint))]
    resources += snapshot.certificates_of(endpoint)
    if endpoint.service:
        resources += snapshot.release.find("Service", endpoint.service.name, namespace)
    for secret in snapshot.secrets(endpoint):
        if origin.of_live_secret(snapshot.release, secret, endpoint.service) == "render":
            resources += secret.objects
    return Release(resources, namespace, Host(), snapshot.release.profiles)
