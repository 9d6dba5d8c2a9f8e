"""Builds the ValidatingAdmissionPolicy that rejects a pod which the webhook did not mutate.

The API server evaluates it after all mutating webhooks. Its parameter is the pod's application: the
custom resource, such as a SparkApplication, that says what the pod should have. So it also catches
a webhook configuration that is gone, which no failurePolicy can.
"""

from typing import Any

from postrender.analysis.installs import POLICIES_SINCE
from postrender.analysis.operators import ADMISSION_POLICY, Operator
from postrender.analysis.outcomes import Fix, Objection
from postrender.analysis.release import Release
from postrender.kube import kinds, naming, selectors
from postrender.kube.resource import Edit
from postrender.kube.selectors import Selector, Term
from postrender.profiles.facts import Pods
from postrender.rules.fail_closed import policy_expressions

KIND = "ValidatingAdmissionPolicy"
BINDING = "ValidatingAdmissionPolicyBinding"
KINDS = (KIND, BINDING)


def edits(release: Release, operator: Operator, namespace_selector: str) -> list[Edit] | Objection:
    """Adds the policy and its binding for the operator's pods, or says why that is not possible."""
    pods = operator.container.profile.pods
    if pods is None:
        return Objection("its profile has no `pods`, which says what its webhook adds", "")
    version = release.live.cluster.version if release.live else None
    if version and version < POLICIES_SINCE:
        found = ".".join(map(str, version))
        return Objection(f"an admission policy needs Kubernetes 1.30, and this is {found}", "")
    operator_namespace = operator.workload.namespace or operator.service.namespace
    if not kinds.is_namespace_name(operator_namespace):
        reason = "the input does not tell its namespace, which the policy is named after"
        return Objection(reason, "Pass --namespace.")
    if not naming.is_object_name(operator.original_name):
        return Objection("the render does not show its webhook configuration's name", "")
    namespaces = selectors.parse_pairs(namespace_selector) if namespace_selector else ()
    # The operator's flags narrow what it serves: by pod labels, by the labels of an application,
    # and to one "job namespace", where its applications run.
    objects = selectors.parse(operator.object_selector_flag.value)
    applications = selectors.parse(operator.filter_flag.value)
    watched = operator.watched_namespace_flag.value
    is_watched_known = not watched or kinds.is_namespace_name(watched)
    if namespaces is None or objects is None or applications is None or not is_watched_known:
        reason = "its job namespace or its label selectors cannot be read"
        return Objection(reason, "Give them as plain text.")

    name = naming.from_pattern("{name}-{namespace}", operator.original_name, operator_namespace)
    specs = {
        KIND: _policy_spec(operator, pods, namespaces + operator.watched_namespaces, objects),
        BINDING: _binding_spec(name, applications),
    }
    added = [
        operator.new_object(kind, name, spec=spec)
        for kind, spec in specs.items()
        if not release.find(kind, name)
    ]
    return added + operator.resource.annotation(ADMISSION_POLICY).update(name)


def is_added_by(fix: Fix) -> bool:
    """Whether the fix adds the admission policy, as opposed to setting the operator's flag."""
    return any(ADMISSION_POLICY in edit.path for edit in fix.edits)


def _policy_spec(
    operator: Operator, pods: Pods, namespaces: Selector, objects: Selector
) -> dict[str, Any]:
    """The policy's `spec`, for the operator's kind of pod within these two selectors."""
    job_pods = (*selectors.equal_to(pods.labels), Term(pods.role_label, "In", tuple(pods.roles)))
    creation = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    return {
        # A missing CRD or an error in an expression admits the pod. A false validation denies it.
        "failurePolicy": "Ignore",
        "paramKind": {"apiVersion": pods.api_version, "kind": pods.kind},
        # The API server's defaults are spelt out, or Argo CD would show them as drift.
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": _label_selector(namespaces),
            "objectSelector": _label_selector(job_pods + objects),
            "resourceRules": [{**creation, "resources": ["pods"], "scope": "Namespaced"}],
        },
        **policy_expressions.for_pods(pods, operator.container.profile.product),
    }


def _binding_spec(name: str, applications: Selector) -> dict[str, Any]:
    """The binding's `spec`, which passes each matching application to the policy.

    With no namespace in `paramRef`, the API server looks in the pod's own.
    """
    return {
        "policyName": name,
        "validationActions": ["Deny"],
        "paramRef": {"selector": _label_selector(applications), "parameterNotFoundAction": "Allow"},
    }


def _label_selector(selector: Selector) -> dict[str, Any]:
    """A selector in the form of a Kubernetes LabelSelector."""
    return {"matchExpressions": selectors.as_expressions(selector)} if selector else {}
