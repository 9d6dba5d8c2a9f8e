"""Reads the live objects that the rules need for one render."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from postrender.analysis import endpoints, ownership
from postrender.analysis.certificates import cert_sets, issuance, server_secrets
from postrender.analysis.live import ClusterState, Live
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import ApiResource, Connection, Forbidden
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import CONFIGURATIONS, ObjectRef, live_view, read_each
from postrender.deploy import surroundings
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import Labels

T = TypeVar("T")


def with_objects(
    connection: Connection, live: Live, release: Release
) -> tuple[Live, dict[str, ApiError]]:
    """Returns `live` with the cluster's state added, and the errors for what could not be read.

    The errors are by kind or resource name, as the user is shown them.
    """
    targets = _targets(release, live)
    resources, errors = read_each(connection, targets)
    unread = {target.collection.kind: error for target, error in errors.items()}

    def try_reading(subject: str, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except ApiError as error:
            unread[subject] = error
            return None

    profiles = [operator.container.profile for operator in release.operators]
    profiles += map(release.profile_of, release.configurations)
    populated = {}
    for name in sorted({name for profile in profiles for name in profile.custom_resources}):
        populated[name] = try_reading(name, lambda: _namespaces_holding(connection, name)) or {}  # noqa: B023
    cluster = ClusterState(
        objects=live_view(resources, release),
        kinds_read=frozenset(target.collection.kind for target in targets) - unread.keys(),
        forbidden=_forbidden_kinds(connection, release, live, unread),
        populated=populated,
        surroundings=surroundings.read(connection, release, live.deployed.release, resources),
        has_cert_manager=try_reading("API groups", lambda: _has_group(connection, issuance.GROUP)),
        version=connection.version,
    )
    return live._replace(cluster=cluster), unread


def _targets(release: Release, live: Live) -> list[ObjectRef]:
    """The live objects to read for this render."""
    wanted, secrets = release.of_kind("ClusterRole", "ClusterRoleBinding"), []
    if not (release.analysis(endpoints.ca_bundles) or release.operators):
        wanted = []
    if live.is_upgrade:
        holders = (bundle.field.resource for bundle in release.analysis(endpoints.ca_bundles))
        wanted += [holder for holder in holders if holder.kind not in kinds.CONFIGURATIONS]
        wanted += filter(hooks.is_hook, release.of_kind(*ownership.RBAC_KINDS))
        wanted += ownership.made_by_hooks(release, live.deployed.release)
        dropped = dropped_objects(release, live.deployed.release)
        wanted += [each for each in dropped if each.kind not in kinds.CONFIGURATIONS]
        for certificate in release.analysis(cert_sets.certificate_sets):
            wanted += (
                [*certificate.secrets, *cert_sets.other_secrets_signed_by(release, certificate)]
                if certificate.secrets
                else []
            )
        used = release.analysis(server_secrets.serving_secrets)
        secrets = [
            ObjectRef(builtin.SECRETS, s.namespace or release.namespace, s.name) for s in used
        ]
    named = (ObjectRef.of(r, release.namespace) for r in wanted if r.name and r.api_version)
    # The configurations' names are not known before the rules have run.
    return list(dict.fromkeys([*CONFIGURATIONS, *named, *secrets]))


def dropped_objects(release: Release, deployed: Release) -> list[Resource]:
    """The deployed objects that the render no longer has, of the kinds that postrender adopts."""
    return [
        each
        for each in deployed.of_kind("Secret", *ownership.RBAC_KINDS, *kinds.CONFIGURATIONS)
        if not release.find(each.kind, each.name, deployed.namespace_of(each))
    ]


def _forbidden_kinds(
    connection: Connection, release: Release, live: Live, unread: dict[str, ApiError]
) -> frozenset[str]:
    """The kinds of webhook configuration that this user may not read, or may not manage.

    To manage is to create, patch and delete. That is asked only for a kind that an operator
    registers, and of which the deployed revision holds no object.
    """
    found = {kind for kind in kinds.CONFIGURATIONS if isinstance(unread.get(kind), Forbidden)}
    for collection in builtin.CONFIGURATIONS:
        for operator in release.operators:
            is_owned = any(
                each.kind == collection.kind for each in live.deployed.release.configurations
            )
            if collection.kind in operator.kinds and not is_owned:
                names = {
                    "create": "",
                    "patch": operator.configuration_name,
                    "delete": operator.configuration_name,
                }
                with suppress(ApiError):
                    if not all(connection.allows(v, collection, name) for v, name in names.items()):
                        found.add(collection.kind)
    return frozenset(found)


def _namespaces_holding(connection: Connection, resource: str) -> dict[str, Labels]:
    """The labels of each namespace that holds such a custom resource, given as PLURAL.GROUP."""
    plural, _, group = resource.partition(".")
    if not _has_group(connection, group):
        return {}
    version = connection.read(f"/apis/{group}").parsed()["preferredVersion"]["groupVersion"]
    listed = connection.each(ApiResource(version, "", plural), only_metadata=True)
    names = sorted({item["metadata"].get("namespace", "") for item in listed} - {""})
    found = (
        each for name in names for each in ObjectRef(builtin.NAMESPACES, "", name).fetch(connection)
    )
    return {namespace.name: namespace.labels for namespace in found}


def _has_group(connection: Connection, group: str) -> bool:
    """Whether the cluster serves that API group."""
    answer = connection.read(f"/apis/{group}")
    return answer.status != 404 and bool(answer.parsed())
