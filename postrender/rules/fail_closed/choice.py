"""The options of fail-on-error and failure-policy, and which webhooks they apply to."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple

from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.errors import ConfigError, suggestion
from postrender.kube import selectors
from postrender.kube.webhooks import AdmissionWebhook
from postrender.rules.base import RuleSettings
from postrender.schemas.declared import build

FLAG_ID = "fail-on-error"
POLICY_ID = "failure-policy"
Policy = Literal["auto", "Fail", "Ignore"]


def _selector_problem(selector: str) -> str:
    if selector and selectors.parse_pairs(selector) is None:
        return "must be KEY=VALUE,KEY=VALUE; the operator takes no other form"
    return ""


class FlagOptions(NamedTuple):
    """The options of fail-on-error."""

    select: Annotated[
        Literal["auto", "namespaces", "pods"],
        "`namespaces` sets the operator's flag. `pods` adds an admission policy that rejects "
        "incomplete pods. `auto` sets the flag, and under `postrender helm` adds the policy where "
        "the flag is not safe.",
    ] = "auto"
    namespace_selector: Annotated[
        str, "The namespaces that the webhook covers, as `KEY=VALUE,KEY=VALUE`.", _selector_problem
    ] = ""
    own: Annotated[
        bool,
        "Add an empty webhook configuration to the release, so that uninstall removes it, even "
        "where its name does not change. A plain post-renderer then needs "
        "Helm's `--take-ownership` once.",
    ] = False


class PolicyOptions(NamedTuple):
    """The options of failure-policy."""

    policy: Annotated[
        Policy, "The failurePolicy to set. `auto` sets `Fail` only where that is safe."
    ] = "auto"
    webhooks: Annotated[
        tuple[str, ...],
        "Globs on the names of webhooks or of webhook configurations. Empty means all.",
    ] = ()


class FailClosedSettings:
    """What the user has asked of both rules.

    `flag` holds fail-on-error's options, and `sets_flag` says that this rule is on. `policy` and
    `globs` are failure-policy's options. `is_demanded` says that the user asked for Fail
    explicitly, so that a refusal is an error.
    """

    def __init__(self, settings: RuleSettings) -> None:
        self.flag = build(FlagOptions, settings.options.get(FLAG_ID, {}))
        self.sets_flag = FLAG_ID in settings.enabled
        values = settings.options.get(POLICY_ID, {}) if POLICY_ID in settings.enabled else {}
        policy_options = build(PolicyOptions, values)
        self.policy = policy_options.policy
        self.globs = policy_options.webhooks
        self.is_demanded = self.policy == "Fail" or bool(self.globs)

    def covers(self, webhook: AdmissionWebhook) -> bool:
        """Whether `failure-policy.webhooks` is empty, or matches one of the webhook's names."""
        return not self.globs or any(
            fnmatchcase(name, glob) for glob in self.globs for name in webhook.aliases
        )

    def policy_for(self, operator: Operator) -> Policy:
        """The policy that the user asks for on a self-registering operator.

        It is `auto` if `failure-policy.webhooks` names only others. If that option names the
        operator, `auto` becomes Fail.
        """
        if not self.covers(operator):
            return "auto"
        return "Fail" if self.policy == "auto" and self.globs else self.policy

    def require_matches(self, release: Release) -> None:
        """Raises ConfigError if a glob of `failure-policy.webhooks` matches nothing.

        A misspelt name would otherwise leave the webhook as it is, without a word.
        """
        if not release.all_webhooks or not self.globs:
            return
        known = {name for webhook in release.all_webhooks for name in webhook.aliases if name}
        for glob in self.globs:
            if not any(fnmatchcase(name, glob) for name in known):
                raise ConfigError(
                    f"{POLICY_ID}.webhooks: no webhook is named '{glob}'; {suggestion(glob, known)}"
                )
