"""The options of both ids, and which webhooks they speak of."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple

from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.errors import ConfigError, suggestion
from postrender.kube import selectors
from postrender.kube.webhooks import Webhook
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
        "Add the empty configuration without a rename. A plain post-renderer then needs "
        "Helm's `--take-ownership` once.",
    ] = False


class PolicyOptions(NamedTuple):
    policy: Annotated[Policy, "The policy to set."] = "auto"
    webhooks: Annotated[
        tuple[str, ...], "Globs on the names of webhooks or their configurations. Empty means all."
    ] = ()


class Choice:
    def __init__(self, chosen: RuleSettings) -> None:
        self.flag = build(FlagOptions, chosen.options.get(FLAG_ID, {}))
        self.sets_flag = FLAG_ID in chosen.enabled
        given = chosen.options.get(POLICY_ID, {}) if POLICY_ID in chosen.enabled else {}
        self.policy, self.globs = build(PolicyOptions, given)
        self.is_demanded = self.policy == "Fail" or bool(self.globs)

    def covers(self, target: Webhook | Operator) -> bool:
        return not self.globs or any(
            fnmatchcase(name, glob) for glob in self.globs for name in _names(target)
        )

    def policy_for(self, operator: Operator) -> Policy:
        """To name a webhook under auto is to ask for Fail."""
        if not self.covers(operator):
            return "auto"
        return "Fail" if self.policy == "auto" and self.globs else self.policy

    def require_matches(self, release: Release) -> None:
        """A misspelt name would otherwise leave the webhook as it is, without a word."""
        targets: list[Webhook | Operator] = [*release.webhooks, *release.operators]
        if not targets or not self.globs:
            return
        known = {name for target in targets for name in _names(target) if name}
        for glob in self.globs:
            if not any(fnmatchcase(name, glob) for name in known):
                raise ConfigError(
                    f"{POLICY_ID}.webhooks: no webhook is named '{glob}'; {suggestion(glob, known)}"
                )


def _names(target: Webhook | Operator) -> list[str]:
    if isinstance(target, Operator):
        return [*target.facts.webhooks, target.name, target.original_name]
    return [target.name, target.resource.name, target.resource.original_name]
