"""A rendering that shows its warnings in Argo CD, since app owners never see the server's log."""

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
    """Runs the rules. `unread` variables of plugin.env and `unused` options each get a warning."""
    done = run(resources_of(stream), settings)
    resources = done.release.resources
    # Argo CD runs both routes in the chart's folder.
    findings = chart_switch.named_in(done.findings, Path("values.yaml").read_bytes)
    messages = {
        UNREAD_ENV: unread
        and f"Nothing reads {', '.join(unread)} in the Application's plugin.env.",
        UNUSED_OPTION: unused and f"The app skips the rule that would read {', '.join(unused)}.",
    }
    for hazard, message in messages.items():
        if message and resources:
            # A warning about the whole app goes on an object that lasts. A CRD is costly to parse.
            lasting = (r for r in resources if r.kind != kinds.CRD and not hooks.is_hook(r))
            problem = hazard.at(next(lasting, resources[0]).root, str(message))
            findings += grouped(finding_for(problem, "", settings))
    _make(health.exemptions(resources))
    if annotates:
        _annotate(resources, findings)
    return rendering_of(stream, done._replace(findings=findings))


def unused_options(own: Overrides, config: Config | None) -> list[str]:
    """The options, as RULE.OPTION, that an app gives to rules which its own parameters skip."""
    given = list(own.assignments)
    sections = data.get(config.data, ("rules",)) if config else None
    for rule, options in (sections or {}).items():
        if isinstance(options, dict):
            given += [(f"{rule}.{name}", value) for name, value in options.items()]
    skipped = set(own.skip) - set(RETIRED)
    return sorted(
        {
            key
            for key, value in given
            if key.partition(".")[0] in skipped
            and not (key.endswith(".enabled") and str(value).lower() == "false")
        }
    )


def objects_in(render: bytes) -> list[Resource]:
    return resources_of(Stream(io.BytesIO(render), "<rendered>"))


def _annotate(resources: list[Resource], findings: list[Finding]) -> None:
    """The text has no line numbers and a fixed order, so that it causes no drift."""
    lines: dict[tuple[str, str], set[str]] = defaultdict(set)
    for finding in findings:
        if finding.reaches("warning"):
            for place in finding.locations:
                line = f"[{finding.id}] {finding.message} {finding.remedy}"
                lines[place.resource, place.namespace].add(line)
    warned_kinds = {title.partition("/")[0] for title, _ in lines}
    for resource in resources:
        if resource.kind not in warned_kinds or opt_out.skips(resource, "all"):
            continue
        if own := lines.get((resource.title, resource.namespace)):
            _make(resource.annotation(WARNINGS).update("\n".join(sorted(own))))


def _make(edits: list[Edit]) -> None:
    for edit in edits:
        edit.resource.edited = data.with_value(edit.resource.data, edit.path, edit.value)
