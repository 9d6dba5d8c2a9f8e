"""Cluster-scoped names that more than one install, or more than one document, lays claim to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Field

COLLISION = Hazard(
    "name-collision",
    "error",
    "Two renders, or two documents, claim one cluster-scoped name.",
    cause="The name depends on neither the release nor the namespace, or both are equal.",
    repair="Give each install its own names. unique-names does that for what it can follow.",
)
SHARED_CRD = Hazard(
    "shared-definition",
    "info",
    "Two renders hold the same CRD or Namespace.",
    cause="Both releases hold the object, and the last one applied wins.",
    repair="Let one release own it, or install it separately.",
)
HAZARDS = (COLLISION, SHARED_CRD)

Claims = dict[tuple[str, str], Field]


def find(release: Release) -> Iterator[Problem]:
    for configuration in release.configurations:
        twins = [
            c for c in release.find(configuration.kind, configuration.name) if not hooks.is_hook(c)
        ]
        if len(twins) > 1:
            message = "Two documents define this configuration, so the webhooks of one are lost."
            yield COLLISION.at(
                configuration / "metadata" / "name", message, "Give each its own name."
            )


def claims(release: Release) -> Claims:
    found = {(kind, op.name): op.name_flag.field for op in release.operators for kind in op.kinds}
    for resource in release.resources:
        if kinds.is_cluster_scoped(resource.group, resource.kind) and not resource.annotation(
            hooks.HOOK
        ).as_str().startswith("test"):
            found.setdefault((resource.kind, resource.name), resource / "metadata" / "name")
    return found


def across(renders: Sequence[Claims]) -> Iterator[Problem]:
    claimants = defaultdict(list)
    for own in renders:
        for identity, field in own.items():
            claimants[identity].append(field)
    for (kind, name), fields in claimants.items():
        if len(fields) < 2:
            continue
        if kind in (kinds.CRD, "Namespace"):
            hazard, remedy = SHARED_CRD, "Let one release own them, or install them separately."
            message = (
                f"More than one render holds these {kind} objects, and the last one applied wins."
            )
        else:
            hazard, remedy = (
                COLLISION,
                "Give each install its own release name. Or render each with `--option "
                "unique-names.scope=cluster`, which renames webhooks, ClusterRoles and bindings.",
            )
            message = (
                f"More than one render claims {kind}/{name}, so the last install takes it from "
                "the others."
            )
        yield from (hazard.at(field, message, remedy) for field in fields)
