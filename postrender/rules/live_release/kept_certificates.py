"""Keeps the live key pair of a chart that makes a new one on each render."""

import binascii
import json
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from postrender.analysis import restarts
from postrender.analysis.certificates import ca_bundles, cert_sets, pem_fields
from postrender.analysis.certificates.cert_sets import CertificateSet
from postrender.analysis.certificates.pem_fields import content_of, is_real
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.resource import Edit, Field, Resource, data_after
from postrender.kube.webhooks import same_place
from postrender.rules.live_release import checksums
from postrender.rules.live_release.hazards import KEPT, NOT_ROTATED, RENEWED, REPLACED

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_RENEW_WITH_SHARE_LEFT = 1 / 3
# Valid as text and as base64.
_HIDDEN = "TheLiveKeyIsKept"
_MINTS = r"\bgen(CA|SelfSignedCert|SignedCert)"


def find(release: Release, live: Live) -> list["Rotation"]:
    """Each set of certificates that the render would put in place of a different, live one."""
    found = (
        Rotation(release, live, own, {n: _old_value(live, n) for n in _parts(release, live, own)})
        for own in release.analysis(cert_sets.certificate_sets)
        # A deploy that failed may have made the Secret, and started the pods.
        if any(live.in_deployed(secret) or live.in_cluster(secret) for secret in own.secrets)
    )
    return [each for each in found if each.is_changing]


def plan(release: Release, rotations: list["Rotation"], *, rotate: bool) -> Iterator[Outcome]:
    for each in rotations:
        reason = "you asked for that" if rotate else each.reason_to_replace()
        yield from each.replace(reason) if reason else each.keep()
    if rotate and not rotations and release.servers:
        place = next(iter(release.servers)).resource.root
        yield NOT_ROTATED.at(
            place, f"{NOT_ROTATED.summary} {NOT_ROTATED.cause}", NOT_ROTATED.repair
        )


def _parts(release: Release, live: Live, own: CertificateSet) -> list[Field]:
    """The values that are the set's CA, a certificate that it has signed, or the key of either."""
    from postrender.analysis.certificates import x509

    trusted = [each for field in own.authorities for each in _parsed(field)]
    secrets = [*own.secrets, *cert_sets.dependants(release, own)]
    values = [value for secret in secrets for value in pem_fields.values_of(secret)]
    signed = [value for value in values if x509.chains_to(_parsed(value), trusted)]
    # Helm 3 shows hooks from an earlier render, which another CA has signed.
    in_hooks = (value for value in values if hooks.is_hook(value.resource) and _parsed(value))
    signed += [
        value for value in in_hooks if x509.is_helm_generated(_parsed(value)[0], live.apply.started)
    ]
    family = [*trusted, *(_parsed(value)[0] for value in signed)]
    return [v for v in values if v in signed or x509.is_key_of(content_of(v) or b"", family)]


def _old_value(live: Live, new: Field) -> Field | None:
    """From the cluster or, where that cannot be read, from the deployed revision."""
    secret, key = new.resource, str(new.path[-1])
    holder = (
        live.in_cluster(secret)
        if secret.kind in live.cluster.kinds_read
        else live.in_deployed(secret)
    )
    places = (holder / part / key for part in ("data", "stringData")) if holder else ()
    return next(filter(is_real, places), None)


def _parsed(field: Field | None) -> list["Certificate"]:
    from postrender.analysis.certificates import x509

    return x509.in_field(field) if field else []


def _newest(bundle: Field | None) -> "Certificate":
    return max(_parsed(bundle), key=lambda each: each.not_valid_after_utc)


