"""Stops a deploy that would have two installs of an operator mutate the same pods."""

from collections.abc import Iterator

from postrender.analysis import serving_installs
from postrender.analysis.installs import Install, shared_namespaces
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.ownership import goes_only_to
from postrender.analysis.release import Release
from postrender.kube import kinds

OVERLAP = Hazard(
    "installs-overlap",
    "error",
    "Two installs of an operator serve the same namespace.",
    cause="Each webhook adds the same volumes and containers, so the API server rejects the pod. "
    "An operator that is given no job namespace, or several, serves all.",
    check="Compare the job namespaces in each release's values.",
    repair="Give each install a job namespace of its own, or a namespace selector.",
)
HAZARDS = (OVERLAP,)
_SHOWN = 3


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    known = live.cluster.surroundings.namespaces
    own_services = {
        s[:2] for s in (*release.called_services, *live.deployed.release.called_services)
    }
    others = [
        each for each in live.cluster.surroundings.installs if each.service[:2] not in own_services
    ]
    if not others:
        return
    called_today = [
        e for e in serving_installs.rendered(live.deployed.release) if _is_called(live, e)
    ]
    for own in serving_installs.rendered(release):
        for other in others:
            if not (shared := shared_namespaces(own, other, known)):
                continue
            already = {n for each in called_today for n in shared_namespaces(each, other, known)}
            is_new = not already.issuperset(shared)
            more = f" and {len(shared) - _SHOWN} more" if len(shared) > _SHOWN else ""
            server = next(iter(release.servers)).resource
            yield (
                OVERLAP.at(
                    server.root,
                    f"The install in {other.service.namespace} already serves the namespaces "
                    f"{', '.join(shared[:_SHOWN])}{more}. With this one, pods there are mutated "
                    "twice, and rejected if they have a volume or a sidecar.",
                )
                .warning_if(True)
                .fatal_if(is_new)
            )


def _is_called(live: Live, install: Install) -> bool:
    found = live.cluster.objects.find(kinds.MUTATING, install.configuration)
    return any(goes_only_to(each, [install.service]) for each in found)
