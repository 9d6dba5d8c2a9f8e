"""What the deployed revision of a release already has: its names and its failure policies.

Rules ask here, so that an upgrade keeps what is running. Where the live release is not known,
as in the plain filter, nothing counts as deployed.
"""

from collections.abc import Iterable

from postrender.analysis import failure_policies
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube.resource import Resource
from postrender.kube.webhooks import WebhookKey


def configuration_name(release: Release, chart_name: str) -> str:
    """The deployed name of the webhook configuration that the chart calls `chart_name`, or "".

    The chart may render the webhook configuration, or an operator may register it.
    """
    configurations = release.live.deployed.release.configurations if release.live else []
    return _name_of(chart_name, [*operators(release), *configurations])


def name_from_postrender(release: Release, resource: Resource) -> str:
    """The name that postrender gave an object in the deployed revision, or "" if it gave none."""
    same_kind = release.live.deployed.release.of_kind(resource.kind) if release.live else []
    renamed = (each for each in same_kind if each.name != each.original_name)
    return _name_of(resource.original_name, renamed)


def _name_of(chart_name: str, candidates: Iterable[Operator | Resource]) -> str:
    return next((each.name for each in candidates if each.original_name == chart_name), "")


def operators(release: Release) -> list[Operator]:
    """The deployed operators that register their webhook at run time."""
    return release.live.deployed.release.operators if release.live else []


def same_operator(release: Release, operator: Operator) -> Operator | None:
    """A rendered operator as it is in the deployed revision, found by its workload."""
    workload = release.live.in_deployed(operator.resource) if release.live else None
    return next((each for each in operators(release) if each.resource is workload), None)


def fails_closed(release: Release, operator: Operator) -> bool:
    """Whether a deployed operator registers the same webhook configuration, and fails closed."""
    return any(each.name == operator.name and each.fails_closed for each in operators(release))


def has_admission_policy(release: Release) -> bool:
    """Whether postrender added a ValidatingAdmissionPolicy for a deployed operator."""
    return any(each.admission_policy for each in operators(release))


def options_that_set_fail(live: Live, key: WebhookKey) -> list[str]:
    """The `RULE.OPTION=VALUE` options with which postrender set Fail on a deployed webhook."""
    webhook = failure_policies.webhooks_by_key(live.deployed.release)[key]
    return failure_policies.notes_on(webhook.resource).get("options", [])
