"""Keeps the live certificate of a chart that makes a new one on each render."""

import binascii
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from postrender.analysis import certificates, restarts
from postrender.analysis.certificates import CertificateSet, content_of, is_real
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import hooks
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.rules.live_release.hazards import RENEWED, REPLACED

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_RENEW_WITH_SHARE_LEFT = 1 / 3


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    for own in release.analysis(certificates.certificate_sets):
        if own.secrets and any(live.before(secret) for secret in own.secrets):
            yield from _Succession(release, live, own).outcomes()


def _parsed(field: Field | None) -> list["Certificate"]:
    from postrender.analysis import x509

    return x509.in_field(field) if field else []


def _is_near_its_end(certificate: "Certificate") -> bool:
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    return end - time.time() < (end - start) * _RENEW_WITH_SHARE_LEFT


class _Succession:
    """One set's rendered values, beside those that they would replace."""

    def __init__(self, release: Release, live: Live, own: CertificateSet) -> None:
        self._release, self._live, self._own = release, live, own
        self._secrets = [*own.secrets, *certificates.dependants(release, own)]
        self._old = {
            field: self._old_value(field)
            for secret in self._secrets
            for field in filter(is_real, certificates.certificate_values(secret))
        }

    def _old_value(self, field: Field) -> Field | None:
        """From the cluster or, where that cannot be read, from the deployed revision."""
        live, secret, key = self._live, field.resource, str(field.path[-1])
        holder = live.now(secret) if secret.kind in live.kinds_read else live.before(secret)
        if holder is None:
            return None
        return next(filter(is_real, (holder / part / key for part in ("data", "stringData"))), None)

    def outcomes(self) -> Iterator[Outcome]:
        place = self._own.secrets[0] / "data"
        if all(old and content_of(old) == content_of(new) for new, old in self._old.items()):
            yield from self._current_pods(is_kept=False)
        elif reason := self._reason_to_replace():
            note = RENEWED.at(
                place,
                f"The rendered certificate replaces the live one, because {reason}.",
                "Calls can fail until the new pods are up.",
            )
            edits = self._restart(self._own_state())
            yield Fix(RENEWED, place, "the running pods would keep the old certificate", edits)
            yield note
        else:
            reason = "the upgrade would replace the certificate under the running server"
            yield Fix(REPLACED, place, reason, self._keep())
            yield from self._current_pods(is_kept=True)

    def _is_minted(self, certificate: "Certificate") -> bool:
        """Helm's functions date a certificate from the moment of the render."""
        return self._live.started <= certificate.not_valid_before_utc.timestamp() <= time.time()

    def _reason_to_replace(self) -> str:
        from postrender.analysis import x509

        if not all(self._old.values()):
            return "the live Secrets lack a part of it"
        pairs = [(_parsed(new), _parsed(old)) for new, old in self._old.items() if _parsed(new)]
        if not pairs or not all(old for _, old in pairs):
            return "one of the two cannot be read"
        if any(new != old and not self._is_minted(new[0]) for new, old in pairs):
            return "you supplied it"
        if any(not set(x509.names(new[0])) <= set(x509.names(old[0])) for new, old in pairs):
            return "the live one lacks a name"
        authorities = [self._old_authority(bundle) for bundle in self._own.bundles]
        if not all(authorities):
            return "no CA of the live release has signed the live one"
        for bundle, authority in zip(self._own.bundles, authorities, strict=True):
            if any(c not in _parsed(authority) and not self._is_minted(c) for c in _parsed(bundle)):
                return "you supplied its CA"
        newest = [max(_parsed(each), key=lambda c: c.not_valid_after_utc) for each in authorities]
        if any(map(_is_near_its_end, [*newest, *(old[0] for _, old in pairs)])):
            return "the live one is near its end"
        return ""

    def _old_authority(self, bundle: Field) -> Field | None:
        """The caBundle that the live certificate needs. A new webhook takes a neighbour's."""
        from postrender.analysis import x509

        service = next(
            each.service
            for each in self._release.analysis(certificates.bundles)
            if (each.field.resource, each.field.path) == (bundle.resource, bundle.path)
        )
        chains = [chain for old in self._old.values() if (chain := _parsed(old))]
        serving = [chain for chain in chains if x509.names(chain[0])]
        called = [chain for chain in serving if service and x509.is_for(chain[0], service.host)]
        candidates = [
            same_place(each, find(each.resource))
            for each in (bundle, *self._own.bundles)
            for find in (self._live.now, self._live.before)
        ]
        earlier = self._live.stored.analysis(certificates.bundles)
        for candidate in (*candidates, *(each.field for each in earlier)):
            if any(x509.chains_to(chain, _parsed(candidate)) for chain in called or serving):
                return candidate
        return None

    def _keep(self) -> list[Edit]:
        edits = [e for new, old in self._old.items() if old for e in new.update(_spelt(old, new))]
        for bundle in self._own.bundles:
            if authority := self._old_authority(bundle):
                edits += bundle.update(authority.value) + self._in_config_maps(bundle, authority)
        return edits

    def _in_config_maps(self, bundle: Field, authority: Field) -> list[Edit]:
        """Clients often get the CA from a ConfigMap."""
        new, old = (
            (content_of(each) or b"").decode("ascii", "replace") for each in (bundle, authority)
        )
        return [
            edit
            for holder in self._release.of_kind("ConfigMap")
            if holder.may_contain(b"BEGIN CERTIFICATE", bundle.text().encode())
            for field in (holder / "data").entries().values()
            for edit in field.update(
                field.word().replace(new, old).replace(bundle.text(), authority.text())
            )
            if isinstance(field.value, str)
        ]

    def _own_state(self) -> list[str]:
        """Helm 3 shows hooks from an earlier render, so they count only where nothing else does."""
        fields = [*self._old, *self._own.bundles]
        ordinary = [field for field in fields if not hooks.is_hook(field.resource)]
        return [field.text() for field in ordinary or fields if _parsed(field)]

    def _checksums(self, reader: Resource) -> list[Field]:
        members = [*self._own.members, *self._secrets]
        return restarts.checksums_of(self._release, self._release.workloads[reader], members)

    def _restart(self, state: list[str]) -> list[Edit]:
        return [
            edit
            for reader in restarts.readers(self._release, self._secrets)
            if not self._checksums(reader.resource)
            for edit in restarts.restart(reader, "certificate", state)
        ]

    def _current_pods(self, *, is_kept: bool) -> Iterator[Outcome]:
        place, edits = self._own.secrets[0] / "data", []
        if is_kept:
            for reader in restarts.readers(self._release, self._secrets):
                for checksum in self._checksums(reader.resource):
                    earlier = same_place(checksum, self._live.before(reader.resource))
                    edits += checksum.update(earlier.value) if earlier else []
            yield Fix(REPLACED, place, "the pods would be replaced for nothing", edits)
        if not self._live.pods_are_current:
            state = [old.text() for old in self._old.values() if old and _parsed(old)]
            reason = (
                "an upgrade without postrender may have left the pods with an older certificate"
            )
            yield Fix(REPLACED, place, reason, self._restart(state))


def _spelt(old: Field, new: Field) -> str:
    """The old value as the new one's place holds it: as text, or as base64."""
    if old.path[0] == new.path[0]:
        return old.text()
    if new.path[0] == "stringData":
        return binascii.a2b_base64(old.text()).decode(errors="replace")
    return binascii.b2a_base64(old.text().encode(), newline=False).decode()
