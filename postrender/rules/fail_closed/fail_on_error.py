"""Makes an operator that registers its webhook at run time fail closed, through its flag.

Such an operator has no `failurePolicy` in the render, so the rule sets the flag that makes it
register `Fail`. Spark's operator does not start with that flag unless it also has a namespace
selector. The rule takes the selector from the option `namespaceSelector`, else from the chart, else
it derives one from the job namespace. An empty object selector is narrowed to the pods that the
operator runs, unless its quota enforcement shares that selector.

The flag is not safe where no namespace selector can be found, or where an outage would block the
operator's own pod, a system namespace or another operator's pods. For those cases, `select=pods`
leaves the webhook at `Ignore` and adds a ValidatingAdmissionPolicy. That policy rejects a pod which
lacks what its application, such as a SparkApplication, asks for. It needs Kubernetes 1.30.
`postrender helm` adds it by default, if you may create one.

Either way the operator loses the right to delete its webhook configuration, which it would
otherwise do on exit. The release gains an empty webhook configuration, so that uninstall removes
it. An operator whose flags name a Service that the render lacks is left alone.

```diff
 apiVersion: v1
 kind: Service
 metadata: {name: spark, namespace: spark-operator}
 ---
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: spark, namespace: spark-operator}
 spec:
   template:
     spec:
       containers:
         - args:
             - -namespace=spark-jobs
             - -enable-webhook=true
             - -webhook-svc-name=spark
             - -webhook-config-name=spark
+            - -webhook-fail-on-error=true
+            - -webhook-namespace-selector=kubernetes.io/metadata.name=spark-jobs
```
"""

import re
from collections.abc import Iterator
from itertools import chain

from postrender.analysis import deployed, fail_closed, lockout, routing
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds, selectors
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Coverage
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.fail_closed import admission_policy, deregistration, owning, stale_pods
from postrender.rules.fail_closed.choice import FLAG_ID, FailClosedSettings, FlagOptions

OPEN = Hazard(
    "operator-fails-open",
    "warning",
    "A self-registered webhook is skipped when its server fails.",
    cause="The operator registers its webhook with failurePolicy Ignore unless a flag says "
    "otherwise.",
    repair="Render through postrender, which sets the flag with the selector that it needs.",
)
REFUSED = Hazard(
    "fail-on-error-refused",
    "warning",
    "The operator still fails open, since failing closed is not safe.",
    cause="No namespace selector follows from the flags, or it would cover the operator's own pod, "
    "a system namespace or another operator's pods.",
    repair="Pass --option fail-on-error.select=pods. Or run the jobs in separate namespaces, label "
    "those, and pass --option fail-on-error.namespaceSelector=KEY=VALUE.",
)
DERIVED = Hazard(
    "selector-derived",
    "info",
    "The namespace selector was derived from the job namespace.",
    cause="The operator does not start with fail-on-error and no namespace selector.",
    repair="Nothing, from Kubernetes 1.21. Before that, give the job namespace the label yourself.",
)
BROAD = Hazard(
    "outage-blocks-namespace",
    "info",
    "An outage blocks every pod in the selected namespaces.",
    cause="This version of the operator cannot select pods by label.",
    repair="Keep other workloads out of the job namespaces, or pass --option "
    "fail-on-error.select=pods.",
)
HAZARDS = (OPEN, REFUSED, DERIVED, BROAD)
_REASON = "an outage or a wrong certificate would admit pods unchanged"
GIVE_SELECTOR = "Label the job namespaces and set fail-on-error.namespaceSelector=KEY=VALUE."


def plan(release: Release, settings: RuleSettings) -> Iterator[Outcome]:
    """Makes each self-registering operator fail closed, and restarts pods with a stale CA.

    An operator whose profile has no fail-on-error flag is skipped. One for which the user asks for
    Ignore is only restarted, if it needs that.
    """
    choice = FailClosedSettings(settings)
    for operator in release.operators:
        if not operator.fail_on_error_flag:
            continue
        policy = choice.policy_for(operator)
        if policy != "Ignore":
            yield from make_fail_closed(release, operator, choice, demanded=policy == "Fail")
        yield from stale_pods.replace(release, operator)
    yield from _flags_in_shell_commands(release)


