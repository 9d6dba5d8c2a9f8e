"""Works out the edits that opt one Application in, without breaking what is running.

`adoption_preview` then shows their effect.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from postrender.hosts.argocd import application, generators, opt_in, parameters
from postrender.hosts.argocd.app import CONFIG_FILE, is_elsewhere, is_inline
from postrender.hosts.argocd.repository import mappings_in
from postrender.hosts.user_files import FieldEdit
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.results import printable
from postrender.rules.cert_manager import rule as cert_manager

# The keys under which a templatePatch would replace an opt-in. Its lists are replaced whole.
_OPT_IN_KEYS = r"\b(?P<key>sources|parameters|fileParameters|plugin)[\"']?\s*:"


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
    """The opt-in of one Application or ApplicationSet, the `target`.

    `application` is the Application itself, or the set's template. `source` is the one source to
    opt in, and `via` is its route: `helm` or `plugin`. `notes` collects the messages for the user.

    To opt in a generator's template, pass as `spec` that template merged over the set's.
    """

    def __init__(self, target: Resource, options: AdoptOptions, spec: Field | None = None) -> None:
        self.target, self.options = target, options
        self.application = application.template_of(target)
        self.spec = self.application / "spec" if spec is None else spec
        self.notes: list[str] = []
        self.source = _source_to_opt_in(self.spec, options)
        self.via = "plugin" if self.source / "plugin" else options.via
        self._is_new = not opt_in.is_opted_in(self.source)
        # An app that is opted in keeps its setting for unique-names. Skipping the rule now would
        # rename its webhook configurations back, and calls could be missed meanwhile.
        self.keeps_names = self._is_new and not options.renames
        renames = options.renames if options.renames or self._is_new else None
        rule_options = self._placeholders_only_change()
        if self._sets_cert_manager():
            rule_options[opt_in.CERT_MANAGER_OPTION] = "auto"
        self.opt_in = opt_in.OptIn(self.via, renames, rule_options)

    def edits(self) -> list[FieldEdit]:
        """The edits that the app and its generators' templates still need to be opted in.

        An app that is opted in already may need some too: the file parameter that fails a render
        without postrender, or the effect of --rename. The list is empty if nothing would change.
        """
        self._require_no_overriding_patch()
        template_spec = self._new_spec()
        edits = [(self.spec, template_spec)]
        for generator_spec in generators.template_specs(self.target):
            merged = Field(
                self.target,
                generator_spec.path,
                generators.merged(generator_spec.value, self.spec.value),
            )
            generator_adoption = Adoption(self.target, self.options, merged)
            if generator_adoption.via != self.via:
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
        spec = self.spec.mapping()
        source = self.opt_in.applied_to(self.source)
        for field, value in [
            (self.source, source),
            *application.edits_for_replace_sync(self.spec),
        ]:
            spec = data.with_value(spec, field.path[len(self.spec.path) :], value)
        return spec

    def _placeholders_only_change(self) -> dict[str, str | None]:
        """The change to the option ignore-differences.placeholdersOnly, if any. Notes the decision.

        A new app with RespectIgnoreDifferences=true gets it. Such a sync applies the live value of
        each ignored field, so a later sync that no longer ignores the field would remove it. An app
        that is opted in already does not get it, since its next syncs would do just that.

        An app with Replace=true loses it, because there only an ignored field survives a sync.
        """
        option, app_settings = opt_in.PLACEHOLDERS_ONLY_OPTION, opt_in.settings_of(self.source)
        sync_options = application.sync_options_of(self.spec)
        if application.REPLACE in sync_options:
            if app_settings.options.get(option) != "true":
                return {}
            self.note("note", f"{option} is removed, since it has {application.REPLACE}.")
            return {option: None}
        respects = application.RESPECT_IGNORE_DIFFERENCES in sync_options
        if app_settings.decides(option) or not (self._is_new and respects):
            return {}
        self.note(
            "note",
            f"it gets {option}=true. Under {application.RESPECT_IGNORE_DIFFERENCES}, Argo CD would "
            "otherwise clear the webhook's CA once the app stops using postrender.",
        )
        return {option: "true"}

    def _sets_cert_manager(self) -> bool:
        """Whether to add the parameter cert-manager.enabled=auto. Notes the decision.

        The parameter would overrule the user's own setting of that rule, so that setting wins.
        """
        requested = self.options.cert_manager
        if requested is False or (requested is None and not self._is_new):
            return False
        app_settings = opt_in.settings_of(self.source)
        if app_settings.decides(opt_in.CERT_MANAGER_OPTION):
            return False
        if not requested and (reason := self._reason_against_cert_manager(app_settings.config)):
            self.note(
                "note",
                f"{opt_in.CERT_MANAGER_OPTION}=auto is left out, since {reason}. "
                "--cert-manager sets it anyway.",
            )
            return False
        self.note(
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
        sync_options = application.sync_options_of(self.spec)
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
        """Whether the app's configuration mentions the rule, or is a named file, which is not read.

        `config` is the parameter. If it is empty, postrender.yaml is read from the checkout, and
        without a checkout the answer is no.
        """
        if config:
            return rule in config or not is_inline(config)
        if not self.options.checkout:
            return False
        default = self.options.checkout / self.source.as_str("path") / CONFIG_FILE
        return default.is_file() and rule in str(mappings_in(default))

    def _require_no_overriding_patch(self) -> None:
        """Raises if an ApplicationSet's templatePatch would replace the opt-in.

        A patch that mentions postrender is taken to have its own.
        """
        patch = self.target / "spec" / "templatePatch"
        found = re.search(_OPT_IN_KEYS, patch.as_str())
        if found and "postrender" not in patch.as_str():
            raise patch.error(
                f"sets `{found['key']}`, which would replace the opt-in; add postrender's "
                "entries to it by hand, and run adopt again"
            )

    def _require_suitable(self) -> None:
        """Raises if the chosen route cannot serve the source, or it is turned off on purpose.

        A source with postrender.enabled=false is refused only if the run has several apps.
        """
        source, plugin = self.source, self.source / "plugin"
        if plugin and plugin.as_str("name") != parameters.PLUGIN:
            raise plugin.error("is another plugin, and a source can have only one")
        if opt_in.enabled_parameter(source) == "false" and len(self.options.all_apps) > 1:
            raise source.error("turns postrender off; to change that, choose the app with --name")
        if self.via == "plugin":
            plugin_parameters = parameters.of_source(source)
            paths = [
                *plugin_parameters.get("valueFiles", ()),
                *plugin_parameters.get("setFile", {}).values(),
            ]
            if plugin_parameters.get("config", "").startswith("$") or any(map(is_elsewhere, paths)):
                raise source.error(
                    "reads files of another source or a URL, which a plugin cannot; use --via helm"
                )

    def note(self, label: str, text: str) -> None:
        """Adds a message for the user to `notes`. `label` is "note" or "warning"."""
        self.notes.append(self.line(label, text))

    def line(self, label: str, text: str) -> str:
        """A message about this app, as `label: Kind/name: text`."""
        return printable(f"{label}: {self.target.title}: {text}")


def names_a_chart(source: Field) -> bool:
    """Whether the Application itself shows that the source is a Helm chart."""
    return bool(source / "helm" or source / "chart")


def _source_to_opt_in(spec: Field, options: AdoptOptions) -> Field:
    """The one source of the app to opt in. Raises if there is none, or the user must choose.

    Among those that --source leaves, one that is opted in already wins. For the route `helm`, only
    the Helm sources are considered, if there are any.
    """
    listed = application.sources_in(spec)
    if options.source_number:
        listed = listed[options.source_number - 1 : options.source_number]
    candidates = [source for source in listed if source / "path" or source / "chart"]
    if options.via == "helm":
        candidates = [source for source in candidates if names_a_chart(source)] or candidates
    if opted_in := [source for source in candidates if opt_in.is_opted_in(source)]:
        return opted_in[0]
    if not candidates:
        raise spec.error("has no such source with a `path` or a `chart`")
    if len(candidates) > 1:
        numbers = ", ".join(str(int(source.path[-1]) + 1) for source in candidates)
        raise spec.error(f"has several sources; choose one with --source: {numbers}")
    return candidates[0]
