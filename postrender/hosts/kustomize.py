"""Runs postrender under kustomize: as a KRM function, an exec transformer or its Helm command."""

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
    """The ResourceList that kustomize passes to a KRM function, or None for other input."""
    for document in stream.documents:
        # If a kind is known without parsing, other input is told apart at no cost.
        _api_version, kind = stream.types.get(document, ("", "ResourceList"))
        if kind != "ResourceList":
            return None
        content = document.outline
        if isinstance(content, dict):
            is_krm = str(content.get("apiVersion")).startswith("config.kubernetes.io/")
            return document if is_krm and content.get("kind") == "ResourceList" else None
    return None


def function_config(document: Document) -> file.Config | None:
    """postrender's configuration from a ResourceList's `functionConfig`, if it has one."""
    config = document.outline.get("functionConfig")
    if isinstance(config, Part):
        return file.from_document(config, ())
    return file.from_document(document, ("functionConfig",)) if config else None


def render_function(stream: Stream, settings: Settings) -> Rendering:
    """Runs the rules on a ResourceList's items, and adds the report to its `results`."""
    finished = run(resources_of(stream), settings)
    document = resource_list(stream)
    results = list(_results(finished))

    def with_results(contents: Contents) -> Contents:
        if not (document and results):
            return contents
        content, _ = contents.get(document, (document.outline, []))
        existing = content.get("results") if isinstance(content.get("results"), list) else []
        merged = [*existing, *(result for result in results if result not in existing)]
        return {**contents, document: ({**content, "results": merged}, [])}

    return rendering_of(stream, finished, with_results)


def render_chart(stream: Stream, settings: Settings) -> Rendering:
    """Runs the rules on what `helm template` prints.

    If kustomize is the caller, each rename is recorded in kustomize's annotations, so that the
    patches that it has still to apply find their objects.
    """
    finished = run(resources_of(stream), settings)
    # The only sign that kustomize started Helm is how it lays out the folders that it gives Helm.
    if os.environ.get("HELM_DATA_HOME") == f"{os.environ.get('HELM_CONFIG_HOME')}/.data":
        history.record_renames(finished.resources)
    return rendering_of(stream, finished)


def _results(finished: Run) -> Iterator[dict[str, Any]]:
    """The run's findings and changes, as items of a ResourceList's `results`."""
    occurrences = [
        (finding, location) for finding in finished.findings for location in finding.locations
    ]
    titles = [
        *(location.resource for _, location in occurrences),
        *(change.resource for change in finished.changes),
    ]
    # Reading an object's title parses it, so only the kinds that results mention are read.
    kinds = {title.partition("/")[0] for title in titles}
    by_title = {
        resource.title: resource
        for resource in finished.release.resources
        if resource.kind in kinds
    }
    for finding, location in occurrences:
        yield {
            "message": f"{finding.message} {finding.remedy}",
            "severity": finding.severity,
            **_result_location(by_title.get(location.resource), location.field),
            "tags": {"id": finding.id},
        }
    for change in finished.changes:
        subject = _result_location(by_title.get(change.resource), change.field)
        yield {"message": f"{change.rule}: {change.reason}", "severity": "info", **subject}


def _result_location(resource: Resource | None, field: str) -> dict[str, Any]:
    """The `field` and `resourceRef` of a result, as far as they are known."""
    subject: dict[str, Any] = {"field": {"path": field}} if field else {}
    if resource:
        reference = {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": resource.name,
        }
        namespace = {"namespace": resource.namespace} if resource.namespace else {}
        subject["resourceRef"] = reference | namespace
    return subject


def install() -> str:
    """Writes the script by which kustomize runs the legacy exec transformer. Returns its path."""
    import shlex

    from postrender.hosts.programs import postrender_command

    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    plugin_home = os.environ.get("KUSTOMIZE_PLUGIN_HOME") or os.path.join(
        config_home, "kustomize", "plugin"
    )
    path = os.path.join(plugin_home, "postrender", "v1", "postrender", "Postrender")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as script:
            script.write(
                f'#!/bin/sh\nexec {shlex.join(postrender_command())} kustomize transform "$@"\n'
            )
        os.chmod(path, 0o755)
    except OSError as error:
        raise HostError(f"cannot write {path}: {error.strerror}") from None
    return path
