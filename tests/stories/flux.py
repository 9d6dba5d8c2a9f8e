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
        self._write_plain_release()

    def _write_plain_release(self):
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
            self._write_plain_release()
        elif not self._export(values, options):
            return False
        return self._reconcile(values, words)

    def _export(self, values, options):
        """Runs `export --into` on the HelmRelease, and returns whether that succeeded."""
        render = self._output(self._helm, "template", *self._chart_arguments(values))
        flags = [f"--set={option}" for option in options if option != _KEEPS_NAMES]
        if _KEEPS_NAMES not in options:
            flags.append("--rename")
        export = ["export", "--format=flux", "--into", self._file, *flags]
        return self._output(self._postrender, *export, stdin=render) is not None

    def _reconcile(self, values, words):
        """Upgrades the release with the HelmRelease's patches, as helm-controller does."""
        words = {*words, "--wait"}
        if "--force" not in words:
            words.add("--force-conflicts")
        flags = self._flags(words)
        flags += self._post_renderer(yaml.safe_load(self._file.read_text())["spec"])
        return self._run(
            None, "upgrade", "--install", *self._chart_arguments(values), *sorted(flags)
        )

    def _post_renderer(self, spec):
        """Writes a Helm plugin that applies the spec's patches, and returns the flags to use it."""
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
        return ["--post-renderer=flux"] if patches else []
