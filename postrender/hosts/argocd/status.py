"""Reads from a cluster which Applications are opted in, and the warnings on their resources."""

import io
import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from postrender.cluster.connection import ApiResource, Connection, Object
from postrender.cluster.kubectl import ApiError
from postrender.errors import PostrenderError
from postrender.hosts.argocd import application, opt_in
from postrender.hosts.argocd.rendering import WARNINGS
from postrender.manifests import data
from postrender.manifests.stream import Stream

_APPLICATIONS = ApiResource("argoproj.io/v1alpha1", "Application", "applications")
_SAME_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")
_RENDERS_WITHOUT_POSTRENDER = (
    "If the repo server loses postrender, this app renders without it and nothing says so. "
    "Run `postrender argocd adopt` on its file again."
)


class AppStatus(NamedTuple):
    """One Application's row in `postrender argocd status`.

    `opted_in` is helm, plugin, off, no or invalid. `notes` say what could not be read.
    """

    namespace: str
    name: str
    opted_in: str
    warnings: list[str]
    notes: list[str]


def read(connection: Connection, namespace: str) -> list[AppStatus]:
    """The Applications in that namespace, or in all if it is empty."""
    annotations = _WarningAnnotations(connection)
    return [_status(app, annotations) for app in connection.each(_APPLICATIONS, namespace)]


def _status(app: Object, annotations: "_WarningAnnotations") -> AppStatus:
    """How the app is opted in, with Argo CD's render errors and the warnings on its objects.

    The objects' warnings are read only if the app is opted in, and deploys to Argo CD's own
    cluster.
    """
    opted_in, warnings = _opt_in_of(app)
    notes = []
    if opted_in != "no":
        for condition in data.get(app, ("status", "conditions")) or ():
            if condition.get("type") in ("ComparisonError", "InvalidSpecError"):
                warnings.append(f"{condition['type']}: {condition.get('message')}")
    if opted_in in ("helm", "plugin"):
        destination = data.get(app, ("spec", "destination")) or {}
        cluster = destination.get("server") or destination.get("name")
        if cluster in _SAME_CLUSTER:
            for resource in data.get(app, ("status", "resources")) or ():
                try:
                    warnings += annotations.on(resource)
                except ApiError as error:
                    notes.append(f"Warnings on a {resource['kind']} were not read: {error}.")
        else:
            notes.append(f"Its warnings were not read, since it deploys to {cluster}.")
    metadata = app["metadata"]
    return AppStatus(
        metadata["namespace"], metadata["name"], opted_in, warnings, list(dict.fromkeys(notes))
    )


def _opt_in_of(app: Object) -> tuple[str, list[str]]:
    """How the app is opted in, and the warnings about that.

    One warning is for a Helm source that would still render if postrender were missing.
    """
    essentials = {key: app.get(key) for key in ("apiVersion", "kind", "metadata", "spec")}
    with closing(Stream(io.BytesIO(json.dumps(essentials).encode()), "<cluster>")) as stream:
        try:
            sources = application.sources(application.applications(stream)[0])
            opted_in_sources = [source for source in sources if opt_in.is_opted_in(source)]
            is_off = any(opt_in.enabled_parameter(source) == "false" for source in sources)
        except PostrenderError as error:
            return "invalid", [str(error)]
        if not opted_in_sources:
            return "off" if is_off else "no", []
        helm_sources = [source for source in opted_in_sources if not source / "plugin"]
        if not helm_sources:
            return "plugin", []
        if all(map(opt_in.fails_without_postrender, helm_sources)):
            return "helm", []
        return "helm", [_RENDERS_WITHOUT_POSTRENDER]


class _WarningAnnotations:
    """Reads the postrender/warnings annotations of live objects.

    It lists each kind once per namespace, and only its metadata, so no Secret's value is read.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._served: dict[str, list[dict[str, Any]]] = {}
        self._listed: dict[tuple[str, str, str], dict[str, str]] = {}

    def on(self, resource: Object) -> list[str]:
        """The warnings on one entry of an Application's status.resources."""
        api_version = "/".join(filter(None, (resource.get("group"), resource.get("version"))))
        key = (api_version, resource["kind"], resource.get("namespace", ""))
        if key not in self._listed:
            self._listed[key] = dict(self._list(*key))
        lines = self._listed[key].get(resource["name"], "").splitlines()
        return [f"{resource['kind']}/{resource['name']}: {line}" for line in lines]

    def _list(self, api_version: str, kind: str, namespace: str) -> Iterator[tuple[str, str]]:
        """The name and the warnings of each annotated object of one kind in one namespace."""
        if api_version not in self._served:
            answer = self._connection.read(ApiResource(api_version, "", "").path())
            # An app that has not synced yet may list a kind that the cluster does not have.
            self._served[api_version] = [] if answer.status == 404 else answer.parsed()["resources"]
        for served in self._served[api_version]:
            if served["kind"] == kind and "/" not in served["name"]:
                api_resource = ApiResource(api_version, kind, served["name"], served["namespaced"])
                for item in self._connection.each(api_resource, namespace, only_metadata=True):
                    if text := data.get(item, ("metadata", "annotations", WARNINGS)):
                        yield item["metadata"]["name"], text
