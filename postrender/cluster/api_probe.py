"""Has the API server call a conversion webhook, or the server behind an APIService."""

from http import HTTPStatus

from postrender.analysis.endpoints import Callee
from postrender.cluster import builtin, minimal
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.kubectl import Unreadable
from postrender.cluster.probe import ProbeResult, State
from postrender.kube import kinds

_SECONDS = 45


def probe_api(connection: Connection, callee: Callee) -> ProbeResult:
    name = callee.resource.name
    attempt = _conversion if callee.resource.kind == kinds.CRD else _aggregated
    try:
        return ProbeResult(name, "", *attempt(connection, callee))
    except Unreadable as error:
        return ProbeResult(name, "", "unchecked", str(error), isinstance(error, Forbidden))


def _aggregated(connection: Connection, callee: Callee) -> tuple[State, str]:
    group, version = (callee.client.word(key) for key in ("group", "version"))
    answer = connection.probe(f"/apis/{group}/{version}", _SECONDS)
    if answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "failed", answer.message
    if not answer.succeeded:
        raise answer.error
    return "passed", "it listed its resources"


def _conversion(connection: Connection, callee: Callee) -> tuple[State, str]:
    """Any object that is read or written in another version than the stored one is converted."""
    spec = (callee.resource / "spec").mapping()
    version = next((v for v in spec["versions"] if v["served"] and not v["storage"]), None)
    if version is None:
        return "unchecked", "only the stored version is served"
    collection = builtin.custom(spec, version)
    answer = connection.probe(f"{collection.path()}?limit=1", _SECONDS)
    is_made_up = answer.succeeded and not answer.parsed().get("items")
    if is_made_up:
        content = minimal.custom(version)
        header = {"apiVersion": collection.api_version, "kind": collection.kind}
        path = collection.path(callee.service.namespace if callee.service else "default")
        named = {**content, **header, "metadata": {"name": minimal.NAME}}
        answer = connection.dry_run("POST", path, named)
    if answer.succeeded:
        return "passed", f"it converted one {collection.kind}"
    said = answer.message
    # A server that was reached may well refuse to convert an object that is made up.
    if "conversion webhook for" in said and (' failed: Post "' in said or not is_made_up):
        return "failed", said
    raise answer.error
