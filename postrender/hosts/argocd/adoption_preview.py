"""Shows what an app will get once it is opted in, and warns of what works against that."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import Rendering
from postrender.hosts.argocd import application, local_app, opt_in, sources
from postrender.hosts.argocd.adoption import Adoption, names_a_chart
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.kustomization import HelmNotEnabled
from postrender.hosts.argocd.rendering import objects_in, render_app, unused_options
from postrender.hosts.argocd.repository import mappings_in
from postrender.kube.host import ARGO_CD, ARGO_CD_PLUGIN
from postrender.kube.resource import Field
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.rules.unique_names import rule as unique_names

_NO_CHART = "is no Helm chart; use --via plugin, or for an app of apps adopt its children"


@contextmanager
def previewed(adoption: Adoption) -> Iterator[Rendering | None]:
    """Yields what Argo CD will get once the app is opted in, and adds any risks to its notes.

    Yields None unless --checkout is this app's repository or chart. Raises if the source does not
    suit the chosen route, or if the run has only this app and the checkout is not its own.
    """
    source, options = adoption.source, adoption.options
    checkout, all_apps = options.checkout, options.all_apps
    _warn_of_sync_policy(adoption)
    _warn_of_unused_options(adoption)
    if checkout and (
        reason := local_app.why_unavailable(adoption.application, source, checkout, all_apps)
    ):
        if len(all_apps) == 1:
            raise source.error(f"cannot be previewed: {reason}")
        adoption.note("note", f"not previewed: {reason}.")
        checkout = None
    if not checkout:
        _check_without_preview(adoption)
        yield None
        return
    with local_app.app_of(adoption.application, source, checkout, options.references) as app:
        _warn_of_source_override_files(adoption, app)
        with closing(Stream(io.BytesIO(_render_source(adoption, app)), "<rendered>")) as stream:
            _warn_of_children(adoption, stream)
            is_helm = names_a_chart(source) or not _names_another_tool(source)
            if adoption.via == "helm" and not (is_helm and sources.is_chart(app)):
                raise source.error(_NO_CHART)
            host = ARGO_CD if adoption.via == "helm" else ARGO_CD_PLUGIN
            # The cluster is not at hand, so this shows what a cluster with cert-manager gets.
            host = host._replace(
                api_versions=tuple(app.array("apiVersions") or ["cert-manager.io/v1"]),
                render_again=lambda: objects_in(sources.render(app, enable_helm=True)),
            )
            overrides, config = _overrides(adoption, app), app.config()
            settings = merge(overrides, config, host, app.namespace)
            annotates = app.switch("annotateWarnings", default=True)
            yield render_app(stream, settings, annotates, unused=unused_options(overrides, config))


def _overrides(adoption: Adoption, app: App) -> Overrides:
    """The app's settings as they will be once it is opted in."""
    current = app.add_overrides_to(Overrides())
    return current._replace(
        skip=adoption.opt_in.skipped(list(current.skip)),
        assignments=list(adoption.opt_in.options_after(dict(current.assignments)).items()),
    )


def _check_without_preview(adoption: Adoption) -> None:
    """Checks, from the Application alone, that its source suits the chosen route."""
    source, argocd_namespace = adoption.source, adoption.target.namespace or "argocd"
    if (
        adoption.spec.as_str("destination", "namespace") == argocd_namespace
        and not source / "chart"
    ):
        adoption.note("note", "if this is an app of apps, its children are not opted in by it.")
    if names_a_chart(source) or source / "plugin":
        return
    if adoption.via == "helm":
        unsure = "may not be a Helm chart; add --checkout or `helm: {}`, or use --via plugin"
        raise source.error(_NO_CHART if _names_another_tool(source) else unsure)
    if not source / "directory":
        adoption.note("note", "if it uses kustomize's helmCharts, the plugin needs --enable-helm.")


def _render_source(adoption: Adoption, app: App) -> bytes:
    """The source's manifests before postrender. Warns if the plugin will need --enable-helm."""
    try:
        return sources.render(app, enable_helm=False)
    except HelmNotEnabled as error:
        if adoption.via == "helm":
            raise adoption.source.error(_NO_CHART) from None
        adoption.note("warning", f"{error}.")
        return sources.render(app, enable_helm=True)