def make_fail_closed(
    release: Release, operator: Operator, choice: FailClosedSettings, *, demanded: bool
) -> Iterator[Outcome]:
    """Makes one operator fail closed, by its flag or by an admission policy, or says why not.

    A refusal stops the run with `demanded`, and also if the user has given `select=pods` or
    `namespaceSelector`. An operator that fails closed also loses the right to delete its webhook
    configuration, which becomes part of the release.
    """
    options = choice.flag
    is_asked = options.select == "pods" or bool(options.namespace_selector)
    has_flag = operator.fail_on_error_flag.is_on and bool(operator.namespace_selector_flag.value)
    is_protected = has_flag or bool(operator.admission_policy)
    if not is_protected or (is_asked and not operator.probe):
        outcome = _flag_or_policy(release, operator, options)
        if isinstance(outcome, Objection):
            if not operator.fails_closed:
                state = "still fails open"
            elif is_protected:
                state = "keeps its selector"
            else:
                state = "cannot start"
            remedy = outcome.remedy
            if options.select != "pods":
                remedy = _policy_advice(release, operator, options.namespace_selector) or remedy
            message = f"The operator {state}: {outcome.reason}."
            refusal = REFUSED.at(operator.fail_on_error_flag.field, message, remedy)
            yield refusal.fatal_if(demanded or is_asked)
            return
        yield outcome
        has_flag = has_flag or not (
            operator.admission_policy or admission_policy.is_added_by(outcome)
        )
    if not (operator.probe or release.skips(operator.resource, FLAG_ID)):
        yield from deregistration.prevent(release, operator)
    yield from owning.add_to_release(
        release, operator, is_asked=options.own, has_fail_policy=has_flag
    )


def _flag_or_policy(release: Release, operator: Operator, options: FlagOptions) -> Fix | Objection:
    """The fix that the option `select` asks for, or why it cannot be made.

    `auto` tries the flag first. It falls back to the admission policy only if no
    `namespaceSelector` was given, and the live cluster is known to accept the policy.
    """
    requested_selector = options.namespace_selector
    if options.select == "pods":
        return _add_admission_policy(release, operator, requested_selector)
    by_flag = _set_flag(release, operator, requested_selector)
    may_choose = options.select == "auto" and not requested_selector
    if isinstance(by_flag, Objection) and may_choose and _can_create_policy(release, operator):
        return _add_admission_policy(release, operator, requested_selector)
    return by_flag


def _can_create_policy(release: Release, operator: Operator) -> bool:
    """Whether the live cluster is known to accept an admission policy for this operator."""
    if (live := release.live) is None or not operator.container.profile.pods:
        return False
    is_deployed = deployed.has_admission_policy(release)
    return is_deployed or live.cluster.surroundings.may_create_policies is True


def _policy_advice(release: Release, operator: Operator, requested_selector: str) -> str:
    """The advice to use an admission policy, or "" where one would not work."""
    if isinstance(_add_admission_policy(release, operator, requested_selector), Objection):
        return ""
    advice = "Have an admission policy reject its incomplete pods, and no others"
    command = release.host.how_to_set(f"{FLAG_ID}.select=pods")
    if release.live and release.live.cluster.surroundings.may_create_policies is False:
        return f"{advice}: deploy as a user who may create a {admission_policy.KIND}."
    return f"{advice}. That needs Kubernetes 1.30. {command}"


