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

_POLICY_KINDS = (builtin.ADMISSION_POLICIES, builtin.POLICY_BINDINGS)
_SERVER_KINDS = (builtin.SERVICES, builtin.collection("apps/v1", "Deployment"))


def read(
    connection: Connection, release: Release, deployed: Release, live_objects: list[Resource]
) -> Surroundings:
    """The other installs of the release's operator, and whether policies may be created.

    `live_objects` hold the cluster's webhook configurations. What cannot be read is left out.
    """
    rendered_installs = serving_installs.rendered(release)
    found = Surroundings()
    if any(operator.container.profile.pods for operator in release.operators):
        found = found._replace(
            may_create_policies=_may_create_policies(connection, release, deployed)
        )
    if not rendered_installs:
        return found
    configurations = [each for each in live_objects if each.kind == kinds.MUTATING]
    cluster = Release(configurations, "", release.host, release.profiles)
    services = {install.service.without_port for install in rendered_installs}
    server_namespaces = {
        webhook.service.namespace
        for webhook in cluster.webhooks
        if webhook.service and webhook.service.without_port not in services
        if cluster.profile_of(webhook.resource).custom_resources
    }
    servers: list[Resource] = []
    for namespace in sorted(server_namespaces):
        with suppress(ApiError):
            servers += [
                LiveResource(found_object)
                for collection in _SERVER_KINDS
                for found_object in connection.each(collection, namespace)
            ]
    installs = list(serving_installs.registered(cluster.after(configurations + servers)))
    return found._replace(installs=installs, namespaces=_namespaces(connection) if installs else {})


def _may_create_policies(
    connection: Connection, release: Release, deployed: Release
) -> bool | None:
    """Whether the cluster serves ValidatingAdmissionPolicies, and this user may manage them.

    The user must also be allowed to read the policy's parameters. Nothing is asked if the deployed
    revision has such a policy already. None if the answer cannot be read.
    """
    if deployed.of_kind(builtin.ADMISSION_POLICIES.kind) and any(
        op.admission_policy for op in deployed.operators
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
                connection.allows(verb, collection, "")
                for verb in ("get", "create", "patch", "delete")
            )
            for collection in _POLICY_KINDS
        ) and _may_read_applications(connection, release)
    except ApiError:
        return None


def _may_read_applications(connection: Connection, release: Release) -> bool:
    """Whether the user may read the operator's custom resources in every namespace.

    They are the policy's parameters, and the API server accepts a policy only from such a user.
    """
    used = (operator.container.profile.pods for operator in release.operators)
    collections = {builtin.collection(pods.api_version, pods.kind) for pods in used if pods}
    return all(connection.allows("get", collection, "*") for collection in collections)


def _namespaces(connection: Connection) -> dict[str, Labels]:
    """The labels of each namespace, by its name."""
    try:
        listed = connection.each(builtin.NAMESPACES, only_metadata=True)
        return {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in listed}
    except ApiError:
        return {}
