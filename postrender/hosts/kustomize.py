"""kustomize's two kinds of plugin: the KRM function and the legacy exec transformer."""

import os
from collections.abc import Iterator
from typing import Any

from postrender.config import file
from postrender.engine.rendering import Contents, Rendering, rendering_of
from postrender.engine.run import Run, run
from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.kube.kustomize import history
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests.document import Document, Part
from postrender.manifests.stream import Stream


def resource_list(stream: Stream) -> Document | None:
    for document in stream.documents:
        if stream.types.get(document, ("", "ResourceList"))[1] != "ResourceList":
            return None
        if isinstance(content := document.outline, dict):
            ours = str(content.get("apiVersion")).startswith("config.kubernetes.io/")
            return document if ours and content.get("kind") == "ResourceList" else None
    return None


def function_config(document: Document) -> file.Config | None:
    own = document.outline.get("functionConfig")
    if isinstance(own, Part):
        return file.from_document(own, ())
    return file.from_document(document, ("functionConfig",)) if own else None


def render_function(stream: Stream, settings: Settings) -> Rendering:
    """Also fills the ResourceList's `results`."""
    done, document = run(resources_of(stream), settings), resource_list(stream)
    results = list(_results(done))

    def with_results(contents: Contents) -> Contents:
        if not (document and results):
            return contents
        content, _ = contents.get(document, (document.outline, []))
        earlier = content.get("results") if isinstance(content.get("results"), list) else []
        merged = [*earlier, *(result for result in results if result not in earlier)]
        return {**contents, document: ({**content, "results": merged}, [])}

    return rendering_of(stream, done, with_results)


def render_chart(stream: Stream, settings: Settings) -> Rendering:
    """What `helm template` prints. Its caller may be kustomize, with patches still to apply."""
    done = run(resources_of(stream), settings)
    # kustomize gives Helm folders of its own, and this layout is all that tells of it.
    if os.environ.get("HELM_DATA_HOME") == f"{os.environ.get('HELM_CONFIG_HOME')}/.data":
        history.note_renames(done.resources)
    return rendering_of(stream, done)


def _results(done: Run) -> Iterator[dict[str, Any]]:
    found = [(finding, place) for finding in done.findings for place in finding.locations]
    titles = [*(place.resource for _, place in found), *(c.resource for c in done.changes)]
    # A title costs a parse, so only the kinds that a result speaks of are asked.
    kinds = {title.partition("/")[0] for title in titles}
    by_title = {each.title: each for each in done.release.resources if each.kind in kinds}
    for finding, place in found:
        yield {
            "message": f"{finding.message} {finding.remedy}",
            "severity": finding.severity,
            **_subject(by_title.get(place.resource), place.field),
            "tags": {"id": finding.id},
        }
    for change in done.changes:
        subject = _subject(by_title.get(change.resource), change.field)
        yield {"message": f"{change.rule}: {change.reason}", "severity": "info", **subject}


def _subject(resource: Resource | None, field: str) -> dict[str, Any]:
    subject: dict[str, Any] = {"field": {"path": field}} if field else {}
    if resource:
        named = {"apiVersion": resource.api_version, "kind": resource.kind, "name": resource.name}
        place = {"namespace": resource.namespace} if resource.namespace else {}
        subject["resourceRef"] = named | place
    return subject


def install() -> str:
    import shlex

    from postrender.hosts.programs import own_command

    settings_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    home = os.environ.get("KUSTOMIZE_PLUGIN_HOME") or os.path.join(
        settings_home, "kustomize", "plugin"
    )
    path = os.path.join(home, "postrender", "v1", "postrender", "Postrender")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as script:
            script.write(f'#!/bin/sh\nexec {shlex.join(own_command())} kustomize transform "$@"\n')
        os.chmod(path, 0o755)
    except OSError as error:
        raise HostError(f"cannot write {path}: {error.strerror}") from None
    return path
