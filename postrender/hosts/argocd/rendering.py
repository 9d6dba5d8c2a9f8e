"""A rendering that shows its warnings in Argo CD, since app owners never see the server's log."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from postrender.engine.catalogue import UNREAD_ENV
from postrender.engine.rendering import Rendering
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.hosts import chart_switch
from postrender.kube import hooks, kinds, opt_out
from postrender.kube.resource import Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import grouped

WARNINGS = "postrender/warnings"


class ArgoRendering(Rendering):
    def __init__(
        self, stream: Stream, settings: Settings, annotates: bool, unread: Sequence[str] = ()
    ) -> None:
        self._settings, self._annotates, self._unread = settings, annotates, unread
        super().__init__(stream, settings)

    def _amend(self) -> None:
        # Argo CD runs both routes in the chart's folder.
        self.findings = chart_switch.named_in(self.findings, Path("values.yaml").read_bytes)
        if self._unread and self.release.resources:
            problem = UNREAD_ENV.at(
                self._lasting_resource().root,
                f"Nothing reads {', '.join(self._unread)} in the Application's plugin.env.",
                "Give the setting in plugin.parameters, or remove it.",
            )
            self.findings = self.findings + grouped(finding_for(problem, "", self._settings))
        if self._annotates:
            self._annotate()

    def _lasting_resource(self) -> Resource:
        """The place for a warning about the app as a whole. A CRD is costly to parse."""
        resources = self.release.resources
        lasting = (r for r in resources if r.kind != kinds.CRD and not hooks.is_hook(r))
        return next(lasting, resources[0])

    def _annotate(self) -> None:
        """The text has no line numbers and a fixed order, so that it causes no drift."""
        lines: dict[tuple[str, str], set[str]] = defaultdict(set)
        for finding in self.findings:
            if finding.reaches("warning"):
                for place in finding.locations:
                    line = f"[{finding.id}] {finding.message} {finding.remedy}"
                    lines[place.resource, place.namespace].add(line)
        warned_kinds = {title.partition("/")[0] for title, _ in lines}
        for resource in self.release.resources:
            if resource.kind not in warned_kinds or opt_out.skips(resource, "all"):
                continue
            if own := lines.get((resource.title, resource.namespace)):
                for edit in resource.annotation(WARNINGS).update("\n".join(sorted(own))):
                    self._write(resource, data.with_value(resource.data, edit.path, edit.value))

    def _write(self, resource: Resource, content: dict[str, object]) -> None:
        resource.edited = content
        if resource not in self.touched[resource.document]:
            self.touched[resource.document].append(resource)
        self.contents[resource.document] = self._content(resource.document)
