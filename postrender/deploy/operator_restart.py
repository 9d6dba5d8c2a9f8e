"""Plans the write that protects an operator's pods while a deploy restarts the operator.

The fail-on-error flag takes effect when a new pod registers the webhook, and a new admission policy
about a second after it is applied. Helm stops the old pod before either, so pods would start
incomplete in between. No rendered object can come earlier, so the live webhook is set to Fail just
before Helm runs. The new pod's registration then overwrites that.
"""

from collections.abc import Iterator, Sequence

from postrender.analysis import deployed
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.cluster.reader import ObjectRef
from postrender.deploy.writes import FailUntilRestart
from postrender.kube import kinds, selectors


def writes(release: Release, live: Live, failed: Sequence[Release]) -> Iterator[FailUntilRestart]:
    """A write for each operator that restarts before its new protection is in force.

    `failed` are the revisions since the deployed one. An operator gets no write if it runs with a
    label filter, or if the render does not hold its MutatingWebhookConfiguration.
    """
    for operator in release.operators:
        running = deployed.same_operator(release, operator)
        pods = operator.container.profile.pods
        if not (running and pods and _protection_changes(live, running, operator)):
            continue
        # With a filter, the server answers with an error for the pods of other operators.
        if running.filter_flag.value or not _registers_again(running, operator, failed):
            continue
        for configuration in release.find(kinds.MUTATING, operator.configuration_name):
            yield FailUntilRestart(
                ObjectRef.of(configuration),
                live.owner,
                running.service,
                namespaces=running.watched_namespaces,
                pods=selectors.equal_to(pods.labels),
            )


def _protection_changes(live: Live, running: Operator, operator: Operator) -> bool:
    """Whether postrender gives the operator a flag or a policy that the `running` one lacks."""
    is_ours = operator.key in live.chart.rendered_fail_open
    keeps_policy = bool(running.admission_policy and operator.admission_policy)
    has_flag_already = running.fail_on_error_flag.is_on
    return is_ours and operator.fails_closed and not (keeps_policy or has_flag_already)


def _registers_again(running: Operator, operator: Operator, failed: Sequence[Release]) -> bool:
    """Whether this deploy starts a new pod, which overwrites the `running` operator's webhook."""
    if operator.configuration_name != running.configuration_name or not operator.workload.replicas:
        return False
    earlier = [running]
    # A failed revision may have started that pod already. With the flag, the webhook would show it.
    if not operator.fail_on_error_flag.is_on:
        earlier += [each for revision in failed for each in revision.operators]
    template = operator.workload.template.value
    return all(each.workload.template.value != template for each in earlier)
