"""Keeps the live key pair of a chart that generates a new one on each render."""

import binascii
import json
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from postrender.analysis import endpoints, restarts
from postrender.analysis.certificates import cert_sets, pem_fields
from postrender.analysis.certificates.cert_sets import CertificateSet
from postrender.analysis.certificates.pem_fields import content_of, has_content
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.resource import Edit, Field, Resource, data_after
from postrender.kube.webhooks import same_field
from postrender.rules.live_release import checksums
from postrender.rules.live_release.hazards import (
    CERTIFICATE_REPLACED,
    KEPT,
    LIVE_VALUE_AT_RISK,
    NOT_ROTATED,
)

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_RENEW_WITH_SHARE_LEFT = 1 / 3
# What a dry run prints in place of a live private key. It is valid as text and as base64.
_KEY_PLACEHOLDER = "TheLiveKeyIsKept"
# Helm's template functions that generate a certificate.
_GENERATES_CERTIFICATE = r"\bgen(CA|SelfSignedCert|SignedCert)"


def find(release: Release, live: Live) -> list["Rotation"]:
    """Each set of certificates that the render would put in place of a different, live one."""
    rotations = []
    for rendered in release.analysis(cert_sets.certificate_sets):
        # A deploy that failed may have made the Secret, and started the pods.
        if any(live.in_deployed(secret) or live.in_cluster(secret) for secret in rendered.secrets):
            live_values = {
                new: _live_value(live, new) for new in _values_of_set(release, live, rendered)
            }
            rotations.append(Rotation(release, live, rendered, live_values))
    return [rotation for rotation in rotations if rotation.is_changing]


def plan(release: Release, rotations: list["Rotation"], *, rotate: bool) -> Iterator[Outcome]:
    """Keeps each live certificate, or lets the new one replace it. `rotate` replaces them all."""
    for rotation in rotations:
        reason = "you asked for that" if rotate else rotation.reason_to_replace()
        if reason:
            yield from rotation.replace(reason)
        else:
            yield from rotation.keep()
    if rotate and not rotations and release.servers:
        place = next(iter(release.servers)).resource.root
        yield NOT_ROTATED.at(
            place, f"{NOT_ROTATED.summary} {NOT_ROTATED.cause}", NOT_ROTATED.repair
        )


def _values_of_set(release: Release, live: Live, rendered: CertificateSet) -> list[Field]:
    """The Secret values that hold the set's CA, a certificate that it signed, or either's key."""
    from postrender.analysis.certificates import x509

    trusted = [each for field in rendered.authorities for each in _certificates(field)]
    secrets = [*rendered.secrets, *cert_sets.other_secrets_signed_by(release, rendered)]
    values = [value for secret in secrets for value in pem_fields.values_of(secret)]
    signed = [value for value in values if x509.chains_to(_certificates(value), trusted)]
    # Under Helm 3 the hooks come from a separate dry run, in which the chart made another CA.
    in_hooks = (value for value in values if hooks.is_hook(value.resource) and _certificates(value))
    signed += [
        value
        for value in in_hooks
        if x509.is_helm_generated(_certificates(value)[0], live.apply.started)
    ]
    certificates = [*trusted, *(_certificates(value)[0] for value in signed)]
    return [
        value
        for value in values
        if value in signed or x509.is_key_of(content_of(value) or b"", certificates)
    ]


def _live_value(live: Live, new: Field) -> Field | None:
    """The live counterpart of a rendered Secret value, or None if there is none.

    It comes from the cluster or, where that cannot be read, from the deployed revision.
    """
    secret, key = new.resource, str(new.path[-1])
    live_secret = (
        live.in_cluster(secret)
        if secret.kind in live.cluster.kinds_read
        else live.in_deployed(secret)
    )
    places = (live_secret / part / key for part in ("data", "stringData")) if live_secret else ()
    return next(filter(has_content, places), None)


def _certificates(field: Field | None) -> list["Certificate"]:
    """The X.509 certificates in a field. There are none in a private key or a missing field."""
    from postrender.analysis.certificates import x509

    return x509.in_field(field) if field else []


def _last_to_expire(bundle: Field | None) -> "Certificate":
    return max(_certificates(bundle), key=lambda each: each.not_valid_after_utc)