def _add_admission_policy(
    release: Release, operator: Operator, requested_selector: str
) -> Fix | Objection:
    """The fix that adds an admission policy, or why it cannot be added.

    `requested_selector` is the option `namespaceSelector`, and may be empty.
    """
    selector_flag = operator.namespace_selector_flag
    flag = operator.fail_on_error_flag
    if objection := _missing_service(release, operator):
        return objection
    policy = admission_policy.edits(release, operator, requested_selector or selector_flag.value)
    if isinstance(policy, Objection):
        return policy._replace(remedy=policy.remedy or GIVE_SELECTOR)
    edits = list(policy)
    if requested_selector and requested_selector != selector_flag.value:
        if objection := _drops_used_namespaces(
            release, operator, selectors.parse_pairs(requested_selector) or ()
        ):
            return objection
        edits += selector_flag.set(requested_selector)
    if flag.is_on and (requested_selector or not selector_flag.value):
        # The flag needs a selector, and is safe only with one that the chart has chosen.
        edits += [edit._replace(action="update") for edit in flag.set("false")]
    if objection := fail_closed.fails_today(release, operator):
        return objection
    return Fix(OPEN, flag.field, _REASON, edits)


def _missing_service(release: Release, operator: Operator) -> Objection | None:
    """An objection if the operator's flags name a Service that the render does not have."""
    if not routing.lacks_operators_service(release, operator):
        return None
    service = operator.service
    return Objection(
        f"its flags name the Service {service.name} in {service.namespace or 'its namespace'}, "
        "which the render does not have, so every call could fail",
        "Correct the flags, or add the Service to the render.",
    )


def _set_flag(release: Release, operator: Operator, requested_selector: str) -> Fix | Objection:
    """The fix that turns on the fail-on-error flag with its selectors, or why that is not safe.

    `requested_selector` is the option `namespaceSelector`, and may be empty.
    """
    selector_flag = operator.namespace_selector_flag
    place = operator.fail_on_error_flag.field
    if objection := _missing_service(release, operator):
        return objection
    selector = requested_selector or selector_flag.value or _derived_selector(operator)
    if not selector:
        reason = "failing closed needs a namespace selector, and none follows from its flags"
        return Objection(reason, GIVE_SELECTOR)
    object_selector = _object_selector(operator)
    coverage = _safe_coverage(release, operator, selector, object_selector, requested_selector)
    if isinstance(coverage, Objection):
        return coverage
    edits = selector_flag.set(selector) if selector != selector_flag.value else []
    notes = []
    if edits and not requested_selector:
        message = (
            f"The webhook now selects namespaces by {selector}, a label that Kubernetes sets "
            "from 1.21."
        )
        remedy = "On an older cluster, add that label to the namespace yourself."
        notes.append(DERIVED.at(place, message, remedy))
    if object_selector != operator.object_selector_flag.value:
        edits += operator.object_selector_flag.set(object_selector)
    if not object_selector:
        message = (
            "While the operator is down, no pod of any kind can be created in the selected "
            "namespaces."
        )
        remedy = (
            _policy_advice(release, operator, requested_selector)
            or "Keep other workloads out of them."
        )
        notes.append(BROAD.at(place, message, remedy))
    if not operator.fail_on_error_flag.is_on:
        edits = operator.fail_on_error_flag.set("true") + edits
    return Fix(OPEN, place, _REASON, edits, notes)


def _joined(*texts: str) -> str:
    return ",".join(filter(None, texts))


def _derived_selector(operator: Operator) -> str:
    """A namespace selector for the operator's one job namespace, or "" if it has none."""
    watched = operator.watched_namespace_flag.value
    selector = f"{kinds.NAME_LABEL}={watched}"
    return selector if watched and selectors.parse_pairs(selector) else ""


def _object_selector(operator: Operator) -> str:
    """The object selector to set: the chart's or else the profile's, plus the operator's filter.

    The filter is the label selector that limits which applications the operator handles. The
    selector stays as it is unless the chart passes the flag for it, since only then is that flag
    known to exist. It also stays where the quota webhook is on, which would share it.
    """
    current = operator.object_selector_flag.value
    if not operator.object_selector_flag.is_passed or operator.validating_flag.is_on:
        return current
    wanted = current or operator.facts.object_selector
    if _includes_filter(operator, selectors.parse(wanted) or ()):
        return wanted
    # The filter takes `!=`, and this flag does not.
    return _joined(wanted, re.sub(r"!=\s*([\w.-]*)", r" notin (\1)", operator.filter_flag.value))


