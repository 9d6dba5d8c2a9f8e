"""What Flux and its user do differently from the Helm applier, which this is mixed into."""

import json

import yaml

from tests.support.programs import program, script

# `export --into` keeps the names by itself, and renames only on request.
_KEEPS_NAMES = "unique-names.enabled=false"


class HelmController:
    """helm-controller: Helm 4 that waits and forces conflicts, with kustomize as its post-renderer.

    Each commit runs `export --into` on the HelmRelease, and a rollback is a reverted commit.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._file = self._stage.folder / f"{self._site.namespace}.yaml"
        self._commits = {}
        self._start_afresh()

    def _start_afresh(self):
        metadata = {"name": self._site.release, "namespace": self._site.namespace}
        head = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
        self._file.write_text(
            yaml.safe_dump({**head, "metadata": metadata, "spec": {"interval": "1h"}})
        )

    def deploy(self, number, step, values, options):
        succeeded = super().deploy(number, step, values, options)
        self._commits[number] = self._file.read_text()
        return succeeded

    def roll_back(self, step, number, values, options):
        self._file.write_text(self._commits[number])
        return self._reconcile(values, step.words)

    def _waits(self, step):
        return True

    def _upgrade(self, values, options, words):
        if options is None:
            self._start_afresh()
        elif not self._export(values, options):
            return False
        return self._reconcile(values, words)

    def _export(self, values, options):
        render = self._output(self._helm, "template", *self._chart(values))
        flags = [f"--set={option}" for option in options if option != _KEEPS_NAMES]
        flags += ["--rename"] * (_KEEPS_NAMES not in options)
        export = ["export", "--format=flux", "--into", self._file, *flags]
        return self._output(self._postrender, *export, stdin=render) is not None

    def _reconcile(self, values, words):
        flags = self._flags({*words, "--wait", *["--force-conflicts"] * ("--force" not in words)})
        flags += self._post_renderer(yaml.safe_load(self._file.read_text())["spec"])
        return self._run(None, "upgrade", "--install", *self._chart(values), *sorted(flags))

    def _post_renderer(self, spec):
        entries = spec.get("postRenderers") or ()
        patches = [patch for entry in entries for patch in entry["kustomize"]["patches"]]
        folder = self._stage.folder / "flux-plugins/flux"
        body = f"cd '{folder}' && cat > all.yaml && '{program('kustomize')}' build"
        manifest = {
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": "flux",
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": str(script(folder / "run", body))}]},
        }
        (folder / "plugin.yaml").write_text(json.dumps(manifest))
        kustomization = {"resources": ["all.yaml"], "patches": patches}
        (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        self._variables["HELM_PLUGINS"] = str(folder.parent)
        return ["--post-renderer=flux"] * bool(patches)
