"""Pod annotations that hash the chart's certificate, and so would differ in each render."""

import json

from postrender.analysis import restarts
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.workloads import Workload
from postrender.manifests import data
from postrender.rules.cert_manager.declarations import CHECKSUM
from postrender.rules.cert_manager.sources import CertificateSource


def settled(release: Release, supply: CertificateSource) -> tuple[list[Edit], list[Problem]]:
    """The edits that make such checksums the same in each render, and notes on the doubtful."""
    edits: list[Edit] = []
    notes = []
    for workload in restarts.readers(release, supply.secrets):
        proved = restarts.checksums_of(release, workload, [*supply.secrets, *supply.holders])
        edits += [edit for field in proved for edit in field.remove()]
        paths = [field.path for field in proved]
        for field in restarts.checksums(workload):
            if field.path in paths:
                continue
            # `include` runs genCA again, so the chart has hashed a certificate that no one sees.
            second = release.analysis(_second_render)
            if second and not _differs(release, second, field):
                continue
            if second and _has_stable_inputs(release, second, workload, supply):
                edits += field.update(_digest(release, workload, supply))
            else:
                notes.append(_may_drift(field))
    return edits, notes


def _second_render(release: Release) -> Release | None:
    render_again = release.host.render_again
    return release.after(render_again()) if render_again else None


def _differs(release: Release, second: Release, field: Field) -> bool:
    """Whether the two renders, before any edit, have different values there."""
    resource = field.resource
    twins = second.find(resource.kind, resource.name, release.namespace_of(resource))
    first = data.get(resource.as_given.value, field.path)
    return any(not data.same(first, twin.at(field.path).value) for twin in twins)


def _inputs(release: Release, workload: Workload, supply: CertificateSource) -> list[Resource]:
    """The rendered ConfigMaps and other Secrets that the pod names: what a checksum is for."""
    namespace = release.namespace_of(workload.resource)
    names = sorted({field.as_str() for field in workload.pod.strings()})
    return [
        resource
        for kind in ("ConfigMap", "Secret")
        for name in names
        for resource in release.find(kind, name, namespace)
        if resource not in supply.secrets
    ]


def _contents(resource: Resource) -> list[Field]:
    return [resource / key for key in ("data", "stringData", "binaryData")]


def _has_stable_inputs(
    release: Release, second: Release, workload: Workload, supply: CertificateSource
) -> bool:
    """A pod whose password is also random needs its restart on each sync."""
    fields = (field for each in _inputs(release, workload, supply) for field in _contents(each))
    return not any(_differs(release, second, field) for field in fields)


def _digest(release: Release, workload: Workload, supply: CertificateSource) -> str:
    """Changes with the pod's configuration, so that a new value still replaces the pods."""
    import hashlib

    inputs = _inputs(release, workload, supply)
    contents = [[field.value for field in _contents(each)] for each in inputs]
    # A Secret's values go into it, so a short checksum would not do.
    return "inputs-" + hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def _may_drift(field: Field) -> Problem:
    return CHECKSUM.at(
        field,
        f"The pod annotation {field.path[-1]} may hash the old certificate, and would then differ "
        "on each render.",
        "Render twice. If it differs, set it to a fixed value with a patch.",
    )
