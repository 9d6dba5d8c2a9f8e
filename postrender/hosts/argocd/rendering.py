"""Runs the rules for an Argo CD app, and puts the warnings in annotations on its objects.

App owners never see the repo server's log.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from postrender.config.file import Config
from postrender.config.merge import Overrides
from postrender.engine.rendering import Rendering, rendering_of
from postrender.engine.run import finding_for, run
from postrender.engine.settings import Settings
from postrender.hazards.hosts import UNREAD_ENV, UNUSED_OPTION
from postrender.hosts import chart_switch
from postrender.hosts.argocd import health
from postrender.kube import hooks, kinds, opt_out
from postrender.kube.loading import resources_of
from postrender.kube.resource import Edit, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import Finding, grouped
from postrender.rules import RETIRED

WARNINGS = "postrender/warnings"


def render_app(
    stream: Stream,
    settings: Settings,
    annotates: bool,
    unread: Sequence[str] = (),
    unused: Sequence[str] = (),
) -> Rendering:
    """Runs the rules on an app's manifests, and prepares the output for Argo CD.

    The `unread` variables of plugin.env and the `unused` options each get a warning. With
    `annotates`, every warning is written into an annotation of its object. Webhook configurations
    that could stop the sync are exempted from the health check.
    """
    result = run(resources_of(stream), settings)
    resources = result.release.resources
    # Argo CD runs both routes in the chart's folder.
    findings = chart_switch.with_cert_manager_advice(
        result.findings, Path("values.yaml").read_bytes
    )
    messages = {}
    if unread:
        messages[UNREAD_ENV] = f"Nothing reads {', '.join(unread)} in the Application's plugin.env."
    if unused:
        messages[UNUSED_OPTION] = f"The app skips the rule that would read {', '.join(unused)}."
    for hazard, message in messages.items():
        if resources:
            # A warning about the whole app goes on an object that lasts. A CRD is costly to parse.
            lasting = (
                each for each in resources if each.kind != kinds.CRD and not hooks.is_hook(each)
            )
            problem = hazard.at(next(lasting, resources[0]).root, message)
            findings += grouped(finding_for(problem, "", settings))
    _apply_edits(health.exemptions(resources))
    if annotates:
        _annotate_warnings(resources, findings)
    return rendering_of(stream, result._replace(findings=findings))


def unused_options(app_overrides: Overrides, config: Config | None) -> list[str]:
    """The options, as RULE.OPTION, that an app gives to rules which its own parameters skip."""
    assignments = list(app_overrides.assignments)
    sections = data.get(config.data, ("rules",)) if config else None
    for rule, options in (sections or {}).items():
        if isinstance(options, dict):
            assignments += [(f"{rule}.{name}", value) for name, value in options.items()]
    skipped = set(app_overrides.skip) - set(RETIRED)
    return sorted(
        {
            key
            for key, value in assignments
            if key.partition(".")[0] in skipped
            and not (key.endswith(".enabled") and str(value).lower() == "false")
        }
    )


def objects_in(render: bytes) -> list[Resource]:
    return resources_of(Stream(io.BytesIO(render), "<rendered>"))


def _annotate_warnings(resources: list[Resource], findings: list[Finding]) -> None:
    """Writes each object's warnings into its postrender/warnings annotation.

    The text has no line numbers and a fixed order, so that it causes no drift.
    """
    lines: dict[tuple[str, str], set[str]] = defaultdict(set)
    for finding in findings:
        if finding.reaches("warning"):
            for location in finding.locations:
                line = f"[{finding.id}] {finding.message} {finding.remedy}"
                lines[location.resource, location.namespace].add(line)
    warned_kinds = {title.partition("/")[0] for title, _ in lines}
    for resource in resources:
        if resource.kind not in warned_kinds or opt_out.skips(resource, "all"):
            continue
        if warnings := lines.get((resource.title, resource.namespace)):
            _apply_edits(resource.annotation(WARNINGS).update("\n".join(sorted(warnings))))


def _apply_edits(edits: list[Edit]) -> None:
    """Sets the values of these edits directly, since the engine's run is over."""
    for edit in edits:
        edit.resource.edited = data.with_value(edit.resource.data, edit.path, edit.value)
