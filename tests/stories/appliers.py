"""The tools that put a chart on the cluster, each with and without postrender.

`deploy` takes Helm's values, and postrender's options or None to go without. Each method says
whether its command succeeded.
"""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml

from tests.stories.flux import HelmController
from tests.stories.story import STOPS
from tests.support.argo_sync import ArgoSync, SyncFailed
from tests.support.control_plane import eventually
from tests.support.manifests import dump, thing
from tests.support.programs import helm, script

_KEEPS_NAMES = "unique-names.enabled=false"
_SYNC_OPTIONS = {
    "replace": "Replace=true",
    "server-side": "ServerSideApply=true",
    "changed-only": "ApplyOutOfSyncOnly=true",
    "respect-ignored": "RespectIgnoreDifferences=true",
}


class _Applier:
    """What all appliers share: running commands for one site, and logging them."""

    def __init__(self, stage, site, story, log):
        self._stage, self._site, self._story, self._log = stage, site, story, log
        self._major = 3 if story.applier == "helm3" else 4
        self._variables = {"HELM_BIN": helm(self._major)}
        self._helm, self._postrender = self._variables["HELM_BIN"], stage.postrender

    def to_prune(self):
        """The API paths of the objects that the applier shows as waiting for a prune."""
        return set()

    def sync_everything(self):
        """Makes later deploys apply every object. Only Argo CD can leave any out."""

    def doctor_advises_a_restart(self):
        started = self._start(self._postrender, "doctor", "-n", self._site.namespace)
        self._log.append(report := started.finish()[0])
        return "rollout restart" in report

    def _start(self, *command):
        self._log.append("$ " + " ".join(str(word)[:100] for word in command))
        return self._stage.start(*command, **self._variables)

    def _output(self, *command, stdin=""):
        """Runs a command, and returns its stdout, or None if it fails."""
        started = self._start(*command)
        output, stderr = started.finish(stdin)
        self._log.append(stderr)
        return None if started.returncode else output

    def _chart_arguments(self, values):
        site = self._site
        chart = [site.release, self._stage.copy_of(site.chart), "-n", site.namespace]
        # The API server checks the objects anyway, and its schema is slow to load.
        return [*chart, *(f"--set={value}" for value in values), "--disable-openapi-validation"]

    def _fault_values(self, fault):
        """The Helm values that add the hook of tests/charts/faults.yaml for this fault."""
        if fault not in STOPS:
            return []
        return ["fault.phase={},fault.command={}".format(*STOPS[fault])]


def _set_flags(options):
    return [f"--set={option}" for option in options]


def _options_if_wrapped(step, options):
    return options if "wrapped" in step.words else None


class Helm(_Applier):
    """Deploys with Helm 3 or 4, directly or through `postrender helm`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._revisions = {}
        self._has_replaced = False

    def deploy(self, number, step, values, options):
        fault, words = step.fault, step.words
        if fault == "pod-never-starts" and self._waits(step):
            fault = "hook-fails"
        if step.verb == "leave" and "--force" not in words:
            words += ("--force-conflicts",)
        succeeded = self._upgrade([*values, *self._fault_values(fault)], options, words)
        self._revisions[number] = self._latest_revision()
        return succeeded

    def race(self, number, step, values, options):
        """Runs two deploys. The one that starts first is held back just before it runs Helm."""
        gate = Path(tempfile.mkdtemp(dir=self._stage.folder))
        body = f"""[ "$1" = upgrade ] && [ "$2" != --help ] && touch {gate}/waiting &&
            until [ -e {gate}/go ]; do sleep 0.05; done
            exec {self._helm} "$@"
        """
        delayed_helm = script(gate / "helm", body)
        tool = (
            [delayed_helm] if options is None else [self._postrender, "helm", *_set_flags(options)]
        )
        words = "upgrade", "--install", *self._chart_arguments(values), *self._flags(step.words)
        other = self._stage.start(*tool, *words, "--timeout=20s", HELM_BIN=str(delayed_helm))
        eventually(lambda: (gate / "waiting").exists() or other.poll() is not None, True, 90)

        def let_the_other_run():
            (gate / "go").touch()
            self._log.append("the other deploy: " + other.finish()[1])
            return True

        pause = self._fault_values("interrupted") if "during" in step.words else []
        words = (
            "upgrade",
            "--install",
            *self._chart_arguments([*values, *pause]),
            *self._flags(step.words),
        )
        succeeded = self._run(options, *words, at_pause=let_the_other_run)
        if other.returncode is None:
            with self._site.node.running():
                let_the_other_run()
        self._revisions[number] = self._latest_revision()
        return succeeded

    def _waits(self, step):
        return step.one_of(("--wait", "--atomic"))

    def _upgrade(self, values, options, words):
        return self._run(
            options, "upgrade", "--install", *self._chart_arguments(values), *self._flags(words)
        )

    def roll_back(self, step, number, values, options):
        revision = [] if "unnumbered" in step.words else [self._revisions[number]]
        release = [self._site.release, *revision, "-n", self._site.namespace]
        return self._run(
            _options_if_wrapped(step, options), "rollback", *release, *self._flags(step.words)
        )

    def uninstall(self, step, options):
        release = [self._site.release, "-n", self._site.namespace]
        return self._run(
            _options_if_wrapped(step, options), "uninstall", *release, *self._flags(step.words)
        )

    def _flags(self, words):
        """The Helm flags among a step's words, as this major version spells them."""
        flags = [word for word in words if word.startswith("--")]
        if self._major == 3:
            return [flag for flag in flags if flag != "--force-conflicts"]
        # Helm 4 replaces only client-side, forces conflicts only server-side, and remembers which.
        self._has_replaced |= "--force" in flags
        helm4_flags = {
            "--atomic": ["--rollback-on-failure"],
            "--force": ["--force-replace", "--server-side=false"],
        }
        if self._has_replaced:
            helm4_flags["--force-conflicts"] = ["--force-conflicts", "--server-side=true"]
        return [each for flag in flags for each in helm4_flags.get(flag, [flag])]

    def _run(self, options, *arguments, at_pause=None):
        """Runs Helm while the node reconciles. By default a `pause` hook interrupts it."""
        tool = [self._helm] if options is None else [self._postrender, "helm", *_set_flags(options)]
        command = self._start(*tool, *arguments, "--timeout=20s")
        with self._site.node.running(at_pause=at_pause or command.interrupt):
            self._log.append(command.finish()[1])
        return command.returncode == 0

    def _latest_revision(self):
        stored = self._site.api.items(f"{self._site.core}/secrets?labelSelector=owner%3Dhelm")
        return max((int(each["metadata"]["labels"]["version"]) for each in stored), default=0)


