"""Which webhooks the failure-policy options speak of. fail-on-error has to know that too."""

from fnmatch import fnmatchcase

from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, suggestion
from postrender.kube.webhooks import Webhook

RULE_ID = "failure-policy"


def _names(target: Webhook | Operator) -> list[str]:
    if isinstance(target, Operator):
        return [*target.facts.get("webhooks", ()), target.name, target.original_name]
    return [target.name, target.resource.name, target.resource.original_name]


def is_chosen(target: Webhook | Operator, settings: Settings) -> bool:
    globs = settings.option(RULE_ID, "webhooks")
    return not globs or any(fnmatchcase(name, glob) for glob in globs for name in _names(target))


def policy_for(operator: Operator, settings: Settings) -> str:
    """Fail, Ignore or auto. To name a webhook under auto is to ask for Fail."""
    if RULE_ID not in settings.enabled or not is_chosen(operator, settings):
        return "auto"
    policy = settings.option(RULE_ID, "policy")
    return "Fail" if policy == "auto" and settings.option(RULE_ID, "webhooks") else str(policy)


def require_matches(release: Release, settings: Settings) -> None:
    """A misspelt name would otherwise leave the webhook as it is, without a word."""
    targets: list[Webhook | Operator] = [*release.webhooks, *release.operators]
    for glob in settings.option(RULE_ID, "webhooks") if targets else ():
        known = {name for target in targets for name in _names(target) if name}
        if not any(fnmatchcase(name, glob) for name in known):
            raise ConfigError(
                f"{RULE_ID}.webhooks: no webhook is named '{glob}'; {suggestion(glob, known)}"
            )
