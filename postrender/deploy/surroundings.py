"""Reads what a deploy of an operator needs to know about the rest of the cluster."""

from contextlib import suppress

from postrender.analysis import serving_installs
from postrender.analysis.installs import POLICIES_SINCE, Surroundings
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import LiveResource
from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import Labels

_POLICY_KINDS = [
    builtin.collection(f"{kinds.ADMISSION_GROUP}/v1", kind)
    for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
]
_SERVER_KINDS = (builtin.SERVICES, builtin.collection("apps/v1", "Deployment"))


def read(
    connection: Connection, release: Release, stored: Release, live_objects: list[Resource]
) -> Surroundings:
    """`live_objects` hold the cluster's webhook configurations. What is unreadable is left out."""
    own = serving_installs.rendered(release)
    found = Surroundings()
    if any(operator.container.profile.pods for operator in release.operators):
        found = found._replace(
            may_create_policies=_may_create_policies(connection, release, stored)
        )
    if not own:
        return found
    configurations = [each for each in live_objects if each.kind == kinds.MUTATING]
    cluster = Release(configurations, "", release.host, release.profiles)
    services = {install.service[:2] for install in own}
    homes = {
        webhook.service.namespace
        for webhook in cluster.webhooks
        if webhook.service and webhook.service[:2] not in services
        if cluster.profile_of(webhook.resource).custom_resources
    }
    servers: list[Resource] = []
    for namespace in sorted(homes):
        with suppress(ApiError):
            servers += [
                LiveResource(o) for k in _SERVER_KINDS for o in connection.each(k, namespace)
            ]
    installs = list(serving_installs.registered(cluster.after(configurations + servers)))
    return found._replace(installs=installs, namespaces=_namespaces(connection) if installs else {})


def _may_create_policies(connection: Connection, release: Release, stored: Release) -> bool | None:
    if stored.of_kind(_POLICY_KINDS[0].kind) and any(
        op.admission_policy for op in stored.operators
    ):
        return True
    if connection.version and connection.version < POLICIES_SINCE:
        return False
    try:
        listed = connection.read(f"/apis/{kinds.ADMISSION_GROUP}/v1").parsed()["resources"]
        served = {each["name"] for each in listed}
        return all(
            collection.plural in served
            and all(
                connection.allows(v, collection, "") for v in ("get", "create", "patch", "delete")
            )
            for collection in _POLICY_KINDS
        ) and _may_read_applications(connection, release)
    except ApiError:
        return None


def _may_read_applications(connection: Connection, release: Release) -> bool:
    """The API server accepts a policy only from a user who may read all of its parameters."""
    used = (operator.container.profile.pods for operator in release.operators)
    collections = {builtin.collection(pods.api_version, pods.kind) for pods in used if pods}
    return all(connection.allows("get", collection, "*") for collection in collections)


def _namespaces(connection: Connection) -> dict[str, Labels]:
    try:
        listed = connection.each(builtin.NAMESPACES, only_metadata=True)
        return {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in listed}
    except ApiError:
        return {}
