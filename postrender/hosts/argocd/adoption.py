"""Opts one Application in, so that postrender's arrival breaks nothing that is running."""

import io
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import Rendering
from postrender.hosts.argocd import application, native, parameters, preview, sources
from postrender.hosts.argocd.app import App, is_elsewhere
from postrender.hosts.argocd.kustomization import HelmNotEnabled
from postrender.hosts.argocd.rendering import render_app
from postrender.hosts.argocd.repository import mappings_in
from postrender.kube.host import ARGO_CD, ARGO_CD_PLUGIN
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import printable
from postrender.rules import unique_names

_NO_CHART = "is no Helm chart; use --via plugin, or for an app of apps adopt its children"


class Wishes(NamedTuple):
    """`fleet` has every app that is adopted in this run."""

    via: str
    checkout: Path | None
    references: Mapping[str, Path]
    source_number: int | None
    renames: bool
    fleet: list[Resource]


class Adoption:
    """The `preview` leaves `notes`, also when it fails."""

    def __init__(self, target: Resource, wishes: Wishes) -> None:
        self._target, self._wishes = target, wishes
        self._application = application.template_of(target)
        self._spec = self._application / "spec"
        self.notes: list[str] = []
        self._source = _chosen_source(self._spec, wishes)
        self._via = "plugin" if self._source / "plugin" else wishes.via
        # Skipping a rename that has been made would undo it, with the same gap.
        self._keeps_names = not (wishes.renames or _is_opted_in(self._source))

    def edits(self) -> list[tuple[Field, Any]]:
        """There are none if the app is opted in already."""
        self._require_suitable()
        wanted = [(self._source, self._new_source()), *application.against_replace(self._spec)]
        return [(field, value) for field, value in wanted if field.value != value]

    def _require_suitable(self) -> None:
        source, plugin = self._source, self._source / "plugin"
        if plugin and plugin.word("name") != parameters.PLUGIN:
            raise plugin.error("is another plugin, and a source can have only one")
        if _switch(source) == "false" and len(self._wishes.fleet) > 1:
            raise source.error("turns postrender off; to change that, choose the app with --name")
        if self._via == "plugin":
            given = parameters.of_source(source)
            paths = [*given.get("valueFiles", ()), *given.get("setFile", {}).values()]
            if given.get("config", "").startswith("$") or any(map(is_elsewhere, paths)):
                raise source.error(
                    "reads files of another source or a URL, which a plugin cannot; use --via helm"
                )

    @contextmanager
    def preview(self) -> Iterator[Rendering | None]:
        """What Argo CD will get, if the checkout is this app's."""
        source, checkout, fleet = self._source, self._wishes.checkout, self._wishes.fleet
        self._warn_of_policy()
        if checkout and (obstacle := preview.obstacle(self._application, source, checkout, fleet)):
            if len(fleet) == 1:
                raise source.error(f"cannot be previewed: {obstacle}")
            self._note("note", f"not previewed: {obstacle}.")
            checkout = None
        if not checkout:
            self._judge_unseen()
            yield None
            return
        with preview.app_of(self._application, source, checkout, self._wishes.references) as app:
            self._warn_of_overrides(app)
            with closing(Stream(io.BytesIO(self._rendered(app)), "<rendered>")) as stream:
                self._warn_of_children(stream)
                is_helm = _names_a_chart(source) or not _names_another_tool(source)
                if self._via == "helm" and not (is_helm and sources.is_chart(app)):
                    raise source.error(_NO_CHART)
                host = ARGO_CD if self._via == "helm" else ARGO_CD_PLUGIN
                overrides = Overrides(skip=[unique_names.ID] * self._keeps_names)
                settings = merge(app.overrides_over(overrides), app.config(), host, app.namespace)
                yield render_app(stream, settings, app.switch("annotateWarnings", default=True))

    def _judge_unseen(self) -> None:
        source, home = self._source, self._target.namespace or "argocd"
        if self._spec.word("destination", "namespace") == home and not source / "chart":
            self._note("note", "if this is an app of apps, its children are not opted in by it.")
        if _names_a_chart(source) or source / "plugin":
            return
        if self._via == "helm":
            unsure = "may not be a Helm chart; add --checkout or `helm: {}`, or use --via plugin"
            raise source.error(_NO_CHART if _names_another_tool(source) else unsure)
        if not source / "directory":
            self._note("note", "if it uses kustomize's helmCharts, the plugin needs --enable-helm.")

    def _rendered(self, app: App) -> bytes:
        try:
            return sources.render(app, enable_helm=False)
        except HelmNotEnabled as lack:
            if self._via == "helm":
                raise self._source.error(_NO_CHART) from None
            self._note("warning", f"{lack}.")
            return sources.render(app, enable_helm=True)

    def _warn_of_children(self, stream: Stream) -> None:
        fleet = {each.title for each in self._wishes.fleet}
        if left := [
            child.title
            for child in application.applications(stream)
            if child.title not in fleet and not any(map(_is_opted_in, application.sources(child)))
        ]:
            self._note(
                "warning",
                f"it is an app of apps, and these children are not opted in: {', '.join(left)}. "
                "Opt them in where they are written.",
            )

    def _warn_of_overrides(self, app: App) -> None:
        """Argo CD merges these files over the source, and a list replaces a list."""
        name = self._application.word("metadata", "name")
        lost = ("helm", "parameters") if self._via == "helm" else ("helm",)
        for file in (".argocd-source.yaml", f".argocd-source-{name}.yaml"):
            if any(data.get(content, lost) for content in mappings_in(app.folder / file)):
                self._note(
                    "warning",
                    f"{'.'.join(lost)} in {file} overrides the Application, and is not in this "
                    "preview. Opt in there too, or move its settings here.",
                )

    def _new_source(self) -> dict[str, Any]:
        source = self._source.mapping()
        if self._via == "helm":
            return dict(data.with_value(source, ("helm", "parameters"), self._helm_parameters()))
        if self._source / "plugin":
            return source
        given = parameters.of_source(self._source)
        if self._keeps_names:
            given["skip"] = list(dict.fromkeys([*given.get("skip", ()), unique_names.ID]))
        plugin: dict[str, Any] = {"name": parameters.PLUGIN}
        if given:
            plugin["parameters"] = parameters.as_list(given)
        kept = {k: v for k, v in source.items() if k not in ("helm", "kustomize", "directory")}
        return {**kept, "plugin": plugin}

    def _helm_parameters(self) -> list[dict[str, Any]]:
        helm = self._source / "helm"
        wanted = {f"{native.PREFIX}enabled": "true"}
        if self._keeps_names:
            skipped = [*native.skipped(parameters.own_parameters(helm)), unique_names.ID]
            wanted[f"{native.PREFIX}skip"] = ",".join(dict.fromkeys(skipped))
        entries = [entry.mapping() for entry in (helm / "parameters").items()]
        kept = [
            {**entry, "value": wanted.pop(entry["name"])} if entry.get("name") in wanted else entry
            for entry in entries
        ]
        return kept + [{"name": name, "value": value} for name, value in wanted.items()]

    def _warn_of_policy(self) -> None:
        policy = self._spec / "syncPolicy"
        options, automated = policy.words("syncOptions"), policy / "automated"
        if application.REPLACE in options and application.RESPECT not in options:
            self._note(
                "note",
                f"with {application.REPLACE} it needs {application.RESPECT}, or a sync empties "
                "what an operator has registered. Syncs then leave every ignored field alone.",
            )
        if self._keeps_names and {application.REPLACE, "ApplyOutOfSyncOnly=true"} <= {*options}:
            self._note(
                "warning",
                "its first sync replaces each object that postrender annotates, and so clears a "
                "CA that a server has written there. Restart that server after the sync.",
            )
        prunes = (automated / "prune").value and (automated / "enabled").value is not False
        if self._wishes.renames and (not prunes or "Prune=false" in options):
            self._note(
                "warning",
                "pruning is off, so a renamed webhook configuration stays behind under its "
                "old name. Sync with --prune, or set syncPolicy.automated.prune.",
            )
        if (self._target / "spec" / "templatePatch").value:
            self._note("warning", "its templatePatch may replace the source. If so, opt in there.")

    def _note(self, label: str, text: str) -> None:
        self.notes.append(self.line(label, text))

    def line(self, label: str, text: str) -> str:
        return printable(f"{label}: {self._target.title}: {text}")


def _switch(source: Field) -> str:
    return parameters.own_parameters(source / "helm").get("enabled", "").lower()


def _is_opted_in(source: Field) -> bool:
    return source.word("plugin", "name") == parameters.PLUGIN or _switch(source) == "true"


def _names_a_chart(source: Field) -> bool:
    return bool(source / "helm" or source / "chart")


def _names_another_tool(source: Field) -> bool:
    return bool(source / "kustomize" or source / "directory")


def _chosen_source(spec: Field, wishes: Wishes) -> Field:
    listed = application.sources(spec.resource)
    if wishes.source_number:
        listed = listed[wishes.source_number - 1 : wishes.source_number]
    rendered = [each for each in listed if each / "path" or each / "chart"]
    if wishes.via == "helm":
        rendered = [each for each in rendered if _names_a_chart(each)] or rendered
    rendered = [each for each in rendered if _is_opted_in(each)][:1] or rendered
    if not rendered:
        raise spec.error("has no such source with a `path` or a `chart`")
    if len(rendered) > 1:
        numbers = ", ".join(str(int(each.path[-1]) + 1) for each in rendered)
        raise spec.error(f"has several sources; choose one with --source: {numbers}")
    return rendered[0]
