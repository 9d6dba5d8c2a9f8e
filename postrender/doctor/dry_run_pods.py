"""Dry-runs a pod of each role for an existing application, and judges what comes back."""

import re
from collections.abc import Iterator
from http import HTTPStatus

from postrender.analysis import added_fields
from postrender.analysis.installs import Install
from postrender.analysis.outcomes import Problem
from postrender.cluster import applications
from postrender.cluster.connection import Forbidden, Object, Response
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, remedies, sample_pods
from postrender.hazards import doctor as hazards
from postrender.kube import kinds
from postrender.kube.resource import Field
from postrender.kube.webhooks import Webhook
from postrender.profiles.facts import Pods


def problems(
    snapshot: Snapshot, install: Install, served: list[Object], role: str, *, is_failing: bool
) -> Iterator[Problem]:
    """Reports a new pod of this role that the webhook mutates twice, or not at all.

    It tries the application in `served` that asks for the most. `is_failing` says that another
    finding already explains why pods are not mutated.
    """
    pods = install.pods
    application = max(served, key=lambda each: len(added_fields.requested_fields(pods, each)))
    path = applications.PODS.path(application["metadata"]["namespace"])
    place = LiveResource(application).root
    pod = sample_pods.make(pods, install.objects, application, role)
    response = snapshot.connection.dry_run("POST", path, pod)
    lacking, repeated = _lacking_and_repeated(pods, application, response)
    unmatched = sample_pods.unmatched(pods, install.objects, application, role)
    result = "starts without" if response.succeeded else "is rejected, since it lacks"
    if repeated:
        yield hazards.MUTATED_TWICE.at(
            place,
            f"A new {role} pod is mutated twice, and gets these twice: {', '.join(repeated)}.",
            _mutated_twice_remedy(snapshot, install),
        )
    elif lacking and unmatched:
        keys = ", ".join(dict.fromkeys(term.key for term in unmatched))
        yield hazards.NOT_MUTATED.at(
            place,
            f"The objectSelector of {install.configuration} leaves out a new {role} pod by the "
            f"label {keys}, so the pod {result}: {lacking}.",
            _selector_remedy(snapshot, install),
        )
    elif lacking and not is_failing:
        yield hazards.NOT_MUTATED.at(
            place,
            f"The webhook does not complete a new {role} pod, which {result}: {lacking}.",
            _not_mutated_remedy(snapshot, install),
        )
    elif not (lacking or response.succeeded or is_failing):
        yield _unchecked(place, response)


def operators_webhooks(snapshot: Snapshot, install: Install) -> list[Webhook]:
    """The cluster's mutating webhooks for pods that belong to any install of this operator.

    Another install's server may be in a namespace that was not read, so this goes by the webhooks.
    """
    release = snapshot.release
    mutating = [
        webhook
        for webhook in release.webhooks
        if webhook.resource.kind == kinds.MUTATING and webhook.coverage.intercepts("", "pods")
    ]
    names = {each.name for each in mutating if each.resource.name == install.configuration}
    return [
        webhook
        for webhook in mutating
        if webhook.name in names or release.profile_of(webhook.resource).custom_resources
    ]


def _lacking_and_repeated(
    pods: Pods, application: Object, response: Response
) -> tuple[str, list[str]]:
    """What the dry-run pod lacks, as text, and the things that it has twice."""
    if response.succeeded:
        pod = response.parsed()
        lacking = ", ".join(added_fields.missing(pods, pod, application))
        return lacking, added_fields.repeated(pods, pod, application)
    # Only the fields' paths, since the API server's message may quote a value.
    twice = re.findall(r"(spec\.\w+)\[\d+\]\.name: Duplicate value", response.message)
    return response.message.partition(added_fields.LACKS)[2], list(dict.fromkeys(twice))


def _mutated_twice_remedy(snapshot: Snapshot, install: Install) -> str:
    """The remedy for a pod that is mutated twice."""
    webhooks = operators_webhooks(snapshot, install)
    names = sorted({install.configuration, *(webhook.resource.name for webhook in webhooks)})
    return (
        f"These MutatingWebhookConfigurations call such an operator: {', '.join(names)}. Give each "
        "install job namespaces of its own, and delete a configuration that no install uses."
    )


def _selector_remedy(snapshot: Snapshot, install: Install) -> str:
    """The remedy for an objectSelector that leaves pods out."""
    deploy = commands.DEPLOY
    for webhook in operators_webhooks(snapshot, install):
        if webhook.resource.name == install.configuration:
            deploy = remedies.deploy_over(snapshot, webhook.field / "objectSelector")
    return (
        commands.in_order("remove or correct the objectSelector in the chart's values", deploy)
        + " If the selector is right, give the application's pods the labels that it selects."
    )


def _not_mutated_remedy(snapshot: Snapshot, install: Install) -> str:
    """The remedy for a pod that is not mutated."""
    restart = remedies.restart_or_unblock(snapshot, snapshot.release.backends_of(install.service))
    return f"The operator's log may say why. To have it register again, {restart}."


def _unchecked(place: Field, response: Response) -> Problem:
    """The finding for a dry run that was rejected for an unrelated reason."""
    message = "Could not check a dry run of this application's pods"
    if isinstance(response.error, Forbidden):
        remedy = "Get the permission to create pods there, or pass --no-probe."
        return hazards.SKIPPED.at(place, f"{message}: {response.message}.", remedy)
    status = HTTPStatus(response.status).phrase
    return hazards.SKIPPED.at(place, f"{message}: the API server answered {status}.")
