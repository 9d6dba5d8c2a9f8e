"""Has the API server call a conversion webhook, or the server behind an APIService."""

from http import HTTPStatus

from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster import builtin, minimal
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.kubectl import ApiError
from postrender.cluster.probe import ProbeResult, State
from postrender.kube import kinds

_SECONDS = 45


def probe_api(connection: Connection, endpoint: WebhookEndpoint) -> ProbeResult:
    name = endpoint.resource.name
    attempt = _conversion if endpoint.resource.kind == kinds.CRD else _aggregated
    try:
        return ProbeResult(name, "", *attempt(connection, endpoint))
    except ApiError as error:
        return ProbeResult(name, "", "unchecked", str(error), isinstance(error, Forbidden))


def _aggregated(connection: Connection, endpoint: WebhookEndpoint) -> tuple[State, str]:
    group, version = (endpoint.client.as_str(key) for key in ("group", "version"))
    answer = connection.probe(f"/apis/{group}/{version}", _SECONDS)
    if answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "failed", answer.message
    if not answer.succeeded:
        raise answer.error
    return "passed", "it listed its resources"


def _conversion(connection: Connection, endpoint: WebhookEndpoint) -> tuple[State, str]:
    """Any object that is read or written in another version than the stored one is converted."""
    spec = (endpoint.resource / "spec").mapping()
    version = next((v for v in spec["versions"] if v["served"] and not v["storage"]), None)
    if version is None:
        return "unchecked", "only the stored version is served"
    collection = builtin.custom(spec, version)
    answer = connection.probe(f"{collection.path()}?limit=1", _SECONDS)
    is_made_up = answer.succeeded and not answer.parsed().get("items")
    if is_made_up:
        content = minimal.custom(version)
        header = {"apiVersion": collection.api_version, "kind": collection.kind}
        path = collection.path(endpoint.service.namespace if endpoint.service else "default")
        named = {**content, **header, "metadata": {"name": minimal.NAME}}
        answer = connection.dry_run("POST", path, named)
    if answer.succeeded:
        return "passed", f"it converted one {collection.kind}"
    said = answer.message
    # A server that was reached may well refuse to convert an object that is made up.
    if "conversion webhook for" in said and (' failed: Post "' in said or not is_made_up):
        return "failed", said
    raise answer.error
