"""Whether the release's NetworkPolicies let anything reach a pod's port."""

from postrender.analysis.release import Release
from postrender.kube import selectors
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload


def blocking_policies(release: Release, server: Workload, target: str) -> list[Resource]:
    """The NetworkPolicies that isolate a server, if none of them admits the `target` port.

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
    port_aliases = {target}
    for port in server.ports:
        name_and_number = {port.as_str("name"), port.as_str("containerPort")}
        if target in name_and_number:
            port_aliases |= name_and_number
    rules = [rule for policy in isolating for rule in (policy / "spec" / "ingress").items()]
    return [] if any(_admits_port(rule, port_aliases) for rule in rules) else isolating


def _admits_port(rule: Field, port_aliases: set[str]) -> bool:
    """Whether an ingress rule admits TCP to the port, which is given by name and by number."""
    entries = (rule / "ports").items()
    return not entries or any(_matches_port(entry, port_aliases) for entry in entries)


def _matches_port(entry: Field, port_aliases: set[str]) -> bool:
    """Whether one entry of an ingress rule's `ports` includes the port."""
    if entry.as_str("protocol") not in ("", "TCP"):
        return False
    port = entry.as_str("port")
    if not port.isdecimal():
        return not port or port in port_aliases
    last = (entry / "endPort").integer(int(port))
    return any(alias.isdecimal() and int(port) <= int(alias) <= last for alias in port_aliases)
