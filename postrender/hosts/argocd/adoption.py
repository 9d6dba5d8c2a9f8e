"""Opts one Application in, so that postrender's arrival breaks nothing that is running."""

import io
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from postrender.analysis import certificates
from postrender.analysis.release import Release
from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import Rendering
from postrender.hosts.argocd import application, native, parameters, preview, sources
from postrender.hosts.argocd.app import App, is_elsewhere
from postrender.hosts.argocd.rendering import render_app
from postrender.hosts.argocd.repository import mappings_in
from postrender.kube.host import ARGO_CD, ARGO_CD_PLUGIN
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import printable
from postrender.rules import unique_names


class Wishes(NamedTuple):
    via: str
    checkout: Path | None
    references: Mapping[str, Path]
    source_number: int | None
    renames: bool


class Adoption:
    """Take the `preview` first: it decides whether renames are skipped."""

    def __init__(self, target: Resource, wishes: Wishes) -> None:
        self._target, self._wishes = target, wishes
        self._application = application.template_of(target)
        self._notes: list[str] = []
        self.field = _chosen_source(self._application / "spec", wishes)
        self._require_suitable()
        own = parameters.own_parameters(self.field / "helm")
        # Skipping a rename that has been made would undo it, with the same gap.
        is_adopted = bool(self.field / "plugin") or own.get("enabled", "").lower() == "true"
        self._guards_renames = not (is_adopted or wishes.renames)
        self._skips_renames = self._guards_renames

    def _require_suitable(self) -> None:
        plugin, via = self.field / "plugin", self._wishes.via
        if plugin and plugin.word("name") != parameters.PLUGIN:
            raise plugin.error("is another plugin, and a source can have only one")
        if plugin and via == "helm":
            raise plugin.error("shows that the app already uses postrender, as the plugin")
        if via == "helm" and not _names_a_chart(self.field):
            if self.field / "kustomize" or self.field / "directory":
                raise self.field.error("is no Helm chart; use --via plugin")
            if not self._wishes.checkout:
                raise self.field.error(
                    "may not be a Helm chart; add --checkout or `helm: {}`, or use --via plugin"
                )
        if via == "plugin":
            given = parameters.of_source(self.field)
            paths = [*given.get("valueFiles", ()), *given.get("setFile", {}).values()]
            config = given.get("config", "")
            if config.startswith("$") or any(is_elsewhere(path) for path in paths):
                raise self.field.error(
                    "reads files of another source or a URL, which a plugin cannot; use --via helm"
                )

    @contextmanager
    def preview(self) -> Iterator[Rendering | None]:
        """What Argo CD will get, if there is a checkout."""
        checkout, references = self._wishes.checkout, self._wishes.references
        if not checkout:
            if self._skips_renames:
                self._note(
                    "note",
                    "unique-names is skipped, since a rename can leave a running webhook without "
                    "its CA. With --checkout it is skipped only where that would happen.",
                )
            yield None
            return
        with preview.app_of(self._application, self.field, checkout, references) as app:
            if self._wishes.via == "helm" and not sources.is_chart(app):
                raise self.field.error("is no Helm chart; use --via plugin")
            self._warn_of_overrides(app)
            rendered = sources.render(app, enable_helm=True)
            with closing(Stream(io.BytesIO(rendered), "<rendered>")) as stream:
                yield self._rendering(app, stream)

    def _rendering(self, app: App, stream: Stream) -> Rendering:
        host = ARGO_CD if self._wishes.via == "helm" else ARGO_CD_PLUGIN
        settings = merge(app.overrides_over(Overrides()), app.config(), host, app.namespace)
        annotates = app.switch("annotateWarnings", default=True)
        rendering = render_app(stream, settings, annotates)
        gaps = _renamed_without_a_ca(rendering.run.release)
        self._skips_renames = self._guards_renames and bool(gaps)
        if not self._skips_renames:
            return rendering
        self._note(
            "note",
            f"unique-names is skipped, since a rename would leave {gaps[0]} without its "
            "CA for a while. If the app is not installed yet, add --rename.",
        )
        settings = settings._replace(enabled=settings.enabled - {unique_names.ID})
        return render_app(stream, settings, annotates)

    def _warn_of_overrides(self, app: App) -> None:
        """Argo CD merges these files over the source, and a list replaces a list."""
        name = self._application.word("metadata", "name")
        lost = ("helm", "parameters") if self._wishes.via == "helm" else ("helm",)
        for file in (".argocd-source.yaml", f".argocd-source-{name}.yaml"):
            if any(data.get(content, lost) for content in mappings_in(app.folder / file)):
                self._note(
                    "warning",
                    f"{'.'.join(lost)} in {file} overrides the Application, and is not in this "
                    "preview. Opt in there too, or move its settings here.",
                )

    def source(self) -> dict[str, Any]:
        source = self.field.mapping()
        if self._wishes.via == "helm":
            return dict(data.with_value(source, ("helm", "parameters"), self._helm_parameters()))
        if self.field / "plugin":
            return source
        given = parameters.of_source(self.field)
        if self._skips_renames:
            given["skip"] = list(dict.fromkeys([*given.get("skip", ()), unique_names.ID]))
        plugin: dict[str, Any] = {"name": parameters.PLUGIN}
        if given:
            plugin["parameters"] = parameters.as_list(given)
        kept = {k: v for k, v in source.items() if k not in ("helm", "kustomize", "directory")}
        return {**kept, "plugin": plugin}

    def _helm_parameters(self) -> list[dict[str, Any]]:
        helm = self.field / "helm"
        wanted = {f"{native.PREFIX}enabled": "true"}
        if self._skips_renames:
            skipped = [*native.skipped(parameters.own_parameters(helm)), unique_names.ID]
            wanted[f"{native.PREFIX}skip"] = ",".join(dict.fromkeys(skipped))
        entries = [entry.mapping() for entry in (helm / "parameters").items()]
        kept = [
            {**entry, "value": wanted.pop(entry["name"])} if entry.get("name") in wanted else entry
            for entry in entries
        ]
        return kept + [{"name": name, "value": value} for name, value in wanted.items()]

    def advice(self) -> list[str]:
        policy = self._application / "spec" / "syncPolicy"
        options, automated = policy.words("syncOptions"), policy / "automated"
        warnings = []
        if "Replace=true" in options:
            remedy = (
                "RespectIgnoreDifferences=true prevents that only with `postrender argocd bridge` "
                "or Argo CD 3.6."
                if application.RESPECT in options
                else "Use ServerSideApply=true in its place, or add RespectIgnoreDifferences=true."
            )
            warnings.append(
                "with Replace=true, each full sync wipes the certificates and webhooks that a "
                f"controller has written. {remedy}"
            )
        prunes = (automated / "prune").value and (automated / "enabled").value is not False
        if not prunes or "Prune=false" in options:
            warnings.append(
                "pruning is off, so a renamed webhook configuration or Job stays behind under its "
                "old name. Sync with --prune, or set syncPolicy.automated.prune."
            )
        if (self._target / "spec" / "templatePatch").value:
            warnings.append("its templatePatch may replace the source. If so, opt in there too.")
        return self._notes + [self.line("warning", text) for text in warnings]

    def _note(self, label: str, text: str) -> None:
        self._notes.append(self.line(label, text))

    def line(self, label: str, text: str) -> str:
        return printable(f"{label}: {self._target.title}: {text}")


def _renamed_without_a_ca(release: Release) -> list[str]:
    """Until it is filled, such a webhook rejects requests, or is skipped if it fails open."""
    return [
        webhook.resource.title
        for webhook in release.webhooks
        if webhook.resource.name != webhook.resource.original_name
        and certificates.is_placeholder(release, webhook.client / "caBundle")
    ]


def _names_a_chart(source: Field) -> bool:
    return bool(source / "helm" or source / "chart")


def _chosen_source(spec: Field, wishes: Wishes) -> Field:
    """As in Argo CD, `sources` wins over `source`."""
    listed = (spec / "sources").items() or [spec / "source"]
    if wishes.source_number:
        listed = listed[wishes.source_number - 1 : wishes.source_number]
    rendered = [each for each in listed if each / "path" or each / "chart"]
    if wishes.via == "helm":
        rendered = [each for each in rendered if _names_a_chart(each)] or rendered
    if not rendered:
        raise spec.error("has no such source with a `path` or a `chart`")
    if len(rendered) > 1:
        numbers = ", ".join(str(int(each.path[-1]) + 1) for each in rendered)
        raise spec.error(f"has several sources; choose one with --source: {numbers}")
    return rendered[0]