class Flux(HelmController, Helm):
    pass


class ArgoCD(_Applier):
    """Deploys as Argo CD does.

    Its user commits what `postrender argocd adopt` prints, with --rename for a new app.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        site, settings = self._site, self._story.settings
        self._prunes = "no-prune" not in settings
        options = [_SYNC_OPTIONS[each] for each in settings if each in _SYNC_OPTIONS]
        self._plain = {"source": {"chart": "chart"}, "syncPolicy": {"syncOptions": options}}
        self._argo = ArgoSync(site.api, site.namespace, site.node, self._plain)
        self._adopted = {}
        self._all_objects_differ = False
        # After a bypass, the chart's names exist beside postrender's until a sync prunes them.
        self._has_both_names = False

    def deploy(self, number, step, values, options):
        # A sync is stopped between two objects, and needs no hook for that.
        halt = {"interrupted-early": "Deployment", "interrupted": "Job"}.get(step.fault)
        self._argo.spec = self._spec(options)
        render = self._render(
            values if halt else [*values, *self._fault_values(step.fault)], options
        )
        sync = self._argo.sync
        if "self-heal" in step.words:
            sync = partial(self._argo.self_heal, changed_only=not self._all_objects_differ)
        self._all_objects_differ = False
        repairs_bypass = self._has_both_names and options is not None
        prune = self._prunes or step.verb == "leave" or repairs_bypass
        synced = render is not None and self._succeeds(sync, render, prune=prune, halt_before=halt)
        if options is None:
            self._has_both_names = ("--rename",) in self._adopted
        elif synced:
            self._has_both_names = False
        return synced

    def roll_back(self, step, number, values, options):
        """Renders the old source again and applies it, as Argo CD does."""
        render = self._render(values, options)
        return render is not None and self._succeeds(self._argo.roll_back, render)

    def uninstall(self, step, options):
        return self._succeeds(self._argo.delete)

    def to_prune(self):
        return self._argo.to_prune()

    def sync_everything(self):
        """Makes later syncs, and a self-heal that comes next, also apply what is in sync."""
        self._all_objects_differ = True
        with suppress(ValueError):
            self._plain["syncPolicy"]["syncOptions"].remove(_SYNC_OPTIONS["changed-only"])

    def _spec(self, options):
        """The Application's spec: as `argocd adopt` prints it, or plain if `options` is None."""
        if options is None:
            return self._plain
        flags = () if _KEEPS_NAMES in options else ("--rename",)
        if flags not in self._adopted:
            app = dump(thing("argoproj.io/v1alpha1", "Application", "app", spec=self._plain))
            printed = self._output(self._postrender, "argocd", "adopt", "-", *flags, stdin=app)
            self._adopted[flags] = yaml.safe_load(printed)["spec"]
        return self._adopted[flags]

    def _render(self, values, options):
        """The manifests that the repo server would give, or None if rendering fails."""
        # Argo CD tells Helm which APIs the cluster serves. cert-manager.enabled=auto reads that.
        served = ["--api-versions", "cert-manager.io/v1"]
        template = [self._helm, "template", *self._chart_arguments(values), *served]
        if options is None:
            return self._output(*template)
        helm = self._spec(options)["source"]["helm"]
        pairs = [f"{each['name']}={each['value']}" for each in helm["parameters"]]
        pairs += [f"postrender.options.{each}" for each in options if each != _KEEPS_NAMES]
        template += ["--namespace", self._site.namespace]
        template += [word for pair in pairs for word in ("--set", pair)]
        for each in helm.get("fileParameters", ()):
            template += ["--set-file", f"{each['name']}={each['path']}"]
        return self._output(self._postrender, "argocd", "helm", "--", *template)

    def _succeeds(self, operation, *arguments, **options):
        try:
            operation(*arguments, **options)
        except SyncFailed as failure:
            self._log.append(f"sync failed: {failure}")
            return False
        return True


APPLIERS = {"helm3": Helm, "helm4": Helm, "flux": Flux, "argocd": ArgoCD}
