"""The findings of a deploy that knows the live release."""

from postrender.analysis.outcomes import Hazard

REPLACED = Hazard(
    "live-value-replaced",
    "info",
    "An upgrade would replace or clear a value that the running release needs.",
    cause="The chart makes a new value on each render, or holds none for a field that is filled "
    "at run time.",
    repair="Upgrade with `postrender helm`.",
    check="Run the upgrade through `postrender helm` with --dry-run=server.",
)
RENEWED = Hazard(
    "certificate-replaced",
    "info",
    "The rendered certificate replaces the live one, and the pods with it.",
    cause="The live one is near its end or lacks a name, or you supplied another.",
    repair="Nothing. Calls can fail until the new pods are up.",
    check="Run the upgrade through `postrender helm` with --dry-run=server.",
)
OPENED = Hazard(
    "opened-by-another-writer",
    "warning",
    "Someone else has set a webhook to Ignore, and the upgrade leaves it so.",
    cause="A person or a controller changed failurePolicy in the cluster.",
    repair="Set it back to Fail with kubectl, once the reason for the change is gone.",
    check="Run the upgrade through `postrender helm` with --dry-run=server.",
)
TAKEN = Hazard(
    "held-by-another-install",
    "warning",
    "A cluster-wide object of the render belongs to another install.",
    cause="Both installs give the object one name.",
    repair="Use another release name, or set unique-names.scope=cluster for ClusterRoles and "
    "their bindings.",
    check="Run the upgrade through `postrender helm` with --dry-run=server.",
)