def _encodings(text: bytes, depth: int = 2) -> list[bytes]:
    """The byte strings to search for, to find `text` inside a longer value.

    They are the text itself and its base64 forms, encoded up to `depth` times.
    """
    forms = [text]
    for start in range(3) if depth else ():
        # Base64 takes three bytes at a time, and the text may begin at any of them.
        whole_groups = text[start:][: (len(text) - start) // 3 * 3]
        forms += _encodings(binascii.b2a_base64(whole_groups, newline=False), depth - 1)
    return forms


def _is_due_for_renewal(certificate: "Certificate") -> bool:
    """Whether less than a third of the certificate's lifetime is left."""
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    return end - time.time() < (end - start) * _RENEW_WITH_SHARE_LEFT


class Rotation(NamedTuple):
    """A rendered set of certificates and keys, and the live set that it would replace.

    `live_values` maps each rendered Secret value to its live counterpart, if it has one.
    """

    release: Release
    live: Live
    rendered: CertificateSet
    live_values: dict[Field, Field | None]

    @property
    def is_changing(self) -> bool:
        """Whether any rendered value differs from the live one."""
        return not all(
            old and content_of(old) == content_of(new) for new, old in self.live_values.items()
        )

    @property
    def secrets(self) -> list[Resource]:
        return list(dict.fromkeys(field.resource for field in self.live_values))

    @property
    def checksums(self) -> list[Field]:
        """The chart's checksums of this certificate, on the pods that mount it."""
        members = [*self.rendered.members, *self.secrets]
        return [
            field
            for reader in restarts.workloads_mounting(self.release, self.secrets)
            for field in checksums.of_certificate(self.release, reader, members)
        ]

    def reason_to_replace(self) -> str:
        """Why the live certificate cannot be kept, as a clause after "because", or "" if it can."""
        from postrender.analysis.certificates import x509

        live = self.live
        # Helm 3 renders twice, and only the first render saw the hooks that forced the decision.
        if any(secret.name in live.chart.replaced_secrets for secret in self.secrets):
            return "it cannot be kept in every object that holds it"
        if "Secret" not in live.cluster.kinds_read:
            return "the live one could not be read"
        if not all(self.live_values.values()):
            return "the live Secrets lack a part of it"
        # Each rendered chain of certificates, with the live chain in the same place.
        pairs = [
            (_certificates(new), _certificates(old))
            for new, old in self.live_values.items()
            if _certificates(new)
        ]
        if not pairs or not all(old for _, old in pairs):
            return "one of the two cannot be read"
        if any(
            new != old and not x509.is_helm_generated(new[0], live.apply.started)
            for new, old in pairs
        ):
            return "you supplied another"
        if any(
            _is_in_helm_values(live.deployed.values, old)
            for new, old in self.live_values.items()
            if old and _contents_differ(new, old)
        ):
            return "the live one came from your values"
        if any(
            re.search(_GENERATES_CERTIFICATE, each) and "lookup" in each
            for each in live.chart.templates
        ):
            return "the chart uses `lookup` to decide that itself, and has made a new one"
        live_cas = [self._live_ca(bundle) for bundle in self.rendered.bundles]
        if not all(live_cas):
            return "no CA of the live release has signed the live one"
        for bundle, live_ca in zip(self.rendered.bundles, live_cas, strict=True):
            new = (each for each in _certificates(bundle) if each not in _certificates(live_ca))
            if not all(x509.is_helm_generated(each, live.apply.started) for each in new):
                return "you supplied its CA"
        # Each new certificate or CA, with the live one that it would replace.
        successions = [(new[0], old[0]) for new, old in pairs]
        successions += [
            (_last_to_expire(bundle), _last_to_expire(live_ca))
            for bundle, live_ca in zip(self.rendered.bundles, live_cas, strict=True)
            if _certificates(bundle)
        ]
        if any(_is_due_for_renewal(old) for _, old in successions):
            return "the live one is near its end"
        for new_certificate, live_certificate in successions:
            if difference := x509.difference(new_certificate, live_certificate):
                return f"the chart now asks for {difference}"
        if holder := self._object_with_other_copy():
            return f"the new one also stands in {holder.title}, where postrender cannot replace it"
        return ""

    def _object_with_other_copy(self) -> Resource | None:
        """An object that would still hold a part of the new set after the live one is put in."""
        from postrender.analysis.certificates import x509

        rendered = (
            content_of(field) or b"" for field in (*self.live_values, *self.rendered.bundles)
        )
        live_text = b"".join(content_of(old) or b"" for old in self.live_values.values() if old)
        live_text += b"".join(
            content_of(live_ca) or b""
            for bundle in self.rendered.bundles
            if (live_ca := self._live_ca(bundle))
        )
        lines = {line for text in rendered for line in x509.unique_lines(text)}
        traces = [form for line in lines if line not in live_text for form in _encodings(line)]
        edits = self._edits_to_keep()
        for resource in self.release.resources:
            if resource.may_contain(*traces):
                text = json.dumps(data_after(resource, edits)).encode()
                if any(trace in text for trace in traces):
                    return resource
        return None

    def replace(self, reason: str) -> Iterator[Outcome]:
        """Lets the new certificate through, and has the pods replaced."""
        place, fields = self.secrets[0] / "data", [*self.live_values, *self.rendered.bundles]
        # Under Helm 3 the hooks come from a separate dry run, so their certificates are not the
        # ones that get deployed. They stand for the new set only if it is all in hooks.
        ordinary = [field for field in fields if not hooks.is_hook(field.resource)]
        changing = [
            field
            for field in self.checksums
            if not (deployed := same_field(field, self.live.in_deployed(field.resource)))
            or deployed.value != field.value
        ]
        edits = self._restart(
            [field.text() for field in ordinary or fields if _certificates(field)], changing
        )
        yield Fix(
            CERTIFICATE_REPLACED, place, "the running pods would keep the old certificate", edits
        )
        yield CERTIFICATE_REPLACED.at(
            place,
            f"The webhook's certificate is replaced, and its pods with it, because {reason}.",
            "Calls can fail until the new pods are up.",
        )

    def keep(self) -> Iterator[Outcome]:
        """Puts the live certificate in place of the new one, and restarts pods that may lack it."""
        place = self.secrets[0] / "data"
        note = KEPT.at(
            place,
            "The live certificate is kept, in place of the new one that the chart made.",
            f"You can replace it. {self.release.host.how_to_set('live-release.rotate=true')}",
        )
        reason = "the upgrade would replace the certificate under the running server"
        yield Fix(LIVE_VALUE_AT_RISK, place, reason, self._edits_to_keep(), [note])
        if not (self.live.deployed.pods_have_its_certificate and self._is_as_deployed()):
            kept = [old.text() for old in self.live_values.values() if old and _certificates(old)]
            reason = "an earlier upgrade has replaced the certificate under the pods"
            yield Fix(CERTIFICATE_REPLACED, place, reason, self._restart(kept, self.checksums))

    def _is_as_deployed(self) -> bool:
        """Whether the live set is the deployed revision's, and not a failed deploy's."""
        return all(
            content_of(deployed) == content_of(old)
            for new, old in self.live_values.items()
            if old and not hooks.is_hook(new.resource)
            if (deployed := same_field(new, self.live.in_deployed(new.resource)))
        )

    def _edits_to_keep(self) -> list[Edit]:
        """The edits that put the live values into the Secrets, caBundles and ConfigMaps."""
        edits = []
        for new, old in self.live_values.items():
            assert old is not None
            # Plain Helm would print a throwaway key here.
            is_hidden = self.live.apply.is_dry_run and pem_fields.is_private_key(old)
            edits += new.update(_KEY_PLACEHOLDER if is_hidden else _encoded_for(old, new))
        for bundle in self.rendered.bundles:
            if live_ca := self._live_ca(bundle):
                edits += bundle.update(live_ca.value) + self._replace_in_config_maps(
                    bundle, live_ca
                )
        return edits

    def _restart(self, certificates: list[str], changing_checksums: list[Field]) -> list[Edit]:
        """Replaces the pods that mount the set, unless a checksum of the chart's does so anyway.

        The pods get an annotation with a hash of the `certificates`.
        """
        replaced_anyway = {field.resource for field in changing_checksums}
        return [
            edit
            for reader in restarts.workloads_mounting(self.release, self.secrets)
            if reader.resource not in replaced_anyway
            for edit in restarts.restart(reader, "certificate", certificates)
        ]

    def _live_ca(self, bundle: Field) -> Field | None:
        """The live or deployed caBundle that verifies the live certificate, to use for `bundle`.

        A new webhook has none in the same place, so it takes another webhook's.
        """
        from postrender.analysis.certificates import x509

        service = next(
            each.service
            for each in self.release.analysis(endpoints.ca_bundles)
            if (each.field.resource, each.field.path) == (bundle.resource, bundle.path)
        )
        chains = [chain for old in self.live_values.values() if (chain := _certificates(old))]
        serving = [chain for chain in chains if x509.names(chain[0])]
        called = [chain for chain in serving if service and x509.is_for(chain[0], service.host)]
        candidates = [
            same_field(each, look_up(each.resource))
            for each in (bundle, *self.rendered.bundles)
            for look_up in (self.live.in_cluster, self.live.in_deployed)
        ]
        deployed_bundles = self.live.deployed.release.analysis(endpoints.ca_bundles)
        for candidate in (*candidates, *(each.field for each in deployed_bundles)):
            if any(x509.chains_to(chain, _certificates(candidate)) for chain in called or serving):
                return candidate
        return None

    def _replace_in_config_maps(self, bundle: Field, live_ca: Field) -> list[Edit]:
        """Replaces the new CA with the live one in ConfigMaps, where clients often read it."""
        new, old = (
            (content_of(each) or b"").decode("ascii", "replace") for each in (bundle, live_ca)
        )
        return [
            edit
            for config_map in self.release.of_kind("ConfigMap")
            if config_map.may_contain(b"BEGIN CERTIFICATE", bundle.text().encode())
            for field in (config_map / "data").entries().values()
            for edit in field.update(
                field.as_str().replace(new, old).replace(bundle.text(), live_ca.text())
            )
            if isinstance(field.value, str)
        ]


def _contents_differ(new: Field, old: Field) -> bool:
    return content_of(new) != content_of(old)


def _is_in_helm_values(values: str, old: Field) -> bool:
    """Whether the release's Helm values hold this certificate or key, as text or as base64.

    A line from the middle of a PEM block is enough to tell.
    """
    lines = (content_of(old) or b"").decode("ascii", "replace").splitlines()
    return lines[(len(lines) - 1) // 2] in values or old.text()[:-4] in values


def _encoded_for(old: Field, new: Field) -> str:
    """The `old` value, encoded for the place of `new`: text in `stringData`, base64 in `data`."""
    if old.path[0] == new.path[0]:
        return old.text()
    if new.path[0] == "stringData":
        return binascii.a2b_base64(old.text()).decode(errors="replace")
    return binascii.b2a_base64(old.text().encode(), newline=False).decode()
