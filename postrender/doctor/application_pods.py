"""Checks the webhook's outcome: whether pods have what their application asks for.

It uses the same list of fields as the admission policy. Findings name things and show no value.
"""

from collections.abc import Iterator
from functools import cache, partial

from postrender.analysis import added_fields, serving_installs
from postrender.analysis.installs import Install
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Problem
from postrender.cluster import applications, builtin
from postrender.cluster.connection import Connection, Forbidden, Object
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, dry_run_pods, sample_pods
from postrender.hazards import doctor as hazards
from postrender.kube import kinds, selectors
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Webhook
from postrender.profiles.facts import Pods


class _Reader:
    """Reads each namespace's applications and labels at most once."""

    def __init__(self, connection: Connection, pods: Pods) -> None:
        self.pods = pods
        self.applications = cache(partial(applications.listed, connection, pods))
        self._namespace = cache(partial(connection.get, builtin.NAMESPACES, ""))

    def is_served(self, application: Object, install: Install) -> bool:
        """Whether the install covers the application, by its namespaces and its label filter."""
        metadata = application["metadata"]
        in_filter = selectors.matches(install.applications, metadata.get("labels", {}))
        return in_filter and self._selects(install.namespaces, metadata["namespace"])

    def is_called_for(self, webhook: Webhook, application: Object, role: str) -> bool:
        """Whether a webhook's selectors match the application's pods of that role."""
        coverage = webhook.coverage
        return not sample_pods.unmatched(
            self.pods, coverage.objects, application, role
        ) and self._selects(coverage.namespaces, application["metadata"]["namespace"])

    def _selects(self, selector: Selector, name: str) -> bool:
        """Whether the selector matches a namespace, which is read only if its labels matter."""
        labels = {}
        if any(term.key != kinds.NAME_LABEL for term in selector):
            labels = (self._namespace(name) or {"metadata": {}})["metadata"].get("labels", {})
        return selectors.matches(selector, {**labels, kinds.NAME_LABEL: name})


def problems(snapshot: Snapshot, *, probe: bool, is_failing: bool) -> Iterator[Problem]:
    """Reports incomplete running pods, webhooks that are needed but off, and failed dry runs.

    Dry runs are sent only with `probe`. `is_failing` says that another finding already explains why
    new pods are not mutated.
    """
    installs = _installs(snapshot)
    switched_off = [
        operator
        for operator in serving_installs.operators_with_webhook_off(snapshot.release)
        if operator.resource.kind != "Pod"
    ]
    for pods in _application_kinds(snapshot, installs):
        reader = _Reader(snapshot.connection, pods)
        kind_installs = [each for each in installs if each.pods.kind == pods.kind]
        kind_switched_off = [each for each in switched_off if _kind_of(each) == pods.kind]
        try:
            for namespace in _job_namespaces(snapshot, pods, kind_installs, kind_switched_off):
                yield from _incomplete_pods(snapshot, reader, namespace)
            for operator in kind_switched_off:
                yield from _webhook_off(reader, operator, kind_installs)
            for install in kind_installs if probe else ():
                yield from _new_pods(snapshot, reader, install, is_failing=is_failing)
        except ApiError as error:
            yield _unchecked(pods, error)


def _new_pods(
    snapshot: Snapshot, reader: _Reader, install: Install, *, is_failing: bool
) -> Iterator[Problem]:
    """Dry-runs the pods that the install's webhook selects, and those that no webhook selects.

    A pod that only another install's webhook selects is that install's to complete.
    """
    served = [
        application
        for name in _namespaces_to_list(install)
        for application in reader.applications(name)
        if reader.is_served(application, install)
    ]
    peers = dry_run_pods.operators_webhooks(snapshot, install)
    for role in install.pods.roles:
        selected, left_out = [], []
        for application in served:
            if not sample_pods.unmatched(install.pods, install.objects, application, role):
                selected.append(application)
            elif not any(reader.is_called_for(peer, application, role) for peer in peers):
                left_out.append(application)
        for group in filter(None, (selected, left_out)):
            yield from dry_run_pods.problems(snapshot, install, group, role, is_failing=is_failing)


