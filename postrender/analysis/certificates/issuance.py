"""What a render shows about certificates that cert-manager or OpenShift issues and injects.

A `holder` is an object with a caBundle: a webhook configuration, a CRD or an APIService.
"""

from collections import defaultdict
from collections.abc import Iterator

from postrender.analysis.certificates.pem_fields import covers
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload

GROUP = "cert-manager.io"
INJECT_FROM = "cert-manager.io/inject-ca-from"
INJECT_FROM_SECRET = "cert-manager.io/inject-ca-from-secret"
_OPENSHIFT = "service.beta.openshift.io/inject-cabundle"
ANNOTATIONS = {INJECT_FROM, INJECT_FROM_SECRET, _OPENSHIFT}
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
TWO_INJECTORS = Hazard(
    "two-ca-injectors",
    "warning",
    "Both cert-manager and OpenShift are asked to fill a caBundle.",
    cause="Each writes its own CA over the other's, and only one of them signed the certificate.",
    repair="Keep only the annotation of the one that issues the server's certificate.",
)
HAZARDS = (LACKS_NAME, WRONG_NAMESPACE, TWO_INJECTORS)


def is_injected(holder: Resource) -> bool:
    """Whether an annotation asks cert-manager or OpenShift to fill the object's caBundle.

    Such a controller finds the object by that annotation, and not by its name.
    """
    return _asks_cert_manager(holder) or holder.annotation(_OPENSHIFT).as_str() == "true"


def _asks_cert_manager(holder: Resource) -> bool:
    """Whether an annotation asks cainjector for a CA. It ignores a source not NAMESPACE/NAME."""
    sources = (holder.annotation(key).as_str() for key in (INJECT_FROM, INJECT_FROM_SECRET))
    is_switched_on = holder.annotation("cert-manager.io/inject-apiserver-ca").as_str() == "true"
    return is_switched_on or any(all(source.partition("/")) for source in sources)


def shows_injector(release: Release, holder: Resource) -> bool:
    """Whether the render also issues the certificate that an injection annotation names.

    OpenShift's annotation names none, so any Service that asks for a serving certificate counts.
    """
    namespace, _, secret = holder.annotation(INJECT_FROM_SECRET).as_str().partition("/")
    if injected_certificate(release, holder) or (
        secret and certificates_for_secret(release, namespace, secret)
    ):
        return True
    is_asked = holder.annotation(_OPENSHIFT).as_str() == "true"
    return is_asked and bool(release.analysis(openshift_secrets))


def problems(release: Release, holder: Resource, service: ServiceRef | None) -> Iterator[Problem]:
    """The faults in an object's CA injection: two injectors, a wrong namespace or DNS name."""
    openshift = holder.annotation(_OPENSHIFT)
    if openshift.as_str() == "true" and _asks_cert_manager(holder):
        message = "On OpenShift, its CA and cert-manager's overwrite each other, so calls fail."
        yield TWO_INJECTORS.at(openshift, message, TWO_INJECTORS.repair)
    annotation = holder.annotation(INJECT_FROM)
    namespace, _, name = annotation.as_str().partition("/")
    injected = injected_certificate(release, holder)
    if injected is None:
        if name and (named := release.analysis(_Certificates).by_name.get(name)):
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
        for server in release.backends_of(service)
        for mount in server.mounts
        for certificate in certificates_for_secret(release, service.namespace, mount.secret)
    ]
    serving = [
        certificate
        for certificate in (injected, *mounted)
        if not (certificate / "spec" / "isCA").value
    ]
    names = [
        name
        for certificate in (injected, *mounted)
        for name in (certificate / "spec" / "dnsNames").as_str_list()
    ]
    if serving and not covers(names, service.host):
        yield LACKS_NAME.at(
            serving[0] / "spec" / "dnsNames",
            f"The Certificate is not for {service.host}, so calls cannot succeed.",
            LACKS_NAME.repair,
        )


def certificates_for_secret(release: Release, namespace: str, secret: str) -> list[Resource]:
    """The Certificates that cert-manager writes into this Secret."""
    by_secret = release.analysis(_Certificates).by_secret
    return by_secret.get((namespace, secret)) or by_secret.get(("", secret), [])


def injected_certificate(release: Release, holder: Resource) -> Resource | None:
    """The Certificate whose CA the configuration, CRD or APIService asks for."""
    namespace, _, name = holder.annotation(INJECT_FROM).as_str().partition("/")
    named = release.analysis(_Certificates).by_name.get(name, {})
    return named.get(namespace) or named.get("") if namespace else None


def openshift_secrets(release: Release) -> set[tuple[str, str]]:
    """The namespace and name of each Secret that OpenShift's service CA is asked to issue."""
    key = "service.beta.openshift.io/serving-cert-secret-name"
    asking = (service for service in release.of_kind("Service") if service.annotation(key))
    return {(release.namespace_of(service), service.annotation(key).as_str()) for service in asking}


def issues_for(release: Release, server: Workload) -> bool:
    """Whether a rendered Certificate is issued into a Secret that the server mounts."""
    namespace = release.namespace_of(server.resource)
    return any(certificates_for_secret(release, namespace, mount.secret) for mount in server.mounts)


class _Certificates:
    """The release's cert-manager Certificates, by name and by the Secret that they fill."""

    def __init__(self, release: Release) -> None:
        self.by_name: dict[str, dict[str, Resource]] = defaultdict(dict)
        self.by_secret: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if (resource.group, resource.kind) == (GROUP, "Certificate"):
                namespace = release.namespace_of(resource)
                self.by_name[resource.name][namespace] = resource
                self.by_secret[namespace, resource.as_str("spec", "secretName")].append(resource)
