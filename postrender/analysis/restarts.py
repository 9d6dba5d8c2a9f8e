"""Pod annotations whose change restarts the pods: postrender's, and a chart's checksums."""

import binascii
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

from postrender.analysis.certificates import pem_fields
from postrender.analysis.release import Release
from postrender.kube import naming
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.workloads import Workload
from postrender.manifests.text import helm_body

PREFIX = "postrender/restart-"


def annotations(workload: Workload) -> Field:
    """The annotations of a workload's pod template."""
    return workload.template / "metadata" / "annotations"


def restart(
    workload: Workload, cause: Literal["certificate", "account", "registration"], state: object
) -> list[Edit]:
    """The edits that restart a workload's pods: an annotation with a digest of `state`.

    A rollback to another state restarts them again.
    """
    return (annotations(workload) / f"{PREFIX}{cause}").update(naming.digest(state))


def workloads_mounting(release: Release, secrets: Sequence[Resource]) -> list[Workload]:
    """The long-running workloads that mount any of the Secrets."""
    return [
        workload
        for resource, workload in release.workloads.items()
        if not workload.is_job and resource.kind != "Pod"
        if any(
            secret in release.find("Secret", mount.secret, release.namespace_of(resource))
            for mount in workload.mounts
            for secret in secrets
        )
    ]


def checksums(workload: Workload) -> list[Field]:
    """The pod template's annotations whose values look like a hash."""
    entries = annotations(workload).entries().values()
    return [field for field in entries if re.fullmatch("[0-9a-f]{16,128}", field.as_str())]


def checksums_of(release: Release, workload: Workload, members: Sequence[Resource]) -> list[Field]:
    """The checksum annotations that provably hash only a certificate, or its objects.

    `members` are the Secrets and other objects that hold the certificate.
    """
    if not (candidates := checksums(workload)):
        return []
    import hashlib

    digests = [
        hashlib.new(algorithm, text, usedforsecurity=False).hexdigest()
        for text in _checksum_inputs(release, members)
        for algorithm in ("sha256", "sha1", "sha512")
    ]
    return [
        checksum
        for checksum in candidates
        if any(digest.startswith(checksum.as_str()) for digest in digests)
    ]


def _checksum_inputs(release: Release, members: Sequence[Resource]) -> Iterator[bytes]:
    """Each text that a chart may have hashed: a Secret's values, or its whole template."""
    for secret in (member for member in members if member.kind == "Secret"):
        for field in filter(pem_fields.has_content, pem_fields.certificate_values(secret)):
            yield field.text().encode()
            if field.path[0] == "data":
                yield binascii.a2b_base64(field.text())
        source = secret.document.source
        siblings = [
            resource
            for resource in release.resources
            if source and resource.document.source == source
        ]
        if siblings and all(sibling in members for sibling in siblings):
            yield from _template_outputs(siblings)


def _template_outputs(resources: list[Resource]) -> Iterator[bytes]:
    """The texts that a Helm template may have produced for these resources.

    Helm trims each document, so the white space around a template's output is guessed.
    """
    body = "\n---\n".join(helm_body(resource.document.text()) for resource in resources)
    for leading_newlines, marker, trailing_newlines in product(range(4), ("", "---\n"), range(3)):
        yield ("\n" * leading_newlines + marker + body + "\n" * trailing_newlines).encode()
