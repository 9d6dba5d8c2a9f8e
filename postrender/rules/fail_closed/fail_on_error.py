"""Makes an operator that registers its own webhook fail closed, through its flag.

The flag always comes with a namespace selector, since Spark's operator does not start without
one: the option's, else the chart's, else one derived from the job namespace. An empty object
selector is narrowed to the operator's own kind of pod, unless quota enforcement shares it.

The rule refuses where no selector exists, or where the operator's own pod or a system namespace
would be blocked. A fail-closed operator never deregisters, so uninstall must remove its
configuration: unique-names, or the option `own`, adds an empty one to the release for that.

```diff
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

from collections.abc import Iterator
from itertools import chain

from postrender.analysis import closing, lockout
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds, selectors
from postrender.kube.resource import Edit
from postrender.kube.selectors import Selector
from postrender.rules.base import Chosen, Rule
from postrender.rules.fail_closed import owning
from postrender.rules.fail_closed.choice import (
    FLAG_ID,
    Choice,
    FlagOptions,
)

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
    cause="No namespace selector follows from the flags, or it would cover the operator's own pod "
    "or a system namespace.",
    repair="Run the jobs in namespaces of their own, label those, and set "
    "fail-on-error.namespaceSelector=KEY=VALUE.",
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
    repair="Keep other workloads out of the job namespaces, or move to a version with an object "
    "selector.",
)
_GIVE_SELECTOR = "Label the job namespaces and set fail-on-error.namespaceSelector=KEY=VALUE."


def plan(release: Release, chosen: Chosen) -> Iterator[Outcome]:
    choice = Choice(chosen)
    for operator in release.operators:
        if not operator.fail_on_error_flag:
            continue
        policy = choice.policy_for(operator)
        if policy != "Ignore":
            yield from close(release, operator, choice, demanded=policy == "Fail")
    yield from _unreadable(release)


def close(
    release: Release, operator: Operator, choice: Choice, *, demanded: bool
) -> Iterator[Outcome]:
    chosen = choice.flag.namespace_selector
    place = operator.fail_on_error_flag.field
    if operator.fails_closed and operator.namespace_selector_flag.value and not chosen:
        yield from owning.own(release, operator, is_asked=choice.flag.own)
        return
    selector = chosen or operator.namespace_selector_flag.value or _derived_selector(operator)
    objects = _object_selector(operator)
    if objection := _objection(release, operator, selector, objects):
        state = "cannot start" if operator.fails_closed and not chosen else "still fails open"
        message = f"The operator {state}: {objection.reason}."
        yield REFUSED.at(place, message, objection.remedy).fatal_if(demanded or bool(chosen))
        return
    edits: list[Edit] = [] if operator.fails_closed else operator.fail_on_error_flag.set("true")
    notes: list[Problem] = []
    if selector != operator.namespace_selector_flag.value:
        edits += operator.namespace_selector_flag.set(selector)
        if not chosen:
            message = (
                f"The webhook now selects namespaces by {selector}, a label that Kubernetes sets "
                "from 1.21."
            )
            notes.append(
                DERIVED.at(
                    place, message, "On an older cluster, add that label to the namespace yourself."
                )
            )
    if objects != operator.object_selector_flag.value:
        edits += operator.object_selector_flag.set(objects)
    if not objects:
        message = (
            "While the operator is down, no pod of any kind can be created in the selected "
            "namespaces."
        )
        notes.append(
            BROAD.at(
                place,
                message,
                "Keep other workloads out of them, or use an operator with an object selector.",
            )
        )
    yield Fix(
        OPEN, place, "an outage or a wrong certificate would admit pods unchanged", edits, notes
    )
    yield from owning.own(release, operator, is_asked=choice.flag.own)


def _derived_selector(operator: Operator) -> str:
    watched = operator.watched_namespace_flag.value
    selector = f"{kinds.NAME_LABEL}={watched}"
    return selector if watched and selectors.parse_pairs(selector) else ""


def _object_selector(operator: Operator) -> str:
    """Only a flag that the chart passes is known to exist. The quota webhook would share it."""
    current = operator.object_selector_flag.value
    if current or not operator.object_selector_flag.is_passed or operator.validating_flag.is_on:
        return current
    return operator.facts.object_selector


def _objection(
    release: Release, operator: Operator, selector: str, objects: str
) -> Objection | None:
    if not selector:
        return Objection(
            "failing closed needs a namespace selector, and none follows from its flags",
            _GIVE_SELECTOR,
        )
    namespaces = selectors.parse_pairs(selector)
    if namespaces is None:
        return Objection("its namespace selector is not of the form KEY=VALUE", _GIVE_SELECTOR)
    if not (operator.workload.namespace or operator.service.namespace):
        return Objection(
            "the input does not tell its namespace, so it might block its own pod",
            "Pass --namespace.",
        )
    if left_out := _left_out(release, operator, selector, namespaces):
        return Objection(
            f"its selector would leave out {', '.join(left_out)}, where it has custom resources",
            "Give those namespaces the label, or choose a selector that they match.",
        )
    coverage = operator.coverage(namespaces, objects)
    own = lockout.own_pods(release, coverage, operator.service, [operator.workload])
    for blocked in chain(own, lockout.system(release, coverage)):
        return Objection(
            f"failing closed would block {blocked.what} whenever it is down",
            f"Run the jobs outside {blocked.namespace}, and select only their namespaces.",
        )
    return closing.fails_today(release, operator.original_name) or owning.objection(
        release, operator
    )


def _left_out(release: Release, operator: Operator, selector: str, wanted: Selector) -> list[str]:
    """The namespaces in use whose pods are mutated today, and would no longer be."""
    if (live := release.live) is None or selector == operator.namespace_selector_flag.value:
        return []
    before = live.before(operator.resource)
    deployed = next((each for each in live.stored.operators if each.resource is before), operator)
    watched, today = operator.watched_namespace_flag.value, deployed.current_coverage.namespaces
    return [
        name
        for name, labels in live.namespaces_in_use(operator.container.profile).items()
        if watched in ("", name)
        and selectors.matches(today, labels)
        and not selectors.matches(wanted, labels)
    ]


def _unreadable(release: Release) -> Iterator[Problem]:
    for workload in release.workloads.values():
        for container in workload.containers:
            script = " ".join(word for word in container.words if " -" in word)
            if script and not container.profile.registers and not workload.is_job:
                flags = {
                    word.lstrip("-").partition("=")[0] for word in script.split() if word[0] == "-"
                }
                if release.profiles.for_container("", flags, []).registers:
                    yield REFUSED.at(
                        container.field,
                        "The operator's flags are inside a shell command, where no rule can "
                        "safely edit them.",
                        "Pass each flag as its own item of args.",
                    )


RULE = Rule(FLAG_ID, __doc__, plan, __name__, FlagOptions)
