"""Whether the API server can trust a server: its caBundle, its Secret, and what it serves."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography.x509 import BasicConstraints, Certificate

from postrender.analysis.certificates import pem_fields, x509
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.cluster import builtin
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, jobs, verifier
from postrender.doctor.remedies import CertificateRemedies
from postrender.doctor.served import Served
from postrender.hazards import doctor as hazards
from postrender.kube.resource import Field, Resource

_OWN_CERTIFICATE_DELAY = timedelta(minutes=5)
_CLOCK_SLACK = timedelta(minutes=1)
_CA = "The CA in the caBundle"


class _Stored(NamedTuple):
    chain: list[Certificate]
    place: Field
    secret: WebhookSecret


class _Fit(NamedTuple):
    is_for_host: bool
    is_trusted: bool
    is_accepted: bool


class Trust:
    """Checks the certificates on one route to a server.

    `share` is the part of a lifetime below which its end is near. `calls_work` says that a probe
    has passed, which outweighs any guess at which Secret the server uses.
    """

    def __init__(
        self, snapshot: Snapshot, endpoint: WebhookEndpoint, share: float, *, calls_work: bool
    ) -> None:
        self._snapshot, self._callee, self._share = snapshot, endpoint, share
        self._calls_work = calls_work
        self._trusted = x509.in_field(endpoint.bundle)
        self._secrets = snapshot.secrets(endpoint)
        candidates = filter(self._may_be_served, self._stored_chains())
        self._stored = max(candidates, key=self._fit, default=None)
        self.has_stored_certificate = self._stored is not None
        secret = self._stored.secret if self._stored else next(iter(self._secrets), None)
        self.remedies = CertificateRemedies(snapshot, endpoint, secret)
        self.expiries: dict[str, datetime] = {}

    def problems(self, handshakes: Iterable[Served | Problem]) -> Iterator[Problem]:
        endpoint, stored = self._callee, self._stored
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
            found = self._judge(stored.chain, stored.place, "The certificate in the Secret")
            yield from map(self._unless_calls_work, found)
            yield from self._older_pods(stored, seen)
        if not self._trusted and (endpoint.service or endpoint.bundle.text()):
            yield self._empty_bundle()
        elif self._trusted and "caBundle" not in self.expiries:
            best = max(self._trusted, key=lambda ca: (_is_valid(ca), ca.not_valid_after_utc))
            yield from self._dates(best, endpoint.bundle, _CA, self.remedies.renew)

    def _empty_bundle(self) -> Problem:
        snapshot, endpoint = self._snapshot, self._callee
        message = "The caBundle holds no certificate, so every call fails."
        # If the Job that makes the Secret fails, the one that fills the caBundle never runs.
        making = (jobs.failed_to_make(snapshot, endpoint, secret) for secret in self._secrets)
        if job := next(filter(None, making), None) or jobs.failed_to_fill(snapshot, endpoint):
            return hazards.EMPTY_BUNDLE.at(endpoint.bundle, f"{message} {job.reason}", job.remedy)
        return hazards.EMPTY_BUNDLE.at(endpoint.bundle, message, self.remedies.fill_bundle)

    def _unless_calls_work(self, problem: Problem) -> Problem:
        """A fault in a Secret is only a warning while the server still has a good certificate."""
        if not self._calls_work or problem.severity != "error":
            return problem
        fault = problem.message.replace(", so calls fail", "")
        message = f"{fault} Calls work now, but may fail once the server loads it or restarts."
        return problem._replace(message=message, severity_override="warning")

    def _may_be_served(self, stored: _Stored) -> bool:
        """Whether this can be the server's certificate, and not a CA's or a client's."""
        fit = self._fit(stored)
        if self._calls_work:
            return fit.is_for_host and (stored.secret.mounted or fit.is_trusted)
        # cert-manager's webhook keeps only its CA in a Secret, and signs its certificate in memory.
        return fit.is_for_host or stored.secret.mounted or not _is_ca(stored.chain[0])

    def _stored_chains(self) -> Iterator[_Stored]:
        for secret in self._secrets:
            for value in (v for s in secret.rendered for v in pem_fields.certificate_values(s)):
                if not pem_fields.is_ca_entry(value) and (chain := x509.in_field(value)):
                    yield _Stored(chain, value, secret)

    def _fit(self, stored: _Stored) -> _Fit:
        """A server may hold client certificates too; it should serve the closest fit."""
        path, fault = verifier.verify(stored.chain, self._trusted)
        return _Fit(x509.is_for(stored.chain[0], self._callee.host), bool(path), not fault)

    def _served(self, served: Served) -> Iterator[Problem]:
        leaf, stored = served.chain[0], self._stored
        is_outdated = (
            stored is not None
            and stored.chain[0] != leaf
            and stored.chain[0].not_valid_before_utc >= leaf.not_valid_before_utc
            and all(x509.is_for(each, self._callee.host) for each in (leaf, stored.chain[0]))
        )
        reload = self.remedies.reload
        if stored and self._trusted and not self._fit(stored).is_trusted:
            # A restart alone would load a certificate that the caBundle does not trust.
            reload = self.remedies.resync
        if is_outdated:
            message = "The server still shows the certificate from before its Secret was renewed."
            yield hazards.NOT_RELOADED.at(served.place, message, reload)
        yield from self._judge(
            served.chain,
            served.place,
            "The served certificate",
            is_public=served.is_publicly_trusted,
            only_remedy=reload if is_outdated else "",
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
        endpoint, leaf, renew = self._callee, chain[0], only_remedy or self.remedies.renew
        path, fault = verifier.verify(chain, self._trusted)
        yield from self._dates(leaf, place, subject, renew)
        for link in path[1:-1]:
            yield from self._dates(link, place, "An intermediate CA", renew)
        if path:
            yield from self._dates(path[-1], endpoint.bundle, _CA, renew)
        if fault:
            remedy = "Correct that in whatever makes the certificate. " + renew
            message = f"{subject} is refused, so calls fail: {fault}."
            yield hazards.REFUSED.at(place, message, only_remedy or remedy)
        elif not path and not is_public and (self._trusted or not endpoint.service):
            message = f"{subject} was not signed by the caBundle, so calls fail."
            yield hazards.UNTRUSTED.at(place, message, only_remedy or self.remedies.resync)
        if not x509.is_for(leaf, endpoint.host):
            own = ", ".join(x509.names(leaf)) or "no name"
            yield hazards.WRONG_NAME.at(
                place,
                f"{subject} is for {own}, not for {endpoint.host}, so calls fail.",
                "If that is another service's, fix the Service's selector and port, and stop "
                f"there. Otherwise have it made for {endpoint.host}. {renew}",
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
                    commands.in_order(
                        commands.run(self._snapshot, *words, namespace=issued.namespace),
                        "repair the issuer that its events name. With none, start cert-manager",
                    ),
                )

    def _empty_secrets(self) -> Iterator[Problem]:
        snapshot = self._snapshot
        for secret in self._secrets:
            if secret.rendered:
                values = pem_fields.certificate_values(secret.rendered[0])
                if not all(map(pem_fields.is_blank, values)):
                    continue
                if self._calls_work and self._stored:
                    # The server's certificate is in another Secret.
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
            if job := jobs.failed_to_make(snapshot, self._callee, secret):
                message, remedy = f"{message} {job.reason}", job.remedy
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
                problem = hazards.STALE_POD.at(pod.root, message, self.remedies.reload)
                yield problem.as_advice() if self._calls_work else problem


def _is_valid(certificate: Certificate) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start - _CLOCK_SLACK <= datetime.now(UTC) <= end


def _is_ca(certificate: Certificate) -> bool:
    values = (extension.value for extension in certificate.extensions)
    return any(isinstance(value, BasicConstraints) and value.ca for value in values)


def _is_needed(secret: WebhookSecret) -> bool:
    mounts = secret.server.mounts if secret.server else []
    return any(mount.secret == secret.name and not mount.optional for mount in mounts)


def _started(pod: Resource) -> datetime | None:
    status = pod / "status"
    if status.as_str("phase") == "Pending" and status / "containerStatuses":
        return None
    times = [
        (c / "state" / "running" / "startedAt").text()
        for c in (status / "containerStatuses").items()
    ]
    latest = max([*times, (status / "startTime").text()])
    return datetime.fromisoformat(latest) if latest else None
