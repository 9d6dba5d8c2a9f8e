"""The edits as kustomize patches, for hosts that run no executable."""

from typing import Any

from postrender.engine.settings import Settings
from postrender.hosts.export import patches
from postrender.hosts.export.partial_run import Limits, run_within
from postrender.hosts.export.reach import Reach, is_helm_hook
from postrender.hosts.export.secrecy import Secrecy
from postrender.hosts.export.targets import Targets
from postrender.kube import argo
from postrender.kube.loading import resources_of
from postrender.manifests import emit
from postrender.manifests.stream import Stream


class Export:
    def __init__(self, stream: Stream, settings: Settings, *, for_flux: bool) -> None:
        self._for_flux = for_flux
        originals = resources_of(stream)
        self._secrecy, self._targets = Secrecy(originals), Targets(originals)
        hides_hooks = not settings.host.shows_hooks
        reach = Reach(originals, self._targets, hides_hooks=hides_hooks, for_flux=for_flux)
        # The rules still learn from hooks that the patches cannot reach.
        if hides_hooks:
            settings = settings._replace(host=settings.host._replace(hooks=""))
        run = run_within(stream, settings, Limits(originals, reach, self._secrecy))
        self.changes, self.findings = run.changes, run.findings
        dropped = set(run.dropped)
        self._changed = {
            before: None if after in dropped else after
            for before, after in zip(originals, run.resources, strict=True)
            if after.edited is not None or after in dropped
        }

    def text(self) -> str:
        entries = [
            entry
            for before, after in self._changed.items()
            for entry in patches.entries(before, after, self._targets, self._secrecy)
        ]
        content = self._helm_release(entries) if self._for_flux else {"patches": entries}
        return emit.document(content, emit.Style(list_indent=2))

    def _helm_release(self, entries: list[Any]) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        # The default depends on a feature gate of the controller.
        if any(map(is_helm_hook, self._changed)):
            spec["postRenderStrategy"] = "combined"
        spec["postRenderers"] = [{"kustomize": {"patches": entries}}] if entries else []
        ignored = [
            {"target": self._targets.of(after), "paths": argo.ignored_pointers(after)}
            for before, after in self._changed.items()
            # Flux looks for no drift in hooks.
            if after and not is_helm_hook(after)
            if after.annotation(argo.IGNORE_DIFFERENCES).value
            != before.annotation(argo.IGNORE_DIFFERENCES).value
            and argo.ignored_pointers(after)
        ]
        if ignored:
            spec["driftDetection"] = {"ignore": ignored}
        return {"spec": spec}
