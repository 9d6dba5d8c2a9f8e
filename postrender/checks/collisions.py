"""Finds cluster-scoped names that more than one install, or more than one document, uses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Field

COLLISION = Hazard(
    "name-collision",
    "error",
    "Two renders, or two documents, use one cluster-scoped name.",
    cause="The name depends on neither the release nor the namespace, or both are equal.",
    repair="Give each install different names. The rule unique-names does that where it is safe.",
)
SHARED_CRD = Hazard(
    "shared-definition",
    "info",
    "Two renders hold the same CRD or Namespace.",
    cause="Both releases hold the object, and the last one applied wins.",
    repair="Let one release own it, or install it separately.",
)
HAZARDS = (COLLISION, SHARED_CRD)

# By kind and name, the field that gives a cluster-scoped object its name.
ClusterNames = dict[tuple[str, str], Field]


def find(release: Release) -> Iterator[Problem]:
    """Reports each webhook configuration that one render defines twice."""
    for configuration in release.configurations:
        definitions = [
            each
            for each in release.find(configuration.kind, configuration.name)
            if not hooks.is_hook(each)
        ]
        if len(definitions) > 1:
            message = (
                "Two documents define this webhook configuration, so the webhooks of one are lost."
            )
            yield COLLISION.at(
                configuration / "metadata" / "name", message, "Give each its own name."
            )


def cluster_names(release: Release) -> ClusterNames:
    """The cluster-scoped names that a release uses, including those that its operators register."""
    found = {
        (kind, operator.configuration_name): operator.name_flag.field
        for operator in release.operators
        for kind in operator.kinds
    }
    for resource in release.resources:
        if kinds.is_cluster_scoped(resource.group, resource.kind) and not hooks.is_test(resource):
            found.setdefault((resource.kind, resource.name), resource / "metadata" / "name")
    return found


def across(renders: Sequence[ClusterNames]) -> Iterator[Problem]:
    """Reports each cluster-scoped name that several renders use."""
    users = defaultdict(list)
    for names in renders:
        for identity, field in names.items():
            users[identity].append(field)
    for (kind, name), fields in users.items():
        if len(fields) < 2:
            continue
        if kind in (kinds.CRD, "Namespace"):
            hazard = SHARED_CRD
            remedy = "Let one release own them, or install them separately."
            message = (
                f"More than one render holds these {kind} objects, and the last one applied wins."
            )
        else:
            hazard = COLLISION
            remedy = (
                "Give each install its own release name. Or render each with `--option "
                "unique-names.scope=cluster`, which renames webhooks, ClusterRoles and bindings."
            )
            message = (
                f"More than one render claims {kind}/{name}, so the last install takes it from "
                "the others."
            )
        yield from (hazard.at(field, message, remedy) for field in fields)
