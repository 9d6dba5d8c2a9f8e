"""Has the API server call a conversion webhook, or the server behind an APIService."""

from http import HTTPStatus

from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster import builtin, minimal
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.kubectl import ApiError
from postrender.cluster.probe import ProbeResult, State
from postrender.kube import kinds

_TIMEOUT_SECONDS = 45


def probe_api(connection: Connection, endpoint: WebhookEndpoint) -> ProbeResult:
    """Checks that the API server can call a CRD's conversion webhook or an APIService."""
    name = endpoint.resource.name
    attempt = _probe_conversion if endpoint.resource.kind == kinds.CRD else _probe_api_service
    try:
        state, detail = attempt(connection, endpoint)
    except ApiError as error:
        return ProbeResult(name, "", "unchecked", str(error), isinstance(error, Forbidden))
    return ProbeResult(name, "", state, detail)


def _probe_api_service(connection: Connection, endpoint: WebhookEndpoint) -> tuple[State, str]:
    """Requests an APIService's discovery document, which the API server proxies to its server."""
    group, version = (endpoint.client.as_str(key) for key in ("group", "version"))
    response = connection.probe(f"/apis/{group}/{version}", _TIMEOUT_SECONDS)
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "failed", response.message
    if not response.succeeded:
        raise response.error
    return "passed", "it listed its resources"


def _probe_conversion(connection: Connection, endpoint: WebhookEndpoint) -> tuple[State, str]:
    """Triggers a conversion, by requesting an object in another version than the stored one.

    It lists one object. If none exists, it creates a minimal one as a dry run.
    """
    spec = (endpoint.resource / "spec").mapping()
    version = next((v for v in spec["versions"] if v["served"] and not v["storage"]), None)
    if version is None:
        return "unchecked", "only the stored version is served"
    collection = builtin.custom(spec, version)
    response = connection.probe(f"{collection.path()}?limit=1", _TIMEOUT_SECONDS)
    is_made_up = response.succeeded and not response.parsed().get("items")
    if is_made_up:
        content = minimal.custom(version)
        header = {"apiVersion": collection.api_version, "kind": collection.kind}
        path = collection.path(endpoint.service.namespace if endpoint.service else "default")
        sample = {**content, **header, "metadata": {"name": minimal.NAME}}
        response = connection.dry_run("POST", path, sample)
    if response.succeeded:
        return "passed", f"it converted one {collection.kind}"
    message = response.message
    # A server that was reached may well refuse to convert an object that is made up.
    if "conversion webhook for" in message and (' failed: Post "' in message or not is_made_up):
        return "failed", message
    raise response.error
