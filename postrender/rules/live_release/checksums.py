"""Handles a chart's checksums of its certificate, which replace the pods on each render."""

import re
from collections.abc import Sequence
from typing import Any

from postrender.analysis import restarts
from postrender.analysis.live import Live
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.resource import HELM_FILENAME, Edit, Field, Resource, data_after
from postrender.kube.webhooks import same_field
from postrender.kube.workloads import Workload
from postrender.manifests import data

_NAMED_FOR_A_CERTIFICATE = r"cert|tls|webhook|admission|\bca\b"


def of_certificate(release: Release, reader: Workload, members: Sequence[Resource]) -> list[Field]:
    """The pod annotations that are shown to hash the certificate, or are named for it.

    `reader` is a workload that mounts the certificate, and `members` are the objects that hold it
    or its CA. Not every such checksum can be recomputed, since a chart's `include` runs genCA again
    and hashes a certificate that is not in the render.
    """
    proved = {field.path for field in restarts.checksums_of(release, reader, members)}
    return [
        field
        for field in restarts.checksums(reader)
        if field.path in proved or re.search(_NAMED_FOR_A_CERTIFICATE, str(field.path[-1]).lower())
    ]


def as_deployed(
    release: Release, live: Live, checksums: Sequence[Field], planned: Sequence[Edit]
) -> list[Edit]:
    """The edits that give these checksums their deployed values, if nothing else has changed.

    A checksum may cover more than the certificate. So the whole render, after the `planned` edits,
    has to be the deployed one.
    """
    edits = [
        edit
        for checksum in checksums
        if (deployed := same_field(checksum, live.in_deployed(checksum.resource)))
        # One that stood in the user's values is no hash of the chart's.
        if deployed.as_str() not in live.deployed.values
        for edit in checksum.update(deployed.value)
    ]
    return edits if edits and _equals_deployed(release, live, [*planned, *edits]) else []


def _equals_deployed(release: Release, live: Live, edits: Sequence[Edit]) -> bool:
    """Whether the render, after these edits, is the same as the deployed revision."""
    rendered = list(filter(_may_be_hashed, release.resources))
    if len(rendered) != len(list(filter(_may_be_hashed, live.deployed.release.resources))):
        return False
    return all(
        (deployed := live.in_deployed(each))
        and data.same(_comparable(data_after(each, edits)), _comparable(deployed.data))
        for each in rendered
    )


def _may_be_hashed(resource: Resource) -> bool:
    """Whether a checksum may cover this object: a Secret, a ConfigMap, or anything but a hook.

    Other hooks are left out, since they often have random names.
    """
    return resource.kind in ("Secret", "ConfigMap") or not hooks.is_hook(resource)


def _comparable(content: dict[str, Any]) -> Any:
    """The object without the annotation that Helm 4 adds for post-renderers, and does not store."""
    annotations = dict(data.get(content, ("metadata", "annotations")) or {})
    annotations.pop(HELM_FILENAME, None)
    return data.with_value(content, ("metadata", "annotations"), annotations)
