"""kustomize's two kinds of plugin: the KRM function and the legacy exec transformer."""

import os
from functools import cached_property
from typing import Any

from postrender.config import file
from postrender.config.merge import Overrides
from postrender.engine.rendering import Rendering
from postrender.errors import HostError
from postrender.kube.resource import Resource
from postrender.manifests.document import Document, Part
from postrender.manifests.stream import Stream
from postrender.results import Finding, Location

# kubectl applies a hook like any other object.
DEFAULTS = Overrides(hooks="inert")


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


class FunctionRendering(Rendering):
    """Also fills the ResourceList's `results`."""

    def _amend(self) -> None:
        document = resource_list(self.stream)
        results = [
            self._result(finding, place) for finding in self.findings for place in finding.locations
        ]
        results += [
            {
                "message": f"{change.rule}: {change.reason}",
                "severity": "info",
                **self._subject(change.resource, change.field),
            }
            for change in self.changes
        ]
        if document and results:
            content, _ = self.contents.data.get(document, (document.outline, []))
            earlier = content.get("results") if isinstance(content.get("results"), list) else []
            merged = [*earlier, *(result for result in results if result not in earlier)]
            self.contents[document] = {**content, "results": merged}, []

    def _result(self, finding: Finding, place: Location) -> dict[str, Any]:
        message = f"{finding.message} {finding.remedy}"
        subject = self._subject(place.resource, place.field)
        return {
            "message": message,
            "severity": finding.severity,
            **subject,
            "tags": {"id": finding.id},
        }

    def _subject(self, title: str, field: str) -> dict[str, Any]:
        resource = self._by_title.get(title)
        subject: dict[str, Any] = {"field": {"path": field}} if field else {}
        if resource:
            reference = {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "name": resource.name,
            }
            subject["resourceRef"] = reference | (
                {"namespace": resource.namespace} if resource.namespace else {}
            )
        return subject

    @cached_property
    def _by_title(self) -> dict[str, Resource]:
        """A title costs a parse, so only the kinds that a result speaks of are asked."""
        places = [place for finding in self.findings for place in finding.locations]
        titles = [*(place.resource for place in places), *(c.resource for c in self.changes)]
        kinds = {title.partition("/")[0] for title in titles}
        return {each.title: each for each in self.release.resources if each.kind in kinds}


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
