"""Whether the release's NetworkPolicies let anything reach a pod's port."""

from postrender.analysis.release import Release
from postrender.kube import selectors
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload


def closing(release: Release, server: Workload, target: str) -> list[Resource]:
    """The policies that isolate the server, if none opens the port.

    Sources are not judged: the API server may arrive from any address, or through a proxy pod.
    """
    if (server.pod / "hostNetwork").value:
        return []
    isolating = [
        policy
        for policy in release.of_kind("NetworkPolicy")
        if release.namespace_of(policy) == release.namespace_of(server.resource)
        and "Ingress" in ((policy / "spec" / "policyTypes").as_str_list() or ["Ingress"])
        and selectors.matches(selectors.read(policy / "spec" / "podSelector"), server.labels)
    ]
    spellings = {target}
    for port in server.ports:
        own = {port.as_str("name"), port.as_str("containerPort")}
        if target in own:
            spellings |= own
    rules = [rule for policy in isolating for rule in (policy / "spec" / "ingress").items()]
    return [] if any(_opens(rule, spellings) for rule in rules) else isolating


def _opens(rule: Field, spellings: set[str]) -> bool:
    entries = (rule / "ports").items()
    return not entries or any(_covers(entry, spellings) for entry in entries)


def _covers(entry: Field, spellings: set[str]) -> bool:
    if entry.as_str("protocol") not in ("", "TCP"):
        return False
    port = entry.as_str("port")
    if not port.isdecimal():
        return not port or port in spellings
    last = (entry / "endPort").integer(int(port))
    return any(own.isdecimal() and int(port) <= int(own) <= last for own in spellings)
