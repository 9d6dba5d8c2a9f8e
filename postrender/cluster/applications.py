"""Reads an operator's applications, such as SparkApplications, and their pods."""

from collections.abc import Iterator

from postrender.analysis import added_fields
from postrender.analysis.operators import Operator
from postrender.cluster import builtin
from postrender.cluster.connection import Connection, Object
from postrender.kube import selectors
from postrender.profiles.facts import Pods

PODS = builtin.collection("v1", "Pod")
_MOST_FIELDS_NAMED = 3


def listed(connection: Connection, pods: Pods, namespace: str) -> list[Object]:
    """The applications in that namespace, or in all if it is empty."""
    return list(connection.each(builtin.collection(pods.api_version, pods.kind), namespace))


def running_pods(connection: Connection, pods: Pods, namespace: str) -> Iterator[Object]:
    """The applications' pods in a namespace, except those that ended or are terminating."""
    labels = ",".join(f"{key}={value}" for key, value in pods.labels.items())
    for pod in connection.each(PODS, namespace, labels=labels):
        has_ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
        if not has_ended and "deletionTimestamp" not in pod["metadata"]:
            yield pod


def needing_the_webhook(operator: Operator, pods: Pods, applications: list[Object]) -> list[Object]:
    """The operator's applications that ask for something which only its webhook adds."""
    label_filter = selectors.parse(operator.filter_flag.value) or ()
    return [
        application
        for application in applications
        if selectors.matches(label_filter, application["metadata"].get("labels", {}))
        if added_fields.requested_fields(pods, application)
    ]


def describe_need(pods: Pods, needing: list[Object]) -> str:
    """The message that these applications need a webhook which is switched off."""
    first = needing[0]
    requested = dict.fromkeys(
        title.split()[0] for title in added_fields.requested_fields(pods, first)
    )
    others = f" {len(needing) - 1} more need it too." if len(needing) > 1 else ""
    return (
        f"The operator's webhook is off, so the pods of {pods.kind} {title(first)} start without "
        f"its {', '.join(list(requested)[:_MOST_FIELDS_NAMED])}.{others}"
    )


def title(application: Object) -> str:
    """An application's NAMESPACE/NAME."""
    return f"{application['metadata']['namespace']}/{application['metadata']['name']}"
