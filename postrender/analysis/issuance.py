"""What a render shows about the certificate that a server will get from cert-manager."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from postrender.analysis.certificates import INJECT_FROM
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload

GROUP = "cert-manager.io"
LACKS_NAME = Hazard(
    "certificate-lacks-name",
    "error",
    "The certificate is not for the name that the API server calls.",
    cause="The API server expects SERVICE.NAMESPACE.svc. A release that was moved keeps the old "
    "namespace there.",
    repair="Add that name to the certificate, or correct the Service's name and namespace.",
)
WRONG_NAMESPACE = Hazard(
    "inject-ca-wrong-namespace",
    "error",
    "inject-ca-from names another namespace than the rendered Certificate's.",
    cause="The release was moved, and the annotation was not.",
    repair="Set cert-manager.io/inject-ca-from to the Certificate's NAMESPACE/NAME.",
)


def covers(names: Iterable[str], host: str) -> bool:
    return any(name.lower() in (host, "*." + host.partition(".")[2]) for name in names)


def problems(release: Release, holder: Resource, service: ServiceRef | None) -> Iterator[Problem]:
    """`holder` is the configuration, CRD or APIService that asks for the injection."""
    annotation = holder.annotation(INJECT_FROM)
    namespace, _, name = annotation.word().partition("/")
    if not name:
        return
    index = release.analysis(_Certificates)
    named = index.by_name.get(name, {})
    injected = named.get(namespace) or named.get("")
    if injected is None:
        if named:
            yield WRONG_NAMESPACE.at(
                annotation,
                f"The Certificate {name} is rendered into {min(named)}, not {namespace}, so no CA "
                "is injected and calls cannot succeed.",
                f"Set the annotation to {min(named)}/{name}.",
            )
        return
    if service is None:
        return
    mounted = [
        certificate
        for server in release.behind(service)
        for mount in server.mounts
        for certificate in index.by_secret.get((service.namespace, mount.secret), ())
    ]
    serving = [each for each in (injected, *mounted) if not (each / "spec" / "isCA").value]
    names = [name for each in (injected, *mounted) for name in (each / "spec" / "dnsNames").words()]
    if serving and not covers(names, service.host):
        yield LACKS_NAME.at(
            serving[0] / "spec" / "dnsNames",
            f"The Certificate is not for {service.host}, so calls cannot succeed.",
            "Add that name to dnsNames, or correct the Service's name and namespace.",
        )


def issues_for(release: Release, server: Workload) -> bool:
    issued, namespace = release.analysis(_Certificates), release.namespace_of(server.resource)
    return any((namespace, mount.secret) in issued.by_secret for mount in server.mounts)


class _Certificates:
    def __init__(self, release: Release) -> None:
        self.by_name: dict[str, dict[str, Resource]] = defaultdict(dict)
        self.by_secret: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if (resource.group, resource.kind) == (GROUP, "Certificate"):
                namespace = release.namespace_of(resource)
                self.by_name[resource.name][namespace] = resource
                self.by_secret[namespace, resource.word("spec", "secretName")].append(resource)
