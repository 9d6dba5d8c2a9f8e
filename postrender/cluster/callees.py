"""Whatever the API server calls: admission webhooks, conversion webhooks and APIServices."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field
from postrender.kube.webhooks import Webhook, service_of


class Callee:
    """`client` holds the address and the caBundle. Only an admission webhook has `webhook`."""

    def __init__(self, client: Field, webhook: Webhook | None = None) -> None:
        self.client = client
        self.webhook = webhook
        self.resource = client.resource
        self.name = webhook.name if webhook else self.resource.name
        self.service = service = service_of(client)
        url = urlsplit((client / "url").text())
        self.host = service.host if service else url.hostname or ""
        self.port = service.port if service else _port_of(url)
        self.address = client / ("service" if service else "url")
        self.bundle = client / "caBundle"
        self.is_verified = not (client / "insecureSkipTLSVerify").value
        self.fails_closed = webhook is None or webhook.fails_closed


def _port_of(url: SplitResult) -> int:
    try:
        return url.port or 443
    except ValueError:
        # The API server stores a port that is out of range, and every call then fails.
        return 0


class Health(NamedTuple):
    """`expiries` is by the place of the certificate, and `probe` is empty where none was made."""

    callee: Callee
    expiries: dict[str, datetime]
    probe: str


def callees(release: Release) -> Iterator[Callee]:
    yield from (Callee(webhook.client, webhook) for webhook in release.webhooks)
    for definition in release.of_kind(kinds.CRD):
        client = definition / "spec" / "conversion" / "webhook" / "clientConfig"
        versions = {each.word("name") for each in (definition / "spec" / "versions").items()}
        # With one version there is nothing to convert, so the webhook is never called.
        if client and len(versions) > 1:
            yield Callee(client)
    for api in release.of_kind("APIService"):
        if api / "spec" / "service":
            yield Callee(api / "spec")
