"""The caBundle fields of a release's admission webhooks, conversion webhooks and APIServices."""

from typing import NamedTuple

from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.release import Release
from postrender.kube.resource import Field
from postrender.kube.webhooks import ServiceRef


class CaBundle(NamedTuple):
    """A caBundle field, and the Service whose certificate it has to verify."""

    field: Field
    service: ServiceRef | None


def bundles(release: Release) -> list[CaBundle]:
    """The caBundle of each endpoint that the API server verifies, even if the field is absent."""
    return [
        CaBundle(endpoint.bundle, endpoint.service)
        for endpoint in release.analysis(webhook_endpoints)
        if endpoint.is_verified
    ]
