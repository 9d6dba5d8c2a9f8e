"""The kinds of finding of the rule live-release."""

from postrender.analysis.outcomes import Hazard

ID = "live-release"
_DRY_RUN = "Run the upgrade through `postrender helm` with --dry-run=server."

LIVE_VALUE_AT_RISK = Hazard(
    "live-value-replaced",
    "info",
    "An upgrade would replace or clear a value that the running release needs.",
    cause="The chart makes a new value on each render, or holds none for a field that is filled "
    "at run time.",
    repair="Upgrade with `postrender helm`.",
    check=_DRY_RUN,
)
CERTIFICATE_REPLACED = Hazard(
    "certificate-replaced",
    "info",
    "The rendered certificate replaces the live one, and the pods with it.",
    cause="The live certificate expires soon, the chart asks for another, you supplied another, or "
    "it cannot be kept everywhere. The message says which.",
    repair="Nothing. Calls can fail until the new pods are up.",
    check=_DRY_RUN,
)
OPENED = Hazard(
    "opened-by-another-writer",
    "warning",
    "Someone else has set a webhook to Ignore, and the upgrade leaves it so.",
    cause="A person or a controller changed failurePolicy in the cluster.",
    repair="Set it back to Fail with kubectl, once the reason for the change is gone.",
    check=_DRY_RUN,
)
TAKEN = Hazard(
    "held-by-another-install",
    "warning",
    "A cluster-scoped object of the render belongs to another install.",
    cause="Both installs give the object one name, and it cannot safely get another.",
    repair="Use another release name. To share the object, pass Helm's --take-ownership.",
    check=_DRY_RUN,
)
KEPT = Hazard(
    "certificate-kept",
    "info",
    "The live certificate stays, in place of the one that the chart has made.",
    cause="The chart makes a new key pair on each render, which the running server would not load.",
    repair="Nothing. To replace the certificate, upgrade once with --option "
    "live-release.rotate=true.",
    check=_DRY_RUN,
)
NOT_ROTATED = Hazard(
    "nothing-to-rotate",
    "warning",
    "live-release.rotate is set, but the render holds no new certificate.",
    cause="The chart keeps its certificate itself, or something makes it at run time.",
    repair="Delete the certificate's Secret, have it made again, and restart the server.",
    check=_DRY_RUN,
)
REOPENS = Hazard(
    "would-reopen",
    "error",
    "The upgrade would undo a failurePolicy: Fail that postrender has set, so it stops.",
    cause="An option of the last deploy is missing, or a changed value makes failing closed "
    "unsafe.",
    repair="Give the option that keeps Fail, or upgrade once with --option "
    "live-release.reopen=true.",
    check=_DRY_RUN,
)
BACK_TO_IGNORE = Hazard(
    "fails-open-again",
    "info",
    "A webhook on which postrender had set Fail returns to the chart's Ignore.",
    cause="The render shows no running server or no CA source, the chart chose Ignore on purpose, "
    "or Fail would block deletions.",
    repair="To keep Fail, name the webhook in failure-policy.webhooks.",
    check=_DRY_RUN,
)
UNREGISTERED = Hazard(
    "registration-lost",
    "info",
    "An operator's webhook configuration is empty or gone, and only a new pod registers it again.",
    cause="Something replaced or deleted it, and the operator registers only when it starts.",
    repair="Restart the operator if the message says so. Run `helm upgrade --force` and "
    "`helm rollback --force` through postrender.",
    check=_DRY_RUN,
)
RULE_FORGOTTEN = Hazard(
    "opt-in-rule-forgotten",
    "error",
    "The deployed revision uses an opt-in rule that this upgrade lacks, so it stops.",
    cause="The option was left out. Turning a rule off replaces the pods, and requests can be "
    "rejected meanwhile.",
    repair="Give --option RULE.enabled=true again. To turn the rule off, give --option "
    "RULE.enabled=false once.",
    check=_DRY_RUN,
)
INHERITED = Hazard(
    "certificate-for-old-service",
    "error",
    "The upgrade would leave the server with a certificate for another Service, so it stops.",
    cause="A Job of the old chart made the Secret, and the new chart's server reuses it.",
    repair="Delete that Secret, which does not disturb the running pod, and upgrade again.",
    check=_DRY_RUN,
)
HAZARDS = (
    LIVE_VALUE_AT_RISK,
    CERTIFICATE_REPLACED,
    OPENED,
    TAKEN,
    KEPT,
    NOT_ROTATED,
    REOPENS,
    BACK_TO_IGNORE,
    UNREGISTERED,
    RULE_FORGOTTEN,
    INHERITED,
)
