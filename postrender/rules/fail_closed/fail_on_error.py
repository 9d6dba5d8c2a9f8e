"""Makes an operator that registers its own webhook fail closed, through its flag.

The flag always comes with a namespace selector, since Spark's operator does not start without
one: the option's, else the chart's, else one derived from the job namespace. An empty object
selector is narrowed to the operator's own kind of pod, unless quota enforcement shares it.

The flag is not safe where no selector exists, or where an outage would block the operator's own
pod, a system namespace or another operator's pods. For those, `select=pods` leaves the webhook at
`Ignore` and adds a ValidatingAdmissionPolicy, which rejects a pod that lacks what its application
asks for. That needs Kubernetes 1.30. `postrender helm` does it unasked, where you may create one.

Either way the operator loses the right to delete its webhook configuration, so that it cannot
deregister on exit. The release gains an empty configuration for uninstall to remove. An operator
whose flags name a Service that the render lacks is left alone.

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

from postrender.analysis import fail_closed, lockout, routing
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds, selectors
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Coverage
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.fail_closed import admission_policy, deregistration, owning, stale_pods
from postrender.rules.fail_closed.choice import FLAG_ID, Choice, FlagOptions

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
    repair="Set fail-on-error.select=pods. Or run the jobs in namespaces of their own, label "
    "those, and set fail-on-error.namespaceSelector=KEY=VALUE.",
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
    repair="Keep other workloads out of the job namespaces, or set fail-on-error.select=pods.",
)
HAZARDS = (OPEN, REFUSED, DERIVED, BROAD)
_REASON = "an outage or a wrong certificate would admit pods unchanged"
GIVE_SELECTOR = "Label the job namespaces and set fail-on-error.namespaceSelector=KEY=VALUE."


def plan(release: Release, chosen: RuleSettings) -> Iterator[Outcome]:
    choice = Choice(chosen)
    for operator in release.operators:
        if not operator.fail_on_error_flag:
            continue
        policy = choice.policy_for(operator)
        if policy != "Ignore":
            yield from close(release, operator, choice, demanded=policy == "Fail")
        yield from stale_pods.replace(release, operator)
    yield from _unreadable(release)


def close(
    release: Release, operator: Operator, choice: Choice, *, demanded: bool
) -> Iterator[Outcome]:
    """Protects the operator's pods, by its flag or by an admission policy, or says why not."""
    options = choice.flag
    is_asked = options.select == "pods" or bool(options.namespace_selector)
    has_flag = operator.fail_on_error_flag.is_on and bool(operator.namespace_selector_flag.value)
    is_closed = has_flag or bool(operator.admission_policy)
    if not is_closed or (is_asked and not operator.probe):
        outcome = _protection(release, operator, options)
        if isinstance(outcome, Objection):
            state = "still fails open"
            if operator.fails_closed:
                state = "keeps its selector" if is_closed else "cannot start"
            remedy = outcome.remedy
            if options.select != "pods":
                remedy = _cure(release, operator, options.namespace_selector) or remedy
            message = f"The operator {state}: {outcome.reason}."
            refusal = REFUSED.at(operator.fail_on_error_flag.field, message, remedy)
            yield refusal.fatal_if(demanded or is_asked)
            return
        yield outcome
        has_flag = has_flag or not (operator.admission_policy or admission_policy.is_in(outcome))
    if not (operator.probe or release.skips(operator.resource, FLAG_ID)):
        yield from deregistration.prevent(release, operator)
    yield from owning.own(release, operator, is_asked=options.own, blocks=has_flag)


def _protection(release: Release, operator: Operator, options: FlagOptions) -> Fix | Objection:
    chosen = options.namespace_selector
    if options.select == "pods":
        return _by_policy(release, operator, chosen)
    by_flag = _by_namespaces(release, operator, chosen)
    may_choose = options.select == "auto" and not chosen
    if isinstance(by_flag, Objection) and may_choose and _can_create_policy(release, operator):
        return _by_policy(release, operator, chosen)
    return by_flag


def _can_create_policy(release: Release, operator: Operator) -> bool:
    if (live := release.live) is None or not operator.container.profile.pods:
        return False
    is_deployed = any(each.admission_policy for each in live.deployed.release.operators)
    return is_deployed or live.cluster.surroundings.may_create_policies is True


def _cure(release: Release, operator: Operator, chosen: str) -> str:
    """The advice to use an admission policy, where one would work."""
    if isinstance(_by_policy(release, operator, chosen), Objection):
        return ""
    advice = "Have an admission policy reject its incomplete pods, and no others"
    command = release.host.how_to_set(f"{FLAG_ID}.select=pods")
    if release.live and release.live.cluster.surroundings.may_create_policies is False:
        return f"{advice}: deploy as a user who may create a {admission_policy.KIND}."
    return f"{advice}. That needs Kubernetes 1.30. {command}"


def _by_policy(release: Release, operator: Operator, chosen: str) -> Fix | Objection:
    given, flag = operator.namespace_selector_flag, operator.fail_on_error_flag
    if objection := _missing_service(release, operator):
        return objection
    policy = admission_policy.edits(release, operator, chosen or given.value)
    if isinstance(policy, Objection):
        return policy._replace(remedy=policy.remedy or GIVE_SELECTOR)
    edits = list(policy)
    if chosen and chosen != given.value:
        if objection := _leaves_out(release, operator, selectors.parse_pairs(chosen) or ()):
            return objection
        edits += given.set(chosen)
    if flag.is_on and (chosen or not given.value):
        # The flag needs a selector, and is safe only with one that the chart has chosen.
        edits += [edit._replace(action="update") for edit in flag.set("false")]
    if objection := fail_closed.fails_today(release, operator.original_name):
        return objection
    return Fix(OPEN, flag.field, _REASON, edits)


