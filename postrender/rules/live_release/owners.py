"""Cluster-wide objects of the render that another install holds, and that got no other name."""

from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.outcomes import Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import kinds
from postrender.rules.live_release.hazards import TAKEN


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    wanted = {
        (each.kind, each.name): (each.root, ownership.pointed_at(each))
        for each in release.of_kind("ClusterRole", "ClusterRoleBinding", *kinds.CONFIGURATIONS)
    }
    for operator in release.operators:
        place = operator.name_flag.field, {operator.service.namespace}
        wanted |= {(kind, operator.name): place for kind in operator.kinds}
    for (kind, name), (field, namespaces) in wanted.items():
        holder = ownership.other_holder(live, kind, name, namespaces)
        if holder and not live.takes_ownership:
            # A release that already shares it is no worse off for an upgrade.
            yield TAKEN.at(
                field,
                f"The {kind} {name} belongs to {holder}, and was not given another name.",
                "Use another release name. To take it all the same, pass Helm's --take-ownership.",
            ).fatal_if(not live.is_upgrade)
