"""The caBundle fields of a release's admission webhooks, conversion webhooks and APIServices."""

from typing import NamedTuple

from postrender.analysis.endpoints import callees
from postrender.analysis.release import Release
from postrender.kube.resource import Field
from postrender.kube.webhooks import ServiceRef


class Bundle(NamedTuple):
    field: Field
    service: ServiceRef | None


def bundles(release: Release) -> list[Bundle]:
    return [Bundle(c.bundle, c.service) for c in release.analysis(callees) if c.is_verified]