def _missing_service(release: Release, operator: Operator) -> Objection | None:
    if not routing.lacks_operators_service(release, operator):
        return None
    service = operator.service
    return Objection(
        f"its flags name the Service {service.name} in {service.namespace or 'its namespace'}, "
        "which the render does not have, so every call could fail",
        "Correct the flags, or add the Service to the render.",
    )


def _by_namespaces(release: Release, operator: Operator, chosen: str) -> Fix | Objection:
    given, place = operator.namespace_selector_flag, operator.fail_on_error_flag.field
    if objection := _missing_service(release, operator):
        return objection
    selector = chosen or given.value or _derived_selector(operator)
    if not selector:
        reason = "failing closed needs a namespace selector, and none follows from its flags"
        return Objection(reason, GIVE_SELECTOR)
    objects = _object_selector(operator)
    coverage = _safe_coverage(release, operator, selector, objects, chosen)
    if isinstance(coverage, Objection):
        return coverage
    edits, notes = given.set(selector) if selector != given.value else [], []
    if edits and not chosen:
        message = (
            f"The webhook now selects namespaces by {selector}, a label that Kubernetes sets "
            "from 1.21."
        )
        remedy = "On an older cluster, add that label to the namespace yourself."
        notes.append(DERIVED.at(place, message, remedy))
    if objects != operator.object_selector_flag.value:
        edits += operator.object_selector_flag.set(objects)
    if not objects:
        message = (
            "While the operator is down, no pod of any kind can be created in the selected "
            "namespaces."
        )
        remedy = _cure(release, operator, chosen) or "Keep other workloads out of them."
        notes.append(BROAD.at(place, message, remedy))
    if not operator.fail_on_error_flag.is_on:
        edits = operator.fail_on_error_flag.set("true") + edits
    return Fix(OPEN, place, _REASON, edits, notes)


def _joined(*texts: str) -> str:
    return ",".join(filter(None, texts))


def _derived_selector(operator: Operator) -> str:
    watched = operator.watched_namespace_flag.value
    selector = f"{kinds.NAME_LABEL}={watched}"
    return selector if watched and selectors.parse_pairs(selector) else ""


def _object_selector(operator: Operator) -> str:
    """Only a flag that the chart passes is known to exist. The quota webhook would share it."""
    current = operator.object_selector_flag.value
    if not operator.object_selector_flag.is_passed or operator.validating_flag.is_on:
        return current
    wanted = current or operator.facts.object_selector
    if _keeps_to_filter(operator, selectors.parse(wanted) or ()):
        return wanted
    # The filter takes `!=`, and this flag does not.
    return _joined(wanted, re.sub(r"!=\s*([\w.-]*)", r" notin (\1)", operator.filter_flag.value))


def _keeps_to_filter(operator: Operator, objects: Selector) -> bool:
    """The server answers with an error for a pod whose application its filter hides."""
    own = selectors.parse(operator.filter_flag.value)
    return own is not None and set(own) <= set(objects)


def _safe_coverage(
    release: Release, operator: Operator, selector: str, objects: str, chosen: str
) -> Coverage | Objection:
    namespaces = selectors.parse_pairs(selector) if selector else ()
    if namespaces is None:
        return Objection("its namespace selector is not of the form KEY=VALUE", GIVE_SELECTOR)
    if not (operator.workload.namespace or operator.service.namespace):
        return Objection(
            "the input does not tell its namespace, so it might block its own pod",
            "Pass --namespace.",
        )
    coverage = operator.coverage(namespaces, selectors.parse(objects) or ())
    if not _keeps_to_filter(operator, coverage.objects):
        return Objection(
            f"it would reject the pods that -{operator.filter_flag.name} leaves to other operators",
            "Give each operator job namespaces of its own, in place of that filter.",
        )
    given = operator.namespace_selector_flag.value
    is_the_charts = given and chosen in ("", given)
    if not is_the_charts and (objection := _leaves_out(release, operator, namespaces)):
        return objection
    own = lockout.own_pods(release, coverage, operator.service, [operator.workload])
    for blocked in chain(own, lockout.system(release, coverage)):
        return Objection(
            f"failing closed would block {blocked.what} whenever it is down",
            f"Run the jobs outside {blocked.namespace}, and select only their namespaces.",
        )
    failing = fail_closed.fails_today(release, operator.original_name)
    return failing or owning.objection(release, operator) or coverage


def _leaves_out(release: Release, operator: Operator, wanted: Selector) -> Objection | None:
    """Objects if pods that are mutated today, in a namespace in use, would no longer be."""
    if (live := release.live) is None:
        return None
    before = live.in_deployed(operator.resource)
    deployed = next(
        (each for each in live.deployed.release.operators if each.resource is before), operator
    )
    watched, today = operator.watched_namespace_flag.value, deployed.current_coverage.namespaces
    left_out = [
        name
        for name, labels in live.namespaces_in_use(operator.container.profile).items()
        if watched in ("", name)
        and selectors.matches(today, labels)
        and not selectors.matches(wanted, labels)
    ]
    if not left_out:
        return None
    return Objection(
        f"its selector would leave out {', '.join(left_out)}, where it has custom resources",
        "Give those namespaces the label, or choose a selector that they match.",
    )


def _unreadable(release: Release) -> Iterator[Problem]:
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
