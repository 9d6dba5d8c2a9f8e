"""The caBundle fields of a release's admission webhooks, conversion webhooks and APIServices."""

from typing import NamedTuple

from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.release import Release
from postrender.kube.resource import Field
from postrender.kube.webhooks import ServiceRef


class CaBundle(NamedTuple):
    field: Field
    service: ServiceRef | None


def bundles(release: Release) -> list[CaBundle]:
    return [
        CaBundle(c.bundle, c.service) for c in release.analysis(webhook_endpoints) if c.is_verified
    ]
