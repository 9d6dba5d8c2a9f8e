"""Finds settings of a webhook that cost time or miss requests."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.rbac import configuration_kinds
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.selectors import labels_matching, matches
from postrender.kube.webhooks import WRITES, Webhook

INVALID_TIMEOUT = Hazard(
    "timeout-invalid",
    "error",
    "timeoutSeconds is outside 1 to 30.",
    cause="The API server accepts 1 to 30 seconds.",
    repair="Set timeoutSeconds between 1 and 30.",
)
LONG_TIMEOUT = Hazard(
    "timeout-long",
    "info",
    "timeoutSeconds is unset or over 15.",
    cause="The default is 10 seconds, and 30 in v1beta1.",
    repair="Set timeoutSeconds to a few seconds.",
)
ADD_UP = Hazard(
    "timeouts-add-up",
    "warning",
    "The timeouts of mutating webhooks on one request outlast the request.",
    cause="They are called in turn, and the API server gives up on a write after 34 seconds. When "
    "packets are dropped, the request fails although each webhook fails open.",
    repair="Lower timeoutSeconds until they add up to less than 30.",
)
ANY_SCOPE = Hazard(
    "scope-wildcard",
    "info",
    "A rule on any resource covers both scopes.",
    cause="The rule's scope is * or unset.",
    repair="Set scope to Namespaced, unless cluster-scoped objects are meant.",
)
UNSCOPED = Hazard(
    "no-selector",
    "info",
    "No selector or condition narrows the webhook.",
    cause="The webhook has rules and nothing else.",
    repair="Add a namespaceSelector, an objectSelector or matchConditions.",
)
EXACT = Hazard(
    "match-policy-exact",
    "info",
    "matchPolicy: Exact misses other API versions.",
    cause="It is set, or is v1beta1's default.",
    repair="Set matchPolicy to Equivalent.",
)
SIDE_EFFECTS = Hazard(
    "side-effects",
    "warning",
    "Side effects are undeclared, or happen on dry runs.",
    cause="sideEffects is missing, Some or Unknown.",
    repair="Set sideEffects to None or NoneOnDryRun.",
)
ORDER = Hazard(
    "no-reinvocation",
    "info",
    "A mutating webhook on pods is not called again after later webhooks.",
    cause="reinvocationPolicy is Never by default.",
    repair="Set reinvocationPolicy to IfNeeded, if the mutation is idempotent.",
)
EARLY = Hazard(
    "registered-before-server",
    "info",
    "A fail-closed webhook is registered by a hook, before its server.",
    cause="The configuration is a pre-install hook.",
    repair="Make the configuration an ordinary resource, or a post-install hook.",
)
WRITE_ACCESS = Hazard(
    "broad-write-access",
    "info",
    "A role may rewrite every webhook configuration.",
    cause="The rule has no resourceNames.",
    repair="Limit the rule to the release's webhook configurations, with resourceNames.",
)
HAZARDS = (
    INVALID_TIMEOUT,
    LONG_TIMEOUT,
    ADD_UP,
    ANY_SCOPE,
    UNSCOPED,
    EXACT,
    SIDE_EFFECTS,
    ORDER,
    EARLY,
    WRITE_ACCESS,
)
# The API server gives up on a write after this time, admission included.
_REQUEST_SECONDS = 34


def find(release: Release) -> Iterator[Problem]:
    """Reports costly settings, timeouts that add up, and roles that may rewrite any webhook."""
    for webhook in release.webhooks:
        yield from _check_settings(webhook)
        yield from _check_scope_and_order(webhook)
    yield from timeouts(release)
    if release.all_webhooks:
        yield from _broad_write_access(release)


def timeouts(release: Release) -> Iterator[Problem]:
    """Reports mutating webhooks whose timeouts on one request add up to more than the request has.

    A webhook that fails closed would reject the request anyway, so it does not count. Nor does one
    with `matchConditions`, which postrender cannot evaluate.
    """
    by_group = defaultdict(list)
    for webhook in release.webhooks:
        has_conditions = (webhook.field / "matchConditions").value
        if webhook.is_mutating and not (webhook.fails_closed or has_conditions):
            for group in webhook.coverage.groups:
                by_group[group].append(webhook)
    for group, webhooks in sorted(by_group.items()):
        candidates = dict.fromkeys([*webhooks, *by_group.get("*", ())])
        named = {
            name for each in webhooks for rule in each.coverage.rules for name in rule.resources
        }
        for resource, operation in product(sorted(named), WRITES):
            called = [
                each
                for each in candidates
                if each.coverage.intercepts(group, resource, (operation,))
            ]
            slow = _exceeding_request_timeout(called)
            for webhook in slow:
                message = (
                    f"On one request these webhooks wait {sum(each.timeout for each in slow)} s in "
                    f"all. If they hang, it fails after {_REQUEST_SECONDS} s, though they fail "
                    "open."
                )
                yield ADD_UP.at(webhook.field / "timeoutSeconds", message)


def _exceeding_request_timeout(called: list[Webhook]) -> list[Webhook]:
    """Webhooks that one object would all match, and whose timeouts together outlast the request.

    For each webhook, it tries an object with only the labels that this webhook asks for.
    """
    for namespace_selector, object_selector in dict.fromkeys(
        (each.coverage.namespaces, each.coverage.objects) for each in called
    ):
        namespace_labels = labels_matching(namespace_selector, {})
        object_labels = labels_matching(object_selector, {})
        together = [
            webhook
            for webhook in called
            if matches(webhook.coverage.namespaces, namespace_labels)
            and matches(webhook.coverage.objects, object_labels)
        ]
        if sum(webhook.timeout for webhook in together) >= _REQUEST_SECONDS:
            return together
    return []


def _broad_write_access(release: Release) -> Iterator[Problem]:
    """Reports ClusterRole rules that may change webhook configurations of any name."""
    for role in release.of_kind("ClusterRole"):
        if not role.may_contain(b"admissionregistration", b"*"):
            continue
        for rule in (role / "rules").items():
            writes = not {"*", "update", "patch", "delete"}.isdisjoint(rule.as_str_list("verbs"))
            if writes and configuration_kinds(rule) and not (rule / "resourceNames").value:
                message = (
                    "Whoever holds this role can switch off or redirect any webhook in the cluster."
                )
                yield WRITE_ACCESS.at(rule, message)


def _check_settings(webhook: Webhook) -> Iterator[Problem]:
    """Reports a webhook's `timeoutSeconds`, `matchPolicy` and `sideEffects` where they do harm."""
    timeout = webhook.field / "timeoutSeconds"
    if not 1 <= webhook.timeout <= 30:
        yield INVALID_TIMEOUT.at(timeout, "The API server rejects this timeout.")
    elif not timeout or webhook.timeout > 15:
        message = f"A hanging server holds each request for the whole timeout, {webhook.timeout} s."
        yield LONG_TIMEOUT.at(timeout, message)
    if webhook.match_policy == "Exact":
        message = "A request in another API version of the same resource passes unseen."
        yield EXACT.at(webhook.field / "matchPolicy", message)
    effects = webhook.field / "sideEffects"
    if effects.text() not in ("None", "NoneOnDryRun"):
        message = (
            "The v1 API rejects this webhook, and older ones reject every dry run that it "
            "intercepts."
        )
        yield SIDE_EFFECTS.at(effects, message)