def _includes_filter(operator: Operator, objects: Selector) -> bool:
    """Whether an object selector has every term of the operator's filter on applications.

    The server answers with an error for a pod whose application its filter hides.
    """
    application_filter = selectors.parse(operator.filter_flag.value)
    return application_filter is not None and set(application_filter) <= set(objects)


def _safe_coverage(
    release: Release,
    operator: Operator,
    selector: str,
    object_selector: str,
    requested_selector: str,
) -> Coverage | Objection:
    """What the webhook would intercept with these selectors, or why failing closed is not safe."""
    namespaces = selectors.parse_pairs(selector) if selector else ()
    if namespaces is None:
        return Objection("its namespace selector is not of the form KEY=VALUE", GIVE_SELECTOR)
    if not (operator.workload.namespace or operator.service.namespace):
        return Objection(
            "the input does not tell its namespace, so it might block its own pod",
            "Pass --namespace.",
        )
    coverage = operator.coverage_with(namespaces, selectors.parse(object_selector) or ())
    if not _includes_filter(operator, coverage.objects):
        return Objection(
            f"it would reject the pods that -{operator.filter_flag.name} leaves to other operators",
            "Give each operator job namespaces of its own, in place of that filter.",
        )
    charts_selector = operator.namespace_selector_flag.value
    is_the_charts = charts_selector and requested_selector in ("", charts_selector)
    if not is_the_charts and (objection := _drops_used_namespaces(release, operator, namespaces)):
        return objection
    blocked_own_pods = lockout.server_pod_lockouts(
        release, coverage, operator.service, [operator.workload]
    )
    lockouts = chain(blocked_own_pods, lockout.system_lockouts(release, coverage))
    if (blocked := next(lockouts, None)) is not None:
        return Objection(
            f"failing closed would block {blocked.what} whenever it is down",
            f"Run the jobs outside {blocked.namespace}, and select only their namespaces.",
        )
    failing = fail_closed.fails_today(release, operator)
    return failing or owning.objection(release, operator) or coverage


def _drops_used_namespaces(
    release: Release, operator: Operator, selector: Selector
) -> Objection | None:
    """An objection if the selector leaves out a namespace in use whose pods are mutated today.

    A namespace is in use if it holds the operator's custom resources. Only a live cluster shows
    that.
    """
    if (live := release.live) is None:
        return None
    running = deployed.same_operator(release, operator) or operator
    selected_today = running.coverage.namespaces
    watched = operator.watched_namespace_flag.value
    left_out = [
        name
        for name, labels in live.namespaces_in_use(operator.container.profile).items()
        if watched in ("", name)
        and selectors.matches(selected_today, labels)
        and not selectors.matches(selector, labels)
    ]
    if not left_out:
        return None
    return Objection(
        f"its selector would leave out {', '.join(left_out)}, where it has custom resources",
        "Give those namespaces the label, or choose a selector that they match.",
    )


def _flags_in_shell_commands(release: Release) -> Iterator[Problem]:
    """Reports each operator whose flags are inside a shell command, where they cannot be edited."""
    for workload in release.workloads.values():
        for container in workload.containers:
            script = " ".join(word for word in container.args if " -" in word)
            if script and not container.profile.registers and not workload.is_job:
                flags = {
                    word.lstrip("-").partition("=")[0] for word in script.split() if word[0] == "-"
                }
                facts = release.profiles.for_container("", flags, []).registers
                if facts and (not facts.enabled_flag or facts.enabled_flag in flags):
                    yield REFUSED.at(
                        container.field,
                        "The operator's flags are inside a shell command, where no rule can "
                        "safely edit them.",
                        "Pass each flag as its own item of args.",
                    )


RULE = Rule(
    FLAG_ID,
    __doc__,
    plan,
    (*HAZARDS, *owning.HAZARDS, *deregistration.HAZARDS, *stale_pods.HAZARDS),
    FlagOptions,
)
