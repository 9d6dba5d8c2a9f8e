"""Whether the API server can trust a server: its caBundle, its Secret, and what it serves."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography.x509 import Certificate

from postrender.analysis import certificates, keys, x509
from postrender.analysis.callees import Callee
from postrender.analysis.certificates import WebhookSecret
from postrender.analysis.outcomes import Problem
from postrender.cluster import builtin
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import hazards, remedies, verifier
from postrender.doctor.remedies import CertificateRemedies
from postrender.doctor.served import Served
from postrender.kube.resource import Field, Resource

_OWN_CERTIFICATE_DELAY = timedelta(minutes=5)
_CLOCK_SLACK = timedelta(minutes=1)
_CA = "The CA in the caBundle"


class _Stored(NamedTuple):
    chain: list[Certificate]
    place: Field
    secret: WebhookSecret


class Trust:
    """One route to a server. `share` is the part of a lifetime below which its end is near."""

    def __init__(self, snapshot: Snapshot, callee: Callee, share: float) -> None:
        self._snapshot, self._callee, self._share = snapshot, callee, share
        self._trusted = x509.in_field(callee.bundle)
        self._secrets = snapshot.secrets(callee)
        self._stored = max(self._stored_chains(), key=self._fit, default=None)
        secret = self._stored.secret if self._stored else next(iter(self._secrets), None)
        self.remedies = CertificateRemedies(snapshot, callee, secret)
        self.expiries: dict[str, datetime] = {}

    def problems(self, handshakes: Iterable[Served | Problem]) -> Iterator[Problem]:
        callee, stored = self._callee, self._stored
        yield from self._unready_certificates()
        yield from self._empty_secrets()
        seen = set()
        for served in handshakes:
            if isinstance(served, Problem):
                yield served
            else:
                seen.add(served.place.resource)
                yield from self._served(served)
        if stored:
            yield from self._judge(stored.chain, stored.place, "The certificate in the Secret")
            yield from self._older_pods(stored, seen)
        if not self._trusted and (callee.service or callee.bundle.text()):
            message = "The caBundle holds no certificate, so every call fails."
            yield hazards.EMPTY_BUNDLE.at(callee.bundle, message, self.remedies.resync)
        elif self._trusted and "caBundle" not in self.expiries:
            best = max(self._trusted, key=lambda ca: (_is_valid(ca), ca.not_valid_after_utc))
            yield from self._dates(best, callee.bundle, _CA, self.remedies.renew)

    def _stored_chains(self) -> Iterator[_Stored]:
        for secret in self._secrets:
            for value in (v for s in secret.rendered for v in certificates.certificate_values(s)):
                if not keys.is_of_the_ca(value) and (chain := x509.in_field(value)):
                    yield _Stored(chain, value, secret)

    def _fit(self, stored: _Stored) -> tuple[bool, bool, bool]:
        """A server may hold client certificates too; it should serve the closest fit."""
        path, fault = verifier.verify(stored.chain, self._trusted)
        return x509.is_for(stored.chain[0], self._callee.host), bool(path), not fault

    def _served(self, served: Served) -> Iterator[Problem]:
        leaf, stored = served.chain[0], self._stored
        is_outdated = (
            stored is not None
            and stored.chain[0] != leaf
            and stored.chain[0].not_valid_before_utc >= leaf.not_valid_before_utc
            and all(x509.is_for(each, self._callee.host) for each in (leaf, stored.chain[0]))
        )
        if is_outdated:
            message = "The server still shows the certificate from before its Secret was renewed."
            yield hazards.NOT_RELOADED.at(served.place, message, self.remedies.reload)
        yield from self._judge(
            served.chain,
            served.place,
            "The served certificate",
            is_public=served.is_publicly_trusted,
            only_remedy=self.remedies.reload if is_outdated else "",
        )

    def _judge(
        self,
        chain: list[Certificate],
        place: Field,
        subject: str,
        *,
        is_public: bool = False,
        only_remedy: str = "",
    ) -> Iterator[Problem]:
        callee, leaf, renew = self._callee, chain[0], only_remedy or self.remedies.renew
        path, fault = verifier.verify(chain, self._trusted)
        yield from self._dates(leaf, place, subject, renew)
        for link in path[1:-1]:
            yield from self._dates(link, place, "An intermediate CA", renew)
        if path:
            yield from self._dates(path[-1], callee.bundle, _CA, renew)
        if fault:
            remedy = "Correct that in whatever makes the certificate. " + renew
            message = f"{subject} is refused, so calls fail: {fault}."
            yield hazards.REFUSED.at(place, message, only_remedy or remedy)
        elif not path and not is_public and (self._trusted or not callee.service):
            message = f"{subject} was not signed by the caBundle, so calls fail."
            yield hazards.UNTRUSTED.at(place, message, only_remedy or self.remedies.resync)
        if not x509.is_for(leaf, callee.host):
            own = ", ".join(x509.names(leaf)) or "no name"
            yield hazards.WRONG_NAME.at(
                place,
                f"{subject} is for {own}, not for {callee.host}, so calls fail.",
                "If that is another service's, fix the Service's selector and port, and stop "
                f"there. Otherwise have it made for {callee.host}. {renew}",
            )

    def _dates(
        self, certificate: Certificate, place: Field, subject: str, remedy: str
    ) -> Iterator[Problem]:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        holder = place.resource.title
        if place.resource is self._callee.resource:
            holder = "caBundle" if place is self._callee.bundle else "server"
        self.expiries[holder] = min(end, self.expiries.get(holder, end))
        if not _is_valid(certificate):
            span = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
            yield hazards.EXPIRED.at(
                place, f"{subject} is valid only {span}, so calls fail.", remedy
            )
        elif end - datetime.now(UTC) < (end - start) * self._share:
            message = f"{subject} expires at {end:%Y-%m-%d %H:%M} UTC, and calls will then fail."
            yield hazards.EXPIRING.at(place, message, remedy)

    def _unready_certificates(self) -> Iterator[Problem]:
        for issued in self._snapshot.issued(self._callee):
            conditions = (issued / "status" / "conditions").items()
            ready = next((c for c in conditions if (c / "type").text() == "Ready"), None)
            if ready is None or (ready / "status").text() != "True":
                cause = (ready / "message").text() if ready else "cert-manager has not seen it"
                words = "describe", f"certificate.cert-manager.io/{issued.name}"
                yield hazards.NOT_READY.at(
                    issued.root,
                    f"The Certificate is not ready: {cause.rstrip('.') or 'no reason is given'}.",
                    remedies.in_order(
                        remedies.run(self._snapshot, *words, namespace=issued.namespace),
                        "repair the issuer that its events name. With none, start cert-manager",
                    ),
                )

    def _empty_secrets(self) -> Iterator[Problem]:
        snapshot = self._snapshot
        for secret in self._secrets:
            if secret.rendered:
                values = certificates.certificate_values(secret.rendered[0])
                if not all(map(certificates.is_blank, values)):
                    continue
                place, message = secret.rendered[0] / "data", "The certificate Secret is empty."
            elif secret.server and _is_needed(secret):
                if not snapshot.was_read(builtin.SECRETS, secret.namespace, secret.name):
                    continue
                place = secret.server.resource.root
                message = f"The Secret {secret.name} is gone, so a new pod cannot start."
            else:
                continue
            remedy = CertificateRemedies(snapshot, self._callee, secret).refill
            yield hazards.EMPTY_SECRET.at(place, message, remedy)

    def _older_pods(self, stored: _Stored, seen: set[Resource]) -> Iterator[Problem]:
        """A guess, for the pods whose certificate was not seen."""
        delay = timedelta() if stored.secret.mounted else _OWN_CERTIFICATE_DELAY
        made = stored.chain[0].not_valid_before_utc - delay
        for pod in (server.resource for server in self._snapshot.servers(self._callee)):
            if pod.kind == "Pod" and pod not in seen and (since := _started(pod)) and since < made:
                message = (
                    "The pod started before its certificate was made, and may still serve or "
                    "register the old one."
                )
                yield hazards.STALE_POD.at(pod.root, message, self.remedies.reload)


def _is_valid(certificate: Certificate) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start - _CLOCK_SLACK <= datetime.now(UTC) <= end


def _is_needed(secret: WebhookSecret) -> bool:
    mounts = secret.server.mounts if secret.server else []
    return any(mount.secret == secret.name and not mount.optional for mount in mounts)


def _started(pod: Resource) -> datetime | None:
    status = pod / "status"
    times = [
        (c / "state" / "running" / "startedAt").text()
        for c in (status / "containerStatuses").items()
    ]
    latest = max([*times, (status / "startTime").text()])
    return datetime.fromisoformat(latest) if latest else None