def _check_scope_and_order(webhook: Webhook) -> Iterator[Problem]:
    """Notes a webhook that matches more requests than it may need, or that comes too early.

    Too early is a mutating webhook on pods without reinvocation, or a fail-closed webhook that a
    pre-install hook registers.
    """
    coverage, field = webhook.coverage, webhook.field
    for rule in (field / "rules").items():
        wildcard = any(name.startswith("*") for name in rule.as_str_list("resources"))
        if (rule / "scope").text() == "*" or (wildcard and not rule / "scope"):
            message = (
                "The rule also matches cluster-scoped objects, which no namespaceSelector can "
                "exclude."
            )
            yield ANY_SCOPE.at(rule / "scope", message)
    if not (coverage.namespaces or coverage.objects or (field / "matchConditions").value):
        message = "Every matching request in the cluster waits for this webhook."
        yield UNSCOPED.at(field, message)
    reinvocation = field / "reinvocationPolicy"
    if (
        webhook.is_mutating
        and coverage.intercepts("", "pods")
        and reinvocation.text() != "IfNeeded"
    ):
        message = "Containers that a later webhook adds to the pod miss this mutation."
        yield ORDER.at(reinvocation, message)
    if webhook.fails_closed and "pre-install" in hooks.events(webhook.resource):
        message = "On install, matching requests fail until the server is up."
        yield EARLY.at(field, message)
