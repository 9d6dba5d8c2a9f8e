"""Checks that the API server can trust a server: its caBundle, its Secret, and what it serves."""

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
from postrender.doctor import chains, commands, issuers, jobs
from postrender.doctor.remedies import CertificateRemedies
from postrender.doctor.served_certificates import Handshake, Served, Unanswered
from postrender.hazards import doctor as hazards
from postrender.kube.resource import Field, Resource

# A server that does not mount its Secret may be the one that fills it, soon after it starts.
_SELF_MADE_CERTIFICATE_DELAY = timedelta(minutes=5)
_CLOCK_SLACK = timedelta(minutes=1)
_CA = "The CA in the caBundle"


class _StoredChain(NamedTuple):
    """A certificate chain in one key of a Secret."""

    chain: list[Certificate]
    place: Field
    secret: WebhookSecret


class _Fit(NamedTuple):
    """How well a stored certificate suits an endpoint. The earlier a field, the more it counts."""

    is_for_host: bool
    is_trusted: bool
    has_no_fault: bool


class Trust:
    """Checks the certificates of one endpoint.

    `expiry_threshold` is the fraction of a lifetime below which a certificate counts as expiring.
    `calls_work` says that a probe has passed, which outweighs any guess at which Secret the server
    uses. `problems` fills `expiries` with the earliest expiry for each holder of a certificate.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        endpoint: WebhookEndpoint,
        expiry_threshold: float,
        *,
        calls_work: bool,
    ) -> None:
        self._snapshot, self._endpoint, self._expiry_threshold = (
            snapshot,
            endpoint,
            expiry_threshold,
        )
        self._calls_work = calls_work
        self._trusted = x509.in_field(endpoint.bundle)
        self._secrets = snapshot.secrets(endpoint)
        candidates = filter(self._may_be_served, self._stored_chains())
        self._stored = max(candidates, key=self._fit, default=None)
        self.has_stored_certificate = self._stored is not None
        secret = self._stored.secret if self._stored else next(iter(self._secrets), None)
        self.remedies = CertificateRemedies(snapshot, endpoint, secret)
        self.expiries: dict[str, datetime] = {}

    def problems(self, handshakes: Iterable[Handshake]) -> Iterator[Problem]:
        """Reports the faults of Certificates, Secrets, served certificates and the caBundle."""
        endpoint, stored = self._endpoint, self._stored
        yield from self._unready_certificates()
        yield from self._empty_secrets()
        seen = set()
        for served in handshakes:
            if isinstance(served, Unanswered):
                yield served.problem
            else:
                seen.add(served.place.resource)
                yield from self._served_problems(served)
        if stored:
            found = self._chain_problems(
                stored.chain, stored.place, "The certificate in the Secret"
            )
            yield from map(self._unless_calls_work, found)
            yield from self._older_pods(stored, seen)
        if not self._trusted and (endpoint.service or endpoint.bundle.text()):
            yield self._empty_bundle()
        elif self._trusted and "caBundle" not in self.expiries:
            best = max(self._trusted, key=lambda ca: (_is_valid(ca), ca.not_valid_after_utc))
            yield from self._expiry_problems(best, endpoint.bundle, _CA, self.remedies.renew_ca)

    def _empty_bundle(self) -> Problem:
        """The finding for an empty caBundle, which names the Job to blame if one failed."""
        snapshot, endpoint = self._snapshot, self._endpoint
        message = "The caBundle holds no certificate, so every call fails."
        # If the Job that makes the Secret fails, the one that fills the caBundle never runs.
        making = (jobs.failed_to_make(snapshot, endpoint, secret) for secret in self._secrets)
        if job := next(filter(None, making), None) or jobs.failed_to_fill(snapshot, endpoint):
            return hazards.EMPTY_BUNDLE.at(endpoint.bundle, f"{message} {job.reason}", job.remedy)
        return hazards.EMPTY_BUNDLE.at(endpoint.bundle, message, self.remedies.fill_bundle)

    def _unless_calls_work(self, problem: Problem) -> Problem:
        """The problem with a Secret, lowered from an error to a warning if the probe passed."""
        if not self._calls_work or problem.severity != "error":
            return problem
        fault = problem.message.replace(", so calls fail", "")
        message = f"{fault} Calls work now, but may fail once the server loads it or restarts."
        return problem._replace(message=message, severity_override="warning")

    def _may_be_served(self, stored: _StoredChain) -> bool:
        """Whether this can be the server's certificate, and not a CA's or a client's.

        If calls work, it must be for the endpoint's host, and be mounted or trusted by the
        caBundle. Otherwise only a CA is ruled out, and only if it is neither mounted nor for that
        host.
        """
        fit = self._fit(stored)
        if self._calls_work:
            return fit.is_for_host and (stored.secret.mounted or fit.is_trusted)
        # cert-manager's webhook keeps only its CA in a Secret, and signs its certificate in memory.
        return fit.is_for_host or stored.secret.mounted or not _is_ca(stored.chain[0])

    def _stored_chains(self) -> Iterator[_StoredChain]:
        """Each chain in the server's Secrets, except under the keys that hold a CA."""
        for secret in self._secrets:
            for resource in secret.objects:
                for value in pem_fields.certificate_values(resource):
                    if not pem_fields.is_ca_entry(value) and (chain := x509.in_field(value)):
                        yield _StoredChain(chain, value, secret)

    def _fit(self, stored: _StoredChain) -> _Fit:
        """How well a chain suits the endpoint. A server may hold client certificates too."""
        path, fault = chains.verify(stored.chain, self._trusted)
        return _Fit(x509.is_for(stored.chain[0], self._endpoint.host), bool(path), not fault)

    def _served_problems(self, served: Served) -> Iterator[Problem]:
        """Reports the faults of a served chain, and whether its Secret holds a newer one."""
        leaf, stored = served.chain[0], self._stored
        is_outdated = (
            stored is not None
            and stored.chain[0] != leaf
            and stored.chain[0].not_valid_before_utc >= leaf.not_valid_before_utc
            and all(x509.is_for(each, self._endpoint.host) for each in (leaf, stored.chain[0]))
        )
        reload = self.remedies.reload
        if stored and self._trusted and not self._fit(stored).is_trusted:
            # A restart alone would load a certificate that the caBundle does not trust.
            reload = self.remedies.resync
        if is_outdated:
            message = "The server still shows the certificate from before its Secret was renewed."
            yield hazards.NOT_RELOADED.at(served.place, message, reload)
        yield from self._chain_problems(
            served.chain,
            served.place,
            "The served certificate",
            is_public=served.is_publicly_trusted,
            only_remedy=reload if is_outdated else "",
        )

    def _chain_problems(
        self,
        chain: list[Certificate],
        place: Field,
        subject: str,
        *,
        is_public: bool = False,
        only_remedy: str = "",
    ) -> Iterator[Problem]:
        """Reports a chain that is expired, refused, not signed by the caBundle or for another name.

        `subject` starts each message. `only_remedy`, if set, replaces the usual remedies.
        """
        endpoint, leaf, renew = self._endpoint, chain[0], only_remedy or self.remedies.renew
        path, fault = chains.verify(chain, self._trusted)
        # A self-signed certificate is its own CA.
        renew_ca = renew if len(path) == 1 else only_remedy or self.remedies.renew_ca
        yield from self._expiry_problems(leaf, place, subject, renew)
        for link in path[1:-1]:
            yield from self._expiry_problems(link, place, "An intermediate CA", renew_ca)
        if path:
            yield from self._expiry_problems(path[-1], endpoint.bundle, _CA, renew_ca)
        if fault:
            message = f"{subject} is refused, so calls fail: {fault}."
            yield hazards.REFUSED.at(place, message, only_remedy or self.remedies.correct(fault))
        elif not path and not is_public and (self._trusted or not endpoint.service):
            message = f"{subject} was not signed by the caBundle, so calls fail."
            yield hazards.UNTRUSTED.at(place, message, only_remedy or self.remedies.resync)
        if not x509.is_for(leaf, endpoint.host):
            names = ", ".join(x509.names(leaf)) or "no name"
            yield hazards.WRONG_NAME.at(
                place,
                f"{subject} is for {names}, not for {endpoint.host}, so calls fail.",
                "If that is another service's, fix the Service's selector and port, and stop "
                f"there. {only_remedy or self.remedies.rename(endpoint.host)}",
            )

    def _expiry_problems(
        self, certificate: Certificate, place: Field, subject: str, remedy: str
    ) -> Iterator[Problem]:
        """Reports a certificate that is expired or expiring, and records its expiry."""
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        holder = place.resource.title
        if place.resource is self._endpoint.resource:
            holder = "caBundle" if place is self._endpoint.bundle else "server"
        self.expiries[holder] = min(end, self.expiries.get(holder, end))
        if not _is_valid(certificate):
            span = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
            yield hazards.EXPIRED.at(
                place, f"{subject} is valid only {span}, so calls fail.", remedy
            )
        elif end - datetime.now(UTC) < (end - start) * self._expiry_threshold:
            expires = f"{subject} expires at {end:%Y-%m-%d %H:%M} UTC"
            issued = self._snapshot.certificates_of(self._endpoint)
            if due := next(filter(None, (issuers.planned_renewal(c, end) for c in issued)), None):
                message = f"{expires}. cert-manager renews it at {due:%Y-%m-%d %H:%M} UTC."
                advice = "Restart the server after that, if it reads its certificate only at start."
                yield hazards.EXPIRING.at(place, message, advice).as_advice()
            else:
                yield hazards.EXPIRING.at(place, f"{expires}, and calls will then fail.", remedy)

    def _unready_certificates(self) -> Iterator[Problem]:
        """Reports the cert-manager Certificates that are not Ready, or whose renewal is overdue."""
        for issued in self._snapshot.certificates_of(self._endpoint):
            if message := issuers.fault(issued):
                remedy = commands.in_order(*issuers.unblock(self._snapshot, issued))
                yield hazards.NOT_READY.at(issued.root, message, remedy)

    def _empty_secrets(self) -> Iterator[Problem]:
        """Reports certificate Secrets that are empty, or are gone while a pod needs them."""
        snapshot = self._snapshot
        for secret in self._secrets:
            if secret.objects:
                values = pem_fields.certificate_values(secret.objects[0])
                if not all(map(pem_fields.is_blank, values)):
                    continue
                if self._calls_work and self._stored:
                    # The server's certificate is in another Secret.
                    continue
                place, message = secret.objects[0] / "data", "The certificate Secret is empty."
            elif secret.server and _is_needed(secret):
                if not snapshot.was_read(builtin.SECRETS, secret.namespace, secret.name):
                    continue
                place = secret.server.resource.root
                message = f"The Secret {secret.name} is gone, so a new pod cannot start."
            else:
                continue
            remedy = CertificateRemedies(snapshot, self._endpoint, secret).refill
            if job := jobs.failed_to_make(snapshot, self._endpoint, secret):
                message, remedy = f"{message} {job.reason}", job.remedy
            yield hazards.EMPTY_SECRET.at(place, message, remedy)

    def _older_pods(self, stored: _StoredChain, seen: set[Resource]) -> Iterator[Problem]:
        """Reports pods that started before the certificate was made, and may serve the old one.

        That is a guess, so it leaves out the pods in `seen`, whose certificate was fetched.
        """
        delay = timedelta() if stored.secret.mounted else _SELF_MADE_CERTIFICATE_DELAY
        made = stored.chain[0].not_valid_before_utc - delay
        for pod in (server.resource for server in self._snapshot.servers(self._endpoint)):
            if pod.kind != "Pod" or pod in seen:
                continue
            started = _started(pod)
            if started and started < made:
                message = (
                    "The pod started before its certificate was made, and may still serve or "
                    "register the old one."
                )
                problem = hazards.STALE_POD.at(pod.root, message, self.remedies.reload)
                yield problem.as_advice() if self._calls_work else problem


def _is_valid(certificate: Certificate) -> bool:
    """Whether the present time is within the certificate's dates."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start - _CLOCK_SLACK <= datetime.now(UTC) <= end


def _is_ca(certificate: Certificate) -> bool:
    constraints = x509.extension(certificate, BasicConstraints)
    return constraints is not None and constraints.ca


def _is_needed(secret: WebhookSecret) -> bool:
    """Whether the server mounts the Secret and cannot start without it."""
    mounts = secret.server.mounts if secret.server else []
    return any(mount.secret == secret.name and not mount.optional for mount in mounts)


def _started(pod: Resource) -> datetime | None:
    """When the pod's last container started, or None if that is yet to happen."""
    status = pod / "status"
    if status.as_str("phase") == "Pending" and status / "containerStatuses":
        return None
    times = [
        (container / "state" / "running" / "startedAt").text()
        for container in (status / "containerStatuses").items()
    ]
    latest = max([*times, (status / "startTime").text()])
    return datetime.fromisoformat(latest) if latest else None
