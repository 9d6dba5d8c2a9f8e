"""Checks the CRDs in a chart's crds/ folder, which Helm shows to no post-renderer."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

from postrender.analysis.certificates import server_secrets
from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.checks import CHECKS
from postrender.engine import patches
from postrender.engine.rendering import Rendering
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.errors import ConfigError
from postrender.hosts.helm import chart_files
from postrender.hosts.helm.chart_files import Files
from postrender.hosts.helm.invocation import Invocation
from postrender.kube import kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests.stream import Stream
from postrender.results import grouped

_EXTENSIONS = (".yaml", ".yml", ".json")
_WHERE_TO_FIX = "The CRD is in the chart's crds/ folder, which Helm applies as it is."


def _is_out_of_reach(call: Invocation) -> bool:
    """Whether Helm would use the folder, and keep it from the post-renderer."""
    return not call.has("skip-crds") and not (call.helm.major == 3 and call.has("include-crds"))


def _definitions(chart: Files, holding: bytes = b"") -> Iterator[Resource]:
    """The CRDs in those files of the folder that hold the given text."""
    for path, content in chart_files.in_folder(chart, "crds"):
        if path.endswith(_EXTENSIONS) and holding in content:
            with closing(Stream(io.BytesIO(content), path)) as stream:
                yield from (each for each in resources_of(stream) if each.kind == kinds.CRD)


def refuse_patches(call: Invocation, settings: Settings) -> None:
    """Raises if one of the user's patches is for a CRD in the folder, which it cannot reach.

    Only a patch that names the CRD kind and is not `optional` counts. With --skip-crds, or Helm 3's
    --include-crds, nothing is refused.
    """
    wanted: Sequence[dict[str, Any]] = settings.patches if patches.ID in settings.enabled else ()
    for_crds = {
        index: patch
        for index, patch in enumerate(wanted)
        if patch["target"].get("kind") == kinds.CRD and not patch.get("optional")
    }
    if not for_crds or not _is_out_of_reach(call):
        return
    for definition in _definitions(chart_files.of_command(call)):
        for index, patch in for_crds.items():
            if patches.is_target(definition, patch["target"]):
                raise ConfigError(
                    f"patches[{index}] is for {definition.title} in {definition.document.file}. "
                    "Helm applies a chart's crds/ folder as it is, so no post-renderer can patch "
                    "it. Nothing was changed. Pass --skip-crds, and apply that CRD yourself, as in "
                    "`helm show crds CHART | postrender --config FILE | kubectl apply -f -`"
                )


def with_findings(
    rendering: Rendering,
    call: Invocation,
    chart: Callable[[], Files],
    settings: Settings,
    is_in_effect: Callable[[Resource], bool] = lambda _: True,
) -> Rendering:
    """The rendering, with the findings on the folder's CRDs that call one of its Services.

    `is_in_effect` is false for a CRD that the cluster has in another form than the file.
    """
    release = rendering.run.release
    if not (_is_out_of_reach(call) and _may_serve_conversions(release)):
        return rendering
    candidates = release.after(list(_definitions(chart(), holding=b"clientConfig")))
    services = {each.name for each in release.of_kind("Service")}
    # A subchart that is turned off has its folder too, but no Service in the render.
    definitions = [
        endpoint.resource
        for endpoint in webhook_endpoints(candidates)
        if endpoint.service and endpoint.service.name in services
        if is_in_effect(endpoint.resource)
    ]
    if not definitions:
        return rendering
    found = [
        finding
        for problem in _problems(release, definitions)
        for finding in finding_for(problem, "", settings)
    ]
    problems = [*rendering.run.problems, *found]
    return rendering._replace(
        run=rendering.run._replace(problems=problems, findings=grouped(problems))
    )


def _may_serve_conversions(release: Release) -> bool:
    """Whether a server has a certificate. Only then is it worth fetching the chart again."""
    return bool(release.servers) or any(
        any(server_secrets.secrets_of(release, server, release.namespace_of(service)))
        for service in release.of_kind("Service")
        for server in release.selected_by(service)
    )


def _problems(release: Release, definitions: list[Resource]) -> Iterator[Problem]:
    """The warnings and errors that the checks find on these CRDs."""
    whole = release.after([*release.resources, *definitions])
    for check in CHECKS:
        for problem in check(whole):
            if problem.field.resource in definitions and problem.severity != "info":
                yield problem._replace(remedy=f"{problem.remedy} {_WHERE_TO_FIX}")