def _installs(snapshot: Snapshot) -> list[Install]:
    """The operator installs, from their registered webhooks or else from their flags."""
    registered = serving_installs.registered(snapshot.release, with_stopped=True)
    found = {each.service.without_port: each for each in registered}
    for operator in snapshot.release.operators:
        if operator.resource.kind != "Pod":
            for install in serving_installs.of_operator(operator):
                found.setdefault(install.service.without_port, install)
    return list(found.values())


def _application_kinds(snapshot: Snapshot, installs: list[Install]) -> list[Pods]:
    """One description for each kind of application, preferring that of the version that runs."""
    known = [*snapshot.release.profiles.pods, *(install.pods for install in installs)]
    return list({pods.kind: pods for pods in known}.values())


def _kind_of(operator: Operator) -> str:
    """The kind of application that the operator runs, or "" if its profile names none."""
    pods = operator.container.profile.pods
    return pods.kind if pods else ""


def _namespaces_to_list(install: Install) -> list[str]:
    """The namespaces in which to list an install's applications. The empty name means all."""
    named = [
        term.values
        for term in install.namespaces
        if (term.key, term.operator) == (kinds.NAME_LABEL, "In")
    ]
    return sorted(set(named[0]).intersection(*named)) if named else [""]


def _job_namespaces(
    snapshot: Snapshot, pods: Pods, installs: list[Install], off: list[Operator]
) -> list[str]:
    """The namespaces whose pods to check. The empty name means all.

    They are those that the operators serve, and the examined ones that have applications' pods.
    """
    found = {name for install in installs for name in _namespaces_to_list(install)}
    found |= {operator.watched_namespace_flag.value for operator in off}
    labels = selectors.equal_to(pods.labels)
    running = snapshot.release.of_kind("Pod")
    found |= {pod.namespace for pod in running if selectors.matches(labels, pod.labels)}
    return [""] if "" in found else sorted(found)


def _incomplete_pods(snapshot: Snapshot, reader: _Reader, namespace: str) -> Iterator[Problem]:
    """Reports running pods that lack something which their application asks for."""
    pods = reader.pods
    running = list(applications.running_pods(snapshot.connection, pods, namespace))
    if not running:
        return
    by_title = {applications.title(each): each for each in reader.applications(namespace)}
    for pod in running:
        metadata = pod["metadata"]
        title = f"{metadata['namespace']}/{metadata['labels'].get(pods.application_label)}"
        if title in by_title and (lacking := added_fields.missing(pods, pod, by_title[title])):
            command = commands.kubectl(snapshot, "delete", "pod", namespace=metadata["namespace"])
            yield hazards.INCOMPLETE_POD.at(
                LiveResource(pod).root,
                f"Running pods of {pods.kind} {title} lack: {', '.join(lacking)}.",
                "Repair the webhook first. Then submit the application again, or delete the pods, "
                f"which fails the run if one is its driver: {command}",
            ).as_manual_step(metadata["name"])


def _webhook_off(reader: _Reader, operator: Operator, installs: list[Install]) -> Iterator[Problem]:
    """Reports applications that need the operator's webhook, if no other install serves them."""
    pods, found = reader.pods, reader.applications(operator.watched_namespace_flag.value)
    needing = [
        application
        for application in applications.needing_the_webhook(operator, pods, found)
        if not any(
            reader.is_served(application, install)
            and not sample_pods.unmatched(pods, install.objects, application, role)
            for install in installs
            for role in pods.roles
        )
    ]
    if needing:
        yield hazards.WEBHOOK_OFF.at(
            operator.container.field,
            applications.describe_need(pods, needing),
            f"{operator.facts.how_to_enable} {commands.in_order(commands.DEPLOY)}".strip(),
        )


def _unchecked(pods: Pods, error: ApiError) -> Problem:
    """The finding for applications or pods that could not be read."""
    place = LiveResource({"kind": pods.kind, "metadata": {"name": "*"}}).root
    message = f"Could not check that pods have what their {pods.kind} asks for: {error}."
    if isinstance(error, Forbidden):
        remedy = "Run again as a user who may list them, as the ClusterRole postrender-doctor does."
        return hazards.UNCHECKED.at(place, message, remedy)
    return hazards.UNCHECKED.at(place, message, "Run again when the API server answers.")
