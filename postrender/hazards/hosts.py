"""The findings of `postrender export` and of the Argo CD plugin."""

from postrender.analysis.outcomes import Hazard

LEFT_OUT = Hazard(
    "not-exported",
    "warning",
    "Patches cannot carry a fix, so it is left out.",
    cause="The fix creates an object, edits one that patches cannot reach, or would show a "
    "Secret's value.",
    repair="Deploy what `postrender render` prints, or silence this.",
    check="Run `postrender export` on the render.",
)
POLICY_APART = Hazard(
    "policy-not-exported",
    "warning",
    "Patches cannot create the admission policy.",
    cause="fail-on-error.select=pods adds two objects, and a patch can only change the chart's.",
    repair="Deploy the output of `postrender export --format policy` beside the release, and "
    "silence this.",
    check="Run `kubectl get validatingadmissionpolicy`.",
)
LOST_TARGET = Hazard(
    "patch-loses-target",
    "warning",
    "A patch of yours matches nothing after a rename.",
    cause="Each of a HelmRelease's postRenderers sees only the names that the one before it left.",
    repair="Give the patch's target the new name.",
    check="Run `postrender export --into FILE --check` on the render.",
)
REOPENED = Hazard(
    "export-reopens",
    "warning",
    "The new patches leave a webhook failing open that the old ones made fail closed.",
    cause="An option is missing, or failing closed is no longer known to be safe.",
    repair="To keep failurePolicy: Fail, restore the file. Then export with the options of the "
    "last export, or name the webhook in failure-policy.webhooks.",
    check="Run `postrender export --into FILE --check` on the render.",
)
UNUSED_OPTION = Hazard(
    "option-of-skipped-rule",
    "warning",
    "An Application sets an option of a rule that it also skips.",
    cause="The rule is in the app's `skip` parameter. `argocd adopt` puts unique-names there.",
    repair="Remove the option, or take the rule out of `skip`. For unique-names, run "
    "`postrender argocd adopt --rename`.",
    check="Run `postrender argocd status`.",
)
UNREAD_ENV = Hazard(
    "unread-plugin-env",
    "warning",
    "Nothing reads the Application's plugin.env.",
    cause="postrender's plugin takes its settings from plugin.parameters.",
    repair="Give the setting in plugin.parameters, or remove it.",
    check="Read the Application's source.plugin.env.",
)
HAZARDS = (LEFT_OUT, POLICY_APART, LOST_TARGET, REOPENED, UNUSED_OPTION, UNREAD_ENV)