def _encodings(text: bytes, depth: int = 2) -> list[bytes]:
    """What shows of a text inside a longer one: as it is, or encoded in base64 once or twice."""
    forms = [text]
    for start in range(3) if depth else ():
        # Base64 takes three bytes at a time, and the text may begin at any of them.
        whole_groups = text[start:][: (len(text) - start) // 3 * 3]
        forms += _encodings(binascii.b2a_base64(whole_groups, newline=False), depth - 1)
    return forms


def _is_near_its_end(certificate: "Certificate") -> bool:
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    return end - time.time() < (end - start) * _RENEW_WITH_SHARE_LEFT


class Rotation(NamedTuple):
    """A rendered set of certificates and keys, and the live set that it would replace.

    `old` has each rendered value with its live counterpart.
    """

    release: Release
    live: Live
    own: CertificateSet
    old: dict[Field, Field | None]

    @property
    def is_changing(self) -> bool:
        return not all(old and content_of(old) == content_of(new) for new, old in self.old.items())

    @property
    def secrets(self) -> list[Resource]:
        return list(dict.fromkeys(field.resource for field in self.old))

    @property
    def checksums(self) -> list[Field]:
        """The chart's checksums of this certificate, on the pods that mount it."""
        members = [*self.own.members, *self.secrets]
        return [
            field
            for reader in restarts.readers(self.release, self.secrets)
            for field in checksums.of_certificate(self.release, reader, members)
        ]

    def reason_to_replace(self) -> str:
        """Why the live set cannot stay, as a clause. It is empty if the set can."""
        from postrender.analysis.certificates import x509

        live = self.live
        if any(secret.name in live.chart.replaced_secrets for secret in self.secrets):
            return "it cannot be kept everywhere"
        if "Secret" not in live.cluster.kinds_read:
            return "the live one could not be read"
        if not all(self.old.values()):
            return "the live Secrets lack a part of it"
        pairs = [(_parsed(new), _parsed(old)) for new, old in self.old.items() if _parsed(new)]
        if not pairs or not all(old for _, old in pairs):
            return "one of the two cannot be read"
        if any(
            new != old and not x509.is_helm_generated(new[0], live.apply.started)
            for new, old in pairs
        ):
            return "you supplied another"
        if any(
            _is_in(live.deployed.values, old)
            for new, old in self.old.items()
            if old and _differ(new, old)
        ):
            return "the live one came from your values"
        if any(re.search(_MINTS, each) and "lookup" in each for each in live.chart.templates):
            return "the chart uses `lookup` to decide that itself, and has made a new one"
        authorities = [self._old_authority(bundle) for bundle in self.own.bundles]
        if not all(authorities):
            return "no CA of the live release has signed the live one"
        for bundle, authority in zip(self.own.bundles, authorities, strict=True):
            new = (each for each in _parsed(bundle) if each not in _parsed(authority))
            if not all(x509.is_helm_generated(each, live.apply.started) for each in new):
                return "you supplied its CA"
        successions = [(new[0], old[0]) for new, old in pairs]
        successions += [
            (_newest(bundle), _newest(authority))
            for bundle, authority in zip(self.own.bundles, authorities, strict=True)
            if _parsed(bundle)
        ]
        if any(_is_near_its_end(old) for _, old in successions):
            return "the live one is near its end"
        for new_one, old_one in successions:
            if difference := x509.difference(new_one, old_one):
                return f"the chart now asks for {difference}"
        if holder := self._other_holder():
            return f"the new one also stands in {holder.title}, where postrender cannot replace it"
        return ""

    def _other_holder(self) -> Resource | None:
        """A resource that would still hold a part of the new set, after the live one is put in."""
        from postrender.analysis.certificates import x509

        rendered = (content_of(field) or b"" for field in (*self.old, *self.own.bundles))
        live_text = b"".join(content_of(old) or b"" for old in self.old.values() if old)
        live_text += b"".join(
            content_of(authority) or b""
            for bundle in self.own.bundles
            if (authority := self._old_authority(bundle))
        )
        lines = {line for text in rendered for line in x509.telltale_lines(text)}
        traces = [form for line in lines if line not in live_text for form in _encodings(line)]
        edits = self._edits_to_keep()
        for resource in self.release.resources:
            if resource.may_contain(*traces):
                text = json.dumps(data_after(resource, edits)).encode()
                if any(trace in text for trace in traces):
                    return resource
        return None

    def replace(self, reason: str) -> Iterator[Outcome]:
        """Lets the new set through, and has the pods replaced."""
        place, fields = self.secrets[0] / "data", [*self.old, *self.own.bundles]
        # Helm 3 shows hooks from an earlier render, so they count only where nothing else does.
        ordinary = [field for field in fields if not hooks.is_hook(field.resource)]
        changing = [
            field
            for field in self.checksums
            if not (deployed := same_place(field, self.live.in_deployed(field.resource)))
            or deployed.value != field.value
        ]
        edits = self._restart([f.text() for f in ordinary or fields if _parsed(f)], changing)
        yield Fix(RENEWED, place, "the running pods would keep the old certificate", edits)
        yield RENEWED.at(
            place,
            f"The webhook's certificate is replaced, and its pods with it, because {reason}.",
            "Calls can fail until the new pods are up.",
        )

    def keep(self) -> Iterator[Outcome]:
        """Puts the live set in place of the new one."""
        place = self.secrets[0] / "data"
        note = KEPT.at(
            place,
            "The live certificate is kept, in place of the new one that the chart made.",
            f"You can replace it. {self.release.host.how_to_set('live-release.rotate=true')}",
        )
        reason = "the upgrade would replace the certificate under the running server"
        yield Fix(REPLACED, place, reason, self._edits_to_keep(), [note])
        if not (self.live.deployed.pods_are_current and self._is_as_deployed()):
            state = [old.text() for old in self.old.values() if old and _parsed(old)]
            reason = "an earlier upgrade has replaced the certificate under the pods"
            yield Fix(RENEWED, place, reason, self._restart(state, self.checksums))

    def _is_as_deployed(self) -> bool:
        """Whether the live set is the deployed revision's, and not a failed deploy's."""
        return all(
            content_of(deployed) == content_of(old)
            for new, old in self.old.items()
            if old and not hooks.is_hook(new.resource)
            if (deployed := same_place(new, self.live.in_deployed(new.resource)))
        )

    def _edits_to_keep(self) -> list[Edit]:
        edits = []
        for new, old in self.old.items():
            assert old is not None
            # Plain Helm would print a throwaway key here.
            is_hidden = self.live.apply.is_dry_run and pem_fields.is_private_key(old)
            edits += new.update(_HIDDEN if is_hidden else _spelt(old, new))
        for bundle in self.own.bundles:
            if authority := self._old_authority(bundle):
                edits += bundle.update(authority.value) + self._in_config_maps(bundle, authority)
        return edits

    def _restart(self, state: list[str], changing_checksums: list[Field]) -> list[Edit]:
        """Replaces the pods that mount the set, unless a checksum of the chart's does so anyway."""
        replaced_anyway = {field.resource for field in changing_checksums}
        return [
            edit
            for reader in restarts.readers(self.release, self.secrets)
            if reader.resource not in replaced_anyway
            for edit in restarts.restart(reader, "certificate", state)
        ]

    def _old_authority(self, bundle: Field) -> Field | None:
        """The caBundle that the live certificate needs. A new webhook takes a neighbour's."""
        from postrender.analysis.certificates import x509

        service = next(
            each.service
            for each in self.release.analysis(ca_bundles.bundles)
            if (each.field.resource, each.field.path) == (bundle.resource, bundle.path)
        )
        chains = [chain for old in self.old.values() if (chain := _parsed(old))]
        serving = [chain for chain in chains if x509.names(chain[0])]
        called = [chain for chain in serving if service and x509.is_for(chain[0], service.host)]
        candidates = [
            same_place(each, find(each.resource))
            for each in (bundle, *self.own.bundles)
            for find in (self.live.in_cluster, self.live.in_deployed)
        ]
        earlier = self.live.deployed.release.analysis(ca_bundles.bundles)
        for candidate in (*candidates, *(each.field for each in earlier)):
            if any(x509.chains_to(chain, _parsed(candidate)) for chain in called or serving):
                return candidate
        return None

    def _in_config_maps(self, bundle: Field, authority: Field) -> list[Edit]:
        """Clients often get the CA from a ConfigMap."""
        new, old = (
            (content_of(each) or b"").decode("ascii", "replace") for each in (bundle, authority)
        )
        return [
            edit
            for holder in self.release.of_kind("ConfigMap")
            if holder.may_contain(b"BEGIN CERTIFICATE", bundle.text().encode())
            for field in (holder / "data").entries().values()
            for edit in field.update(
                field.as_str().replace(new, old).replace(bundle.text(), authority.text())
            )
            if isinstance(field.value, str)
        ]


def _differ(new: Field, old: Field) -> bool:
    return content_of(new) != content_of(old)


def _is_in(values: str, old: Field) -> bool:
    """As text or as base64. A line from the middle of a PEM block is enough to tell."""
    lines = (content_of(old) or b"").decode("ascii", "replace").splitlines()
    return lines[(len(lines) - 1) // 2] in values or old.text()[:-4] in values


def _spelt(old: Field, new: Field) -> str:
    """The old value as the new one's place holds it: as text, or as base64."""
    if old.path[0] == new.path[0]:
        return old.text()
    if new.path[0] == "stringData":
        return binascii.a2b_base64(old.text()).decode(errors="replace")
    return binascii.b2a_base64(old.text().encode(), newline=False).decode()
