"""What Flux and its user do differently from the Helm applier, which this is mixed into."""

import json

import yaml

from tests.support.programs import program, script


class HelmController:
    """helm-controller: Helm 4 that waits and forces conflicts, with kustomize as its post-renderer.

    The patches are exported anew for each commit, and a rollback is a reverted commit.
    """

    def _waits(self, step):
        return True

    def _upgrade(self, values, options, words):
        flags = self._flags({*words, "--wait", *["--force-conflicts"] * ("--force" not in words)})
        if options is not None:
            render = self._output(self._helm, "template", *self._chart(values))
            export = ["export", "--format=flux", "-n", self._site.namespace]
            export += [f"--set={option}" for option in options]
            fragment = self._output(self._postrender, *export, stdin=render)
            if fragment is None:
                return False
            flags += self._post_renderer(yaml.safe_load(fragment)["spec"])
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

    def roll_back(self, step, number, values, options):
        return self._upgrade(values, options, step.words)
