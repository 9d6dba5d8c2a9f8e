"""Opts one Application in, so that postrender's arrival breaks nothing that is running."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import Rendering
from postrender.hosts.argocd import application, generators, opt_in, parameters, preview, sources
from postrender.hosts.argocd.app import CONFIG_FILE, App, is_elsewhere, is_inline
from postrender.hosts.argocd.kustomization import HelmNotEnabled
from postrender.hosts.argocd.rendering import objects_in, render_app, unused_options
from postrender.hosts.argocd.repository import mappings_in
from postrender.hosts.user_files import FieldEdit
from postrender.kube.host import ARGO_CD, ARGO_CD_PLUGIN
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import printable
from postrender.rules.cert_manager import rule as cert_manager
from postrender.rules.unique_names import rule as unique_names

_NO_CHART = "is no Helm chart; use --via plugin, or for an app of apps adopt its children"
# The keys under which a templatePatch would replace an opt-in. Its lists are replaced whole.
_OPT_IN_KEYS = r"\b(sources|parameters|fileParameters|plugin)[\"']?\s*:"


class AdoptOptions(NamedTuple):
    """The flags of `postrender argocd adopt`.

    `references` are the checkouts of an app's `ref` sources, by name. `renames` is --rename, which
    lets the rule unique-names run. `all_apps` has every app that is adopted in this run.
    `cert_manager` is None to set that rule's option only for an app that is not opted in yet.
    """

    via: str
    checkout: Path | None
    references: Mapping[str, Path]
    source_number: int | None
    renames: bool
    cert_manager: bool | None
    all_apps: list[Resource]


class Adoption:
    """Opts in one Application or ApplicationSet. `notes` collects the messages for the user.

    To opt in a generator's template, pass as `spec` that template merged over the set's.
    """

    def __init__(self, target: Resource, options: AdoptOptions, spec: Field | None = None) -> None:
        self._target, self._options = target, options
        self._application = application.template_of(target)
        self._spec = self._application / "spec" if spec is None else spec
        self.notes: list[str] = []
        self._source = _source_to_opt_in(self._spec, options)
        self._via = "plugin" if self._source / "plugin" else options.via
        self._is_new = not opt_in.is_opted_in(self._source)
        # An app that is opted in keeps its setting for unique-names. Skipping the rule now would
        # rename its webhook configurations back, and calls could be missed meanwhile.
        self._keeps_names = self._is_new and not options.renames
        renames = options.renames if options.renames or self._is_new else None
        self._opt_in = opt_in.OptIn(self._via, renames, self._sets_cert_manager())

    def edits(self) -> list[FieldEdit]:
        """The edits that the app and its generators' templates still need to be opted in.

        An app that is opted in already may need some too: the file parameter that fails a render
        without postrender, or the effect of --rename. The list is empty if nothing would change.
        """
        self._require_no_overriding_patch()
        template_spec = self._new_spec()
        edits = [(self._spec, template_spec)]
        for generator_spec in generators.template_specs(self._target):
            merged = Field(
                self._target,
                generator_spec.path,
                generators.merged(generator_spec.value, self._spec.value),
            )
            generator_adoption = Adoption(self._target, self._options, merged)
            if generator_adoption._via != self._via:
                raise generator_spec.error(
                    "has another kind of source than spec.template; opt it in by hand"
                )
            spec = generator_adoption._new_spec()
            changed = {key: value for key, value in spec.items() if value != merged.value.get(key)}
            overrides = generators.overriding(generator_spec.mapping(), template_spec, changed)
            edits.append((generator_spec, {**generator_spec.mapping(), **overrides}))
            self.notes += [note for note in generator_adoption.notes if note not in self.notes]
        return [(field, value) for field, value in edits if field.value != value]

    def _new_spec(self) -> dict[str, Any]:
        """The app's spec with the opt-in.

        Under Replace=true it also gets RespectIgnoreDifferences=true and an ignoreDifferences
        entry. Raises if the app cannot be opted in.
        """
        self._require_suitable()
        spec = self._spec.mapping()
        source = self._opt_in.applied_to(self._source)
        for field, value in [
            (self._source, source),
            *application.edits_for_replace_sync(self._spec),
        ]:
            spec = data.with_value(spec, field.path[len(self._spec.path) :], value)
        return spec

    def _sets_cert_manager(self) -> bool:
        """Whether to add the parameter cert-manager.enabled=auto. Notes the decision.

        The parameter would overrule the user's own setting of that rule, so that setting wins.
        """
        requested, rule = self._options.cert_manager, cert_manager.RULE.id
        if requested is False or (requested is None and not self._is_new):
            return False
        app_settings = opt_in.settings_of(self._source)
        if opt_in.CERT_MANAGER_OPTION in app_settings.options or rule in app_settings.skipped:
            return False
        if not requested and (reason := self._reason_against_cert_manager(app_settings.config)):
            self._note(
                "note",
                f"{opt_in.CERT_MANAGER_OPTION}=auto is left out, since {reason}. "
                "--cert-manager sets it anyway.",
            )
            return False
        self._note(
            "note",
            f"it gets {opt_in.CERT_MANAGER_OPTION}=auto. If the cluster has cert-manager, that "
            "issues any webhook certificate that the chart generates anew on each render. "
            "--no-cert-manager leaves this out.",
        )
        return True

    def _reason_against_cert_manager(self, config: str) -> str:
        """Why cert-manager.enabled=auto is not safe to add unasked, or "" if it is safe."""
        if self._config_may_mention(cert_manager.RULE.id, config):
            return "the app's configuration may set that rule"
        sync_options = (self._spec / "syncPolicy").as_str_list("syncOptions")
        # Such a sync copies the live caBundle, while the chart's Secret returns with a new CA.
        if (
            application.RESPECT_IGNORE_DIFFERENCES in sync_options
            or application.REPLACE in sync_options
        ):
            return (
                f"under {application.RESPECT_IGNORE_DIFFERENCES} a rollback to the chart's own "
                "certificate could keep cert-manager's CA, and break the webhook"
            )
        return ""

    def _config_may_mention(self, rule: str, config: str) -> bool:
        """Whether the app's configuration mentions the rule, or is in a file not read here."""
        if config:
            return rule in config or not is_inline(config)
        if not self._options.checkout:
            return False
        default = self._options.checkout / self._source.as_str("path") / CONFIG_FILE
        return default.is_file() and rule in str(mappings_in(default))

    def _require_no_overriding_patch(self) -> None:
        """Raises if an ApplicationSet's templatePatch would replace the opt-in."""
        patch = self._target / "spec" / "templatePatch"
        found = re.search(_OPT_IN_KEYS, patch.as_str())
        if found and "postrender" not in patch.as_str():
            raise patch.error(
                f"sets `{found[1]}`, which would replace the opt-in; add postrender's entries to "
                "it by hand, and run adopt again"
            )

    def _require_suitable(self) -> None:
        """Raises if the chosen route cannot serve the source, or it is turned off on purpose."""
        source, plugin = self._source, self._source / "plugin"
        if plugin and plugin.as_str("name") != parameters.PLUGIN:
            raise plugin.error("is another plugin, and a source can have only one")
        if opt_in.enabled_parameter(source) == "false" and len(self._options.all_apps) > 1:
            raise source.error("turns postrender off; to change that, choose the app with --name")
        if self._via == "plugin":
            plugin_parameters = parameters.of_source(source)
            paths = [
                *plugin_parameters.get("valueFiles", ()),
                *plugin_parameters.get("setFile", {}).values(),
            ]
            if plugin_parameters.get("config", "").startswith("$") or any(map(is_elsewhere, paths)):
                raise source.error(
                    "reads files of another source or a URL, which a plugin cannot; use --via helm"
                )

    @contextmanager
    def preview(self) -> Iterator[Rendering | None]:
        """Yields what Argo CD will get once the app is opted in, and notes any risks.

        Yields None unless --checkout is this app's repository or chart.
        """
        source, checkout, all_apps = self._source, self._options.checkout, self._options.all_apps
        self._warn_of_sync_policy()
        self._warn_of_unused_options()
        if checkout and (
            reason := preview.why_unavailable(self._application, source, checkout, all_apps)
        ):
            if len(all_apps) == 1:
                raise source.error(f"cannot be previewed: {reason}")
            self._note("note", f"not previewed: {reason}.")
            checkout = None
        if not checkout:
            self._check_without_preview()
            yield None
            return
        with preview.app_of(self._application, source, checkout, self._options.references) as app:
            self._warn_of_source_override_files(app)
            with closing(Stream(io.BytesIO(self._render_source(app)), "<rendered>")) as stream:
                self._warn_of_children(stream)
                is_helm = _names_a_chart(source) or not _names_another_tool(source)
                if self._via == "helm" and not (is_helm and sources.is_chart(app)):
                    raise source.error(_NO_CHART)
                host = ARGO_CD if self._via == "helm" else ARGO_CD_PLUGIN
                # The cluster is not at hand, so this shows what a cluster with cert-manager gets.
                host = host._replace(
                    api_versions=tuple(app.array("apiVersions") or ["cert-manager.io/v1"]),
                    render_again=lambda: objects_in(sources.render(app, enable_helm=True)),
                )
                overrides, config = self._overrides(app), app.config()
                settings = merge(overrides, config, host, app.namespace)
                annotates = app.switch("annotateWarnings", default=True)
                yield render_app(
                    stream, settings, annotates, unused=unused_options(overrides, config)
                )

    def _overrides(self, app: App) -> Overrides:
        """The app's settings as they will be once it is opted in."""
        current = app.overrides_over(Overrides())
        added = [(opt_in.CERT_MANAGER_OPTION, "auto")] if self._opt_in.sets_cert_manager else []
        return current._replace(
            skip=self._opt_in.skipped(list(current.skip)),
            assignments=[*current.assignments, *added],
        )

    def _check_without_preview(self) -> None:
        """Checks, from the Application alone, that its source suits the chosen route."""
        source, argocd_namespace = self._source, self._target.namespace or "argocd"
        if (
            self._spec.as_str("destination", "namespace") == argocd_namespace
            and not source / "chart"
        ):
            self._note("note", "if this is an app of apps, its children are not opted in by it.")
        if _names_a_chart(source) or source / "plugin":
            return
        if self._via == "helm":
            unsure = "may not be a Helm chart; add --checkout or `helm: {}`, or use --via plugin"
            raise source.error(_NO_CHART if _names_another_tool(source) else unsure)
        if not source / "directory":
            self._note("note", "if it uses kustomize's helmCharts, the plugin needs --enable-helm.")

    def _render_source(self, app: App) -> bytes:
        """The source's manifests before postrender. Warns if the plugin will need --enable-helm."""
        try:
            return sources.render(app, enable_helm=False)
        except HelmNotEnabled as error:
            if self._via == "helm":
                raise self._source.error(_NO_CHART) from None
            self._note("warning", f"{error}.")
            return sources.render(app, enable_helm=True)

    def _warn_of_children(self, stream: Stream) -> None:
        """Warns if the render holds child Applications that are not opted in."""
        adopted_titles = {app.title for app in self._options.all_apps}
        not_opted_in = [
            child.title
            for child in application.applications(stream)
            if child.title not in adopted_titles
            and not any(map(opt_in.is_opted_in, application.sources(child)))
        ]
        if not_opted_in:
            self._note(
                "warning",
                "it is an app of apps, and these children are not opted in: "
                f"{', '.join(not_opted_in)}. Opt them in where they are written.",
            )

    def _warn_of_source_override_files(self, app: App) -> None:
        """Warns of .argocd-source*.yaml files that would undo the opt-in.

        Argo CD merges these files over the source, and a list replaces a list.
        """
        name = self._application.as_str("metadata", "name")
        for file in (".argocd-source.yaml", f".argocd-source-{name}.yaml"):
            for content in mappings_in(app.folder / file):
                if problem := self._override_problem(content.get("helm"), file):
                    self._note("warning", problem)

    def _override_problem(self, helm: Any, file: str) -> str:
        """How the `helm` block of an override file breaks the opt-in, or "" if it does not."""
        if helm and self._via == "plugin":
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

    def _warn_of_unused_options(self) -> None:
        """Warns of options that the app sets for rules which it will skip."""
        app_settings = opt_in.settings_of(self._source)
        skipped = self._opt_in.skipped(app_settings.skipped)
        overrides = Overrides(skip=skipped, assignments=list(app_settings.options.items()))
        for option in unused_options(overrides, None):
            rule = option.partition(".")[0]
            hint = " --rename lets it run." if rule == unique_names.ID else ""
            self._note("warning", f"{option} has no effect, since {rule} is skipped.{hint}")

    def _warn_of_sync_policy(self) -> None:
        """Warns of sync options, and of a templatePatch, that work against the opt-in."""
        policy = self._spec / "syncPolicy"
        options, automated = policy.as_str_list("syncOptions"), policy / "automated"
        if application.REPLACE in options and application.RESPECT_IGNORE_DIFFERENCES not in options:
            self._note(
                "note",
                f"with {application.REPLACE} it needs {application.RESPECT_IGNORE_DIFFERENCES}, "
                "or a sync empties what an operator has registered. Syncs then leave every "
                "ignored field alone.",
            )
        if self._keeps_names and {application.REPLACE, "ApplyOutOfSyncOnly=true"} <= {*options}:
            self._note(
                "warning",
                "its first sync replaces each object that postrender annotates, and so clears a "
                "CA that a server has written there. Restart that server after the sync.",
            )
        prunes = (automated / "prune").value and (automated / "enabled").value is not False
        if self._options.renames and (not prunes or "Prune=false" in options):
            self._note(
                "warning",
                "pruning is off, so a renamed webhook configuration stays behind under its "
                "old name. Sync with --prune, or set syncPolicy.automated.prune.",
            )
        if re.search("toYaml|toJson", self._target.root.as_str("spec", "templatePatch")):
            self._note("warning", "its templatePatch may replace the source. If so, opt in there.")

    def _note(self, label: str, text: str) -> None:
        self.notes.append(self.line(label, text))

    def line(self, label: str, text: str) -> str:
        """A message about this app, as `label: Kind/name: text`."""
        return printable(f"{label}: {self._target.title}: {text}")


def _names_a_chart(source: Field) -> bool:
    return bool(source / "helm" or source / "chart")


def _names_another_tool(source: Field) -> bool:
    return bool(source / "kustomize" or source / "directory")


def _source_to_opt_in(spec: Field, options: AdoptOptions) -> Field:
    """The one source of the app to opt in. Raises if there is none, or the user must choose."""
    listed = application.sources_in(spec)
    if options.source_number:
        listed = listed[options.source_number - 1 : options.source_number]
    candidates = [source for source in listed if source / "path" or source / "chart"]
    if options.via == "helm":
        candidates = [source for source in candidates if _names_a_chart(source)] or candidates
    candidates = [source for source in candidates if opt_in.is_opted_in(source)][:1] or candidates
    if not candidates:
        raise spec.error("has no such source with a `path` or a `chart`")
    if len(candidates) > 1:
        numbers = ", ".join(str(int(source.path[-1]) + 1) for source in candidates)
        raise spec.error(f"has several sources; choose one with --source: {numbers}")
    return candidates[0]
