"""Whatever the API server calls: admission webhooks, conversion webhooks and APIServices."""

from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field
from postrender.kube.webhooks import ServiceRef, Webhook, service_of


class WebhookEndpoint:
    """One address that the API server calls, with the caBundle that it trusts there.

    It answers whether a call can succeed. `AdmissionWebhook` answers which requests lead to one,
    and only an admission webhook's endpoint has such a `webhook`. An `Operator` has no endpoint
    until its webhook configuration is in the cluster. `client` is the clientConfig, or an
    APIService's spec.
    """

    def __init__(self, client: Field, webhook: Webhook | None = None) -> None:
        self.client = client
        self.webhook = webhook
        self.resource = client.resource
        self.name = webhook.name if webhook else self.resource.name
        self.service = service_of(client)
        self.address = client / ("service" if self.service else "url")
        self.bundle = client / "caBundle"
        self.is_verified = not (client / "insecureSkipTLSVerify").value

    @property
    def fails_closed(self) -> bool:
        """Whether a failed call fails the request, as it always does outside admission."""
        return self.webhook is None or self.webhook.fails_closed

    @property
    def is_called(self) -> bool:
        """Whether it is ever called. A CRD with one version has nothing to convert."""
        versions = self.resource / "spec" / "versions"
        return self.resource.kind != kinds.CRD or len(versions.items()) > 1

    @property
    def host(self) -> str:
        return self.service.host if self.service else urlsplit(self.address.text()).hostname or ""

    @property
    def port(self) -> int:
        """The port that is called, or 0 if a URL's port is invalid."""
        try:
            return self.service.port if self.service else urlsplit(self.address.text()).port or 443
        except ValueError:
            # The API server stores a port that is out of range, and every call then fails.
            return 0


class EndpointHealth(NamedTuple):
    """What doctor measured for one endpoint.

    `expiries` has each certificate's expiry, by where that is stored. `probe` is the result of a
    test call, and is empty where none was made.
    """

    endpoint: WebhookEndpoint
    expiries: dict[str, datetime]
    probe: str


def webhook_endpoints(release: Release) -> list[WebhookEndpoint]:
    """The release's admission webhooks, then its conversion webhooks and APIServices."""
    other_clients = []
    for definition in release.of_kind(kinds.CRD):
        # One search for both clientConfig and the older webhookClientConfig.
        if definition.may_contain(b"lientConfig"):
            conversion = definition / "spec" / "conversion"
            other_clients += [
                conversion / "webhook" / "clientConfig",
                conversion / "webhookClientConfig",
            ]
    other_clients += [
        api / "spec" for api in release.of_kind("APIService") if api / "spec" / "service"
    ]
    admission = [
        WebhookEndpoint(webhook.client, webhook) for webhook in release.webhooks if webhook.client
    ]
    return admission + [WebhookEndpoint(client) for client in other_clients if client]


class CaBundle(NamedTuple):
    """A caBundle field, and the Service whose certificate it has to verify."""

    field: Field
    service: ServiceRef | None


def ca_bundles(release: Release) -> list[CaBundle]:
    """The caBundle of each endpoint that the API server verifies, even if the field is absent."""
    return [
        CaBundle(endpoint.bundle, endpoint.service)
        for endpoint in release.analysis(webhook_endpoints)
        if endpoint.is_verified
    ]
