"""Handles pod annotations that hash the chart's certificate, and so would differ in each render."""

import json

from postrender.analysis import restarts
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.workloads import Workload
from postrender.manifests import data
from postrender.rules.cert_manager.declarations import CHECKSUM
from postrender.rules.cert_manager.sources import CertificateSource


def make_stable(release: Release, source: CertificateSource) -> tuple[list[Edit], list[Problem]]:
    """The edits that make certificate checksums the same in each render, and notes on unclear ones.

    A checksum that is proved to hash only the certificate is removed. One that differs in a second
    render becomes a hash of the pod's other ConfigMaps and Secrets, provided that those are the
    same in both renders. If they are not, or the host cannot render again, it gets a note.
    """
    edits: list[Edit] = []
    notes = []
    for workload in restarts.workloads_mounting(release, source.secrets):
        proved = restarts.checksums_of(
            release, workload, [*source.secrets, *source.trusting_objects]
        )
        edits += [edit for field in proved for edit in field.remove()]
        paths = [field.path for field in proved]
        for field in restarts.checksums(workload):
            if field.path in paths:
                continue
            # `include` runs genCA again, so the chart has hashed a certificate that no one sees.
            second_render = release.analysis(_render_again)
            if second_render and not _differs(release, second_render, field):
                continue
            if second_render and _has_stable_configuration(
                release, second_render, workload, source
            ):
                edits += field.update(_configuration_checksum(release, workload, source))
            else:
                notes.append(_may_drift(field))
    return edits, notes


def _render_again(release: Release) -> Release | None:
    """The release as a second render gives it, or None if the host cannot render again."""
    render_again = release.host.render_again
    return release.after(render_again()) if render_again else None


def _differs(release: Release, second: Release, field: Field) -> bool:
    """Whether the two renders, before any edit, have different values in this field."""
    resource = field.resource
    counterparts = second.find(resource.kind, resource.name, release.namespace_of(resource))
    first = data.get(resource.before_edits.value, field.path)
    return any(not data.same(first, twin.at(field.path).value) for twin in counterparts)


def _pod_configuration(
    release: Release, workload: Workload, source: CertificateSource
) -> list[Resource]:
    """The rendered ConfigMaps and Secrets that the pod names, apart from the certificate's."""
    namespace = release.namespace_of(workload.resource)
    names = sorted({field.as_str() for field in workload.pod.strings()})
    return [
        resource
        for kind in ("ConfigMap", "Secret")
        for name in names
        for resource in release.find(kind, name, namespace)
        if resource not in source.secrets
    ]


def _data_fields(resource: Resource) -> list[Field]:
    return [resource / key for key in ("data", "stringData", "binaryData")]


def _has_stable_configuration(
    release: Release, second: Release, workload: Workload, source: CertificateSource
) -> bool:
    """Whether the pod's other ConfigMaps and Secrets are the same in both renders.

    A pod whose password is also random needs its restart on each sync.
    """
    fields = (
        field
        for each in _pod_configuration(release, workload, source)
        for field in _data_fields(each)
    )
    return not any(_differs(release, second, field) for field in fields)


def _configuration_checksum(release: Release, workload: Workload, source: CertificateSource) -> str:
    """A hash of the pod's other ConfigMaps and Secrets, so that changing one replaces the pods."""
    import hashlib

    inputs = _pod_configuration(release, workload, source)
    contents = [[field.value for field in _data_fields(each)] for each in inputs]
    # A Secret's values go into it, so a short checksum would not do.
    return "inputs-" + hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def _may_drift(field: Field) -> Problem:
    return CHECKSUM.at(
        field,
        f"The pod annotation {field.path[-1]} may hash the old certificate, and would then differ "
        "on each render.",
        "Render twice. If it differs, set it to a fixed value with a patch.",
    )
