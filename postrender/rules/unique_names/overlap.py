"""Stops a deploy that would have two installs of an operator mutate the same pods."""

from collections.abc import Iterator

from postrender.analysis import serving_installs
from postrender.analysis.installs import Install, shared_namespaces
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.ownership import calls_only
from postrender.analysis.release import Release
from postrender.kube import kinds

OVERLAP = Hazard(
    "installs-overlap",
    "error",
    "Two installs of an operator serve the same namespace.",
    cause="Each webhook adds the same volumes and containers, so the API server rejects the pod. "
    "An operator that is given no job namespace, or several, serves all.",
    check="Compare the job namespaces in each release's values.",
    repair="Give each install a separate job namespace, or a namespace selector.",
)
HAZARDS = (OVERLAP,)
_NAMESPACES_SHOWN = 3


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Reports namespaces that another install serves. Only a new overlap stops the deploy."""
    namespaces = live.cluster.surroundings.namespaces
    services = (*release.called_services, *live.deployed.release.called_services)
    release_services = {service.without_port for service in services}
    others = [
        install
        for install in live.cluster.surroundings.installs
        if install.service.without_port not in release_services
    ]
    if not others:
        return
    called_today = [
        install
        for install in serving_installs.rendered(live.deployed.release)
        if _is_called(live, install)
    ]
    for rendered in serving_installs.rendered(release):
        for other in others:
            shared = shared_namespaces(rendered, other, namespaces)
            if not shared:
                continue
            shared_today = {
                name for each in called_today for name in shared_namespaces(each, other, namespaces)
            }
            is_new = not shared_today.issuperset(shared)
            not_shown = len(shared) - _NAMESPACES_SHOWN
            more = f" and {not_shown} more" if not_shown > 0 else ""
            server = next(iter(release.servers)).resource
            yield (
                OVERLAP.at(
                    server.root,
                    f"The install in {other.service.namespace} already serves the namespaces "
                    f"{', '.join(shared[:_NAMESPACES_SHOWN])}{more}. With this one, pods there are "
                    "mutated twice, and rejected if they have a volume or a sidecar.",
                )
                .warning_if(True)
                .fatal_if(is_new)
            )


def _is_called(live: Live, install: Install) -> bool:
    """Whether the cluster has this install's webhook configuration, calling only its Service."""
    found = live.cluster.objects.find(kinds.MUTATING, install.configuration)
    return any(calls_only(each, [install.service]) for each in found)
