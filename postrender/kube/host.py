"""What the program that applies a render can do. Rules ask this, and name no host."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from postrender.kube import hooks
from postrender.kube.resource import Resource

_ARGO_SYNC = frozenset({"PreSync", "Sync", "PostSync"})


def _carries_everything(resource: Resource, rule: str) -> bool:
    """The default of `Host.cannot_carry`. It is no lambda, since settings are pickled."""
    return False


class Host(NamedTuple):
    """The program that applies the render, such as Helm, Argo CD or kubectl.

    `hooks` is a value of --hooks, and is empty until it has been detected from the input.
    `takes_over`: it can adopt an object that already exists into the release.
    `has_sync_waves`: it orders objects by Argo CD's waves, and waits until each wave is healthy.
    `replaces_at`: the time of this run in nanoseconds, if the host is known to replace each object
    whole, as `helm --force` does. Otherwise it is 0.
    `option` spells one option as this host's user gives it, and `advice` is the whole sentence.
    `api_versions`: what the cluster serves, as Helm's --api-versions spells it, if the host tells.
    `render_again` renders the same chart a second time, which shows the values that are random.
    `cannot_carry` says whether the host has no way to deliver a rule's edits to an object.
    `kubectl_flags` take a command in a remedy to the cluster that the host works on.
    """

    hooks: str = "helm"
    takes_over: bool = False
    has_sync_waves: bool = False
    replaces_at: int = 0
    option: str = "--option {}"
    advice: str = "Run: ... | postrender {}"
    api_versions: tuple[str, ...] = ()
    render_again: Callable[[], list[Resource]] | None = None
    cannot_carry: Callable[[Resource, str], bool] = _carries_everything
    kubectl_flags: tuple[str, ...] = ()

    @property
    def shows_hooks(self) -> bool:
        """Whether the chart's hooks are in the render. Helm 3 hides them from a post-renderer."""
        return self.hooks != "hidden"

    @property
    def runs_hooks(self) -> bool:
        """Whether hook annotations have any effect. kubectl applies a hook like any object."""
        return self.hooks != "inert"

    @property
    def repeats_install_hooks(self) -> bool:
        """Whether install hooks run on every sync, as under Argo CD."""
        return self.hooks == "argocd"

    def how_to_set(self, *assignments: str) -> str:
        """The end of a remedy that gives each RULE.OPTION=VALUE, as a command if there is one."""
        return self.advice.format(
            " ".join(self.option.format(shlex.quote(assignment)) for assignment in assignments)
        )

    def kubectl_command(self, *args: str, namespace: str = "") -> str:
        """A kubectl command for a remedy, which the user can paste."""
        scope = ["-n", namespace] if namespace else []
        return shlex.join(["kubectl", *self.kubectl_flags, *scope, *args])

    def doctor_command(self, namespace: str) -> str:
        """The `postrender doctor` command for a remedy. It takes only two of kubectl's flags."""
        flags = [
            flag for flag in self.kubectl_flags if flag.startswith(("--context=", "--kubeconfig="))
        ]
        return shlex.join(["postrender", "doctor", *flags, "-n", namespace])

    def reruns(self, resource: Resource, events: list[str] | None = None) -> bool:
        """Whether each upgrade or sync makes the resource anew, given these events or its own."""
        helm_events = hooks.events(resource) if events is None else events
        if not self.repeats_install_hooks:
            return self.runs_hooks and not hooks.UPGRADE.isdisjoint(helm_events)
        if argo_phases := resource.annotation(hooks.ARGO_HOOK).as_comma_list():
            return not _ARGO_SYNC.isdisjoint(argo_phases)
        return not (hooks.INSTALL | hooks.UPGRADE).isdisjoint(helm_events)

    def keeps_as_installed(self, resource: Resource) -> bool:
        """Whether an edit of the resource would not reach an existing release.

        That is so for a hook that runs on install and not on upgrade. It is also so for a Job or a
        Pod that is applied as an ordinary object, since its pod spec cannot be changed.
        """
        if self.runs_hooks and hooks.is_hook(resource):
            is_installed = not hooks.INSTALL.isdisjoint(hooks.events(resource))
            return is_installed and not self.reruns(resource)
        return resource.kind in ("Job", "Pod")


FILTER = Host("")
HELM = Host("helm", takes_over=True, advice="Add {} right after `postrender helm`.")
ARGO_CD = Host(
    "argocd",
    takes_over=True,
    has_sync_waves=True,
    option="--helm-set-string postrender.options.{}",
    advice="Run: argocd app set APP {}",
)
ARGO_CD_PLUGIN = ARGO_CD._replace(
    option="{}", advice="Add to the map `options` in the Application's plugin.parameters: {}"
)
KUBECTL = Host("inert", takes_over=True)
KUSTOMIZE = KUBECTL._replace(
    option="{}", advice="Set under `rules` in postrender's file in the kustomization: {}"
)
# The plain filter knows its host only by what --hooks says.
BY_HOOKS = {
    "helm": Host("helm"),
    "argocd": Host("argocd", takes_over=True, has_sync_waves=True),
    "hidden": Host("hidden"),
    "inert": KUBECTL,
}
