"""The rules, in the order in which they run. Each sees the edits of those before it."""

from postrender.rules import ignore_differences, safe_rollout, self_heal, single_replica
from postrender.rules.cert_hooks import rule as cert_hooks
from postrender.rules.cert_manager import rule as cert_manager
from postrender.rules.fail_closed import fail_on_error, failure_policy
from postrender.rules.live_release import rule as live_release
from postrender.rules.unique_names import rule as unique_names

RULES = (
    # First, since a rename is safe only if the Jobs that carry the name still run on upgrade.
    cert_hooks.RULE,
    unique_names.RULE,
    # After the names are settled, which it must not change.
    cert_manager.RULE,
    single_replica.RULE,
    fail_on_error.RULE,
    failure_policy.RULE,
    self_heal.RULE,
    # After the rules that set failurePolicy: Fail or add probes.
    safe_rollout.RULE,
    ignore_differences.RULE,
    # Last, since only it writes values that are not the chart's.
    live_release.RULE,
)
BY_ID = {rule.id: rule for rule in RULES}
# Rules that no longer exist. Stored settings may still name them, to no effect.
RETIRED = ("sync-waves",)
