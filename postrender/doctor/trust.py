"""Whether the API server can trust a server: its caBundle, its Secret, and what it serves."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from cryptography.x509 import Certificate

from postrender.analysis import certificates, x509
from postrender.analysis.outcomes import Problem
from postrender.checks import live
from postrender.cluster.kubectl import Unreadable
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import handshake
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Webhook, port_of
from postrender.kube.workloads import Workload

_RENEW = (
    "Issue a new certificate, by deleting its Secret and upgrading the release, then restart "
    "the server."
)
_OWN_CERTIFICATE_DELAY = timedelta(minutes=5)


class Trust:
    """One route to a server. Webhooks that share it are examined once."""

    def __init__(self, snapshot: Snapshot, webhook: Webhook, *, probe: bool) -> None:
        self._snapshot = snapshot
        self._release = release = snapshot.release
        self._webhook = webhook
        self._probe = probe
        self._field = webhook.client / "caBundle"
        self._trusted = x509.parse(certificates.content_of(self._field) or b"")
        self._url = urlsplit((webhook.client / "url").text())
        service = webhook.service
        self._name = (
            f"{service.name}.{service.namespace}.svc" if service else self._url.hostname or ""
        )
        registrars = [op.workload for op in snapshot.registrars(webhook)]
        self._servers = release.behind(service) or [
            each for each in registrars if not service or each.namespace == service.namespace
        ]
        owners = [each for each in self._servers if each.resource.kind != "Pod"] or self._servers
        verb = "delete" if owners and owners[0].resource.kind == "Pod" else "rollout restart"
        targets = " ".join(f"{each.resource.kind.lower()}/{each.resource.name}" for each in owners)
        self._restart = (
            f"Run: kubectl -n {owners[0].namespace} {verb} {targets}"
            if owners
            else "Restart the server"
        )
        self._healthy_pods: set[Resource] = set()

    def problems(self) -> Iterator[Problem]:
        if self._trusted:
            yield from self._validity(
                max(self._trusted, key=_rank), self._field, "The CA in the caBundle"
            )
        elif self._webhook.service or self._field.text():
            remedy = (
                f"{self._restart}, or upgrade the release. The rule ignore-differences stops the "
                "wipe."
            )
            yield live.EMPTY_BUNDLE.at(
                self._field, "The caBundle holds no certificate, so every call fails.", remedy
            )
        if self._probe:
            yield from self._served()
        yield from self._stored()

    def _validity(self, certificate: Certificate, field: Field, subject: str) -> Iterator[Problem]:
        start, end = (
            f"{time:%Y-%m-%d %H:%M}"
            for time in (certificate.not_valid_before_utc, certificate.not_valid_after_utc)
        )
        state = x509.validity(certificate)
        if state == "invalid":
            yield live.EXPIRED.at(
                field, f"{subject} is valid only from {start} to {end} UTC, so calls fail.", _RENEW
            )
        elif state == "expiring":
            yield live.EXPIRING.at(
                field, f"{subject} expires at {end} UTC, and calls will then fail.", _RENEW
            )

    def _judge(
        self, chain: list[Certificate], is_trusted: bool, field: Field, subject: str
    ) -> Iterator[Problem]:
        yield from self._validity(chain[0], field, subject)
        if anchors := x509.anchors(chain, self._trusted):
            yield from self._validity(
                max(anchors, key=_rank), self._field, "The CA in the caBundle"
            )
        if not is_trusted and (self._trusted or not self._webhook.service):
            remedy = (
                f"{self._restart}. The rules cert-hooks and single-replica remove the usual causes."
            )
            yield live.UNTRUSTED.at(
                field, f"{subject} was not signed by the caBundle, so calls fail.", remedy
            )
        if not x509.is_for(chain[0], self._name):
            own = ", ".join(x509.names(chain[0])) or "no name"
            yield live.WRONG_NAME.at(
                field,
                f"{subject} is for {own}, not for {self._name}, so calls fail.",
                "If that is another service's, fix the Service's selector and port. "
                + _RENEW.replace("Issue", "Otherwise issue"),
            )

    def _served(self) -> Iterator[Problem]:
        service = self._webhook.service
        if service is None:
            yield from self._dial(self._name, self._url.port or 443, self._webhook.client / "url")
            return
        for found in self._release.find("Service", service.name, service.namespace):
            if external := (found / "spec" / "externalName").text():
                yield from self._dial(external, service.port, self._webhook.client / "service")
            for pod in filter(_is_running, self._servers):
                if port := _pod_port(found, service.port, pod):
                    yield from self._dial_pod(pod.resource, port)

    def _dial(self, host: str, port: int, field: Field) -> Iterator[Problem]:
        try:
            leaf, is_trusted = handshake.served(host, port, self._name, self._trusted)
        except (OSError, ValueError) as error:
            message = (
                f"Could not check the served certificate: {host}:{port} does not answer from "
                f"here ({_brief(error)})."
            )
            yield live.UNREACHABLE.at(
                field,
                message,
                "Start the server. If only the cluster can reach it, pass --no-probe.",
            )
        else:
            yield from self._judge([leaf], is_trusted, field, "The served certificate")

    def _dial_pod(self, pod: Resource, port: int) -> Iterator[Problem]:
        try:
            with self._snapshot.kubectl.forwarded(pod.namespace, pod.name, port) as local:
                leaf, is_trusted = handshake.served("127.0.0.1", local, self._name, self._trusted)
        except (Unreadable, OSError, ValueError) as error:
            message = f"Could not check the certificate that this pod serves: {_brief(error)}."
            yield live.UNCHECKED.at(
                pod.root, message, "Get the right to create pods/portforward, or pass --no-probe."
            )
            return
        problems = list(
            self._judge([leaf], is_trusted, pod.root, "The certificate that this pod serves")
        )
        if not problems:
            self._healthy_pods.add(pod)
        yield from problems

    def _stored(self) -> Iterator[Problem]:
        used = {
            s.name: s
            for server in self._servers
            for s in certificates.secrets_of(self._release, server, server.namespace)
        }
        candidates: list[tuple[list[Certificate], Field, bool]] = []
        for secret in used.values():
            needed = secret.server and any(
                m.secret == secret.name and not m.optional for m in secret.server.mounts
            )
            if (
                secret.server
                and needed
                and not secret.rendered
                and self._snapshot.was_read("secrets", secret.namespace, secret.name)
            ):
                message = f"The Secret {secret.name} is gone, so a new pod cannot start."
                yield live.EMPTY_SECRET.at(
                    secret.server.resource.root,
                    message,
                    "Upgrade the release to make it again. The rule cert-hooks stops its deletion.",
                )
            for found in secret.rendered:
                values = certificates.certificate_values(found)
                if all(map(certificates.is_blank, values)):
                    remedy = f"{self._restart}. The rule ignore-differences stops the wipe."
                    yield live.EMPTY_SECRET.at(
                        found / "data", "The certificate Secret has been emptied.", remedy
                    )
                chains = [
                    (x509.parse(certificates.content_of(value) or b""), value) for value in values
                ]
                candidates += [
                    (chain, value, secret.mounted)
                    for chain, value in chains
                    if chain and not _is_ca_key(value)
                ]
        if candidates:
            # A server may hold client certificates too; it should serve the closest fit.
            chain, field, mounted = max(
                candidates,
                key=lambda c: (
                    x509.is_for(c[0][0], self._name),
                    x509.chains_to(c[0], self._trusted),
                ),
            )
            yield from self._judge(
                chain, x509.chains_to(chain, self._trusted), field, "The certificate in the Secret"
            )
            yield from self._older_pods(
                chain[0].not_valid_before_utc - (timedelta() if mounted else _OWN_CERTIFICATE_DELAY)
            )

    def _older_pods(self, made: datetime) -> Iterator[Problem]:
        for pod in (server.resource for server in self._servers if server.resource.kind == "Pod"):
            if pod not in self._healthy_pods and (started := _started(pod)) and started < made:
                message = (
                    "The pod started before its certificate was made, and may still serve or "
                    "register the old one."
                )
                yield live.STALE_POD.at(
                    pod.root, message, f"{self._restart}. The rule cert-hooks stops the rotation."
                )


def _rank(certificate: Certificate) -> tuple[bool, datetime]:
    return x509.validity(certificate) != "invalid", certificate.not_valid_after_utc


def _brief(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def _is_ca_key(value: Field) -> bool:
    return bool(
        re.match(
            r"(root[-_]?)?ca(?![a-z])|ca-?(cert|bundle)|root", str(value.path[-1]), re.IGNORECASE
        )
    )


def _is_running(server: Workload) -> bool:
    return (
        bool(server.pod / "nodeName") and (server.resource / "status" / "phase").text() == "Running"
    )


def _pod_port(service: Resource, port: int, pod: Workload) -> int | None:
    entry = port_of(service, port)
    if entry is None:
        return None
    target = (entry / "targetPort").word() or str(port)
    named = {(p / "name").word(): (p / "containerPort").integer(0) for p in pod.ports}
    return int(target) if target.isdigit() else named.get(target)


def _started(pod: Resource) -> datetime | None:
    status = pod / "status"
    times = [
        (c / "state" / "running" / "startedAt").text()
        for c in (status / "containerStatuses").items()
    ]
    latest = max([*times, (status / "startTime").text()])
    return datetime.fromisoformat(latest) if latest else None