def _warn_of_children(adoption: Adoption, stream: Stream) -> None:
    """Warns if the render holds child Applications that are not opted in."""
    adopted_titles = {app.title for app in adoption.options.all_apps}
    not_opted_in = [
        child.title
        for child in application.applications(stream)
        if child.title not in adopted_titles
        and not any(map(opt_in.is_opted_in, application.sources(child)))
    ]
    if not_opted_in:
        adoption.note(
            "warning",
            "it is an app of apps, and these children are not opted in: "
            f"{', '.join(not_opted_in)}. Opt them in where they are written.",
        )


def _warn_of_source_override_files(adoption: Adoption, app: App) -> None:
    """Warns of .argocd-source*.yaml files that would undo the opt-in.

    Argo CD merges these files over the source, and a list replaces a list.
    """
    name = adoption.application.as_str("metadata", "name")
    for file in (".argocd-source.yaml", f".argocd-source-{name}.yaml"):
        for content in mappings_in(app.folder / file):
            if problem := _override_problem(adoption, content.get("helm"), file):
                adoption.note("warning", problem)


def _override_problem(adoption: Adoption, helm: Any, file: str) -> str:
    """How the `helm` block of an override file breaks the opt-in, or "" if it does not."""
    if helm and adoption.via == "plugin":
        return (
            f"helm in {file} conflicts with the plugin, so the app will not render. Move its "
            "settings to the plugin's parameters, or use --via helm."
        )
    for key in ("parameters", "fileParameters"):
        listed = data.get(helm, (key,))
        if listed is not None and "postrender." not in str(listed):
            outcome = "will not render" if key == "parameters" else "can lose its opt-in"
            return (
                f"helm.{key} in {file} overrides the Application, so the app {outcome}. "
                "Copy the postrender.* entries there too."
            )
    return ""


def _warn_of_unused_options(adoption: Adoption) -> None:
    """Warns of options that the app sets for rules which it will skip."""
    app_settings = opt_in.settings_of(adoption.source)
    skipped = adoption.opt_in.skipped(app_settings.skipped)
    overrides = Overrides(skip=skipped, assignments=list(app_settings.options.items()))
    for option in unused_options(overrides, None):
        rule = option.partition(".")[0]
        hint = " --rename lets it run." if rule == unique_names.ID else ""
        adoption.note("warning", f"{option} has no effect, since {rule} is skipped.{hint}")


def _warn_of_sync_policy(adoption: Adoption) -> None:
    """Warns of sync options, and of a templatePatch, that work against the opt-in."""
    policy = adoption.spec / "syncPolicy"
    options, automated = policy.as_str_list("syncOptions"), policy / "automated"
    if application.REPLACE in options and application.RESPECT_IGNORE_DIFFERENCES not in options:
        adoption.note(
            "note",
            f"with {application.REPLACE} it needs {application.RESPECT_IGNORE_DIFFERENCES}, "
            "or a sync empties what an operator has registered. Syncs then leave every "
            "ignored field alone.",
        )
    if adoption.keeps_names and {application.REPLACE, "ApplyOutOfSyncOnly=true"} <= {*options}:
        adoption.note(
            "warning",
            "its first sync replaces each object that postrender annotates, and so clears a "
            "CA that a server has written there. Restart that server after the sync.",
        )
    prunes = (automated / "prune").value and (automated / "enabled").value is not False
    if adoption.options.renames and (not prunes or "Prune=false" in options):
        adoption.note(
            "warning",
            "pruning is off, so a renamed webhook configuration stays behind under its "
            "old name. Sync with --prune, or set syncPolicy.automated.prune.",
        )
    if re.search("toYaml|toJson", adoption.target.root.as_str("spec", "templatePatch")):
        adoption.note("warning", "its templatePatch may replace the source. If so, opt in there.")


def _names_another_tool(source: Field) -> bool:
    """Whether the Application itself shows that the source is no Helm chart."""
    return bool(source / "kustomize" or source / "directory")
