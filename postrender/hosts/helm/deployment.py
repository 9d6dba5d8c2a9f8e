"""An install or upgrade that knows the live release: what is read and written around Helm's run."""

import math
import sys
import time
from functools import cached_property

from postrender.analysis import certificates
from postrender.analysis.release import Live, Release
from postrender.cluster import writes
from postrender.cluster.helm_history import LABEL
from postrender.cluster.kubectl import Kubectl, Unreadable
from postrender.cluster.live_objects import LiveObjects
from postrender.engine.news import News
from postrender.engine.rendering import Rendering
from postrender.engine.run import release_of
from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.hosts.helm import stored
from postrender.hosts.helm.aftercare import Aftercare
from postrender.hosts.helm.arguments import Argument
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.watcher import Watcher
from postrender.results import printable
from postrender.rules import cert_manager, live_release

_KUBECTL_FLAGS = {
    "HELM_KUBECONTEXT": "--context",
    "HELM_KUBEAPISERVER": "--server",
    "HELM_KUBETOKEN": "--token",
    "HELM_KUBEASUSER": "--as",
    "HELM_KUBECAFILE": "--certificate-authority",
    "HELM_KUBETLS_SERVER_NAME": "--tls-server-name",
}


def announce(line: str) -> None:
    """At once, so that no later failure hides a write."""
    print(f"postrender: {printable(line)}", file=sys.stderr, flush=True)


class Deployment(Watcher):
    def __init__(self, call: Invocation, settings: Settings) -> None:
        self._began = time.monotonic()
        self._call = call
        self._stored = stored.read(call)
        self._before = release_of(self._stored.resources, settings)
        self._started = self._start_of_render()
        self._live: Live | None = None
        self._unread: dict[str, str] = {}
        self._patches: list[writes.Patch] = []
        self._aftercare: Aftercare | None = None
        self._news: News | None = None
        self.settings = settings._replace(read_live=self._read)

    @property
    def call(self) -> Invocation:
        if self._call.command == "template":
            return self._call
        label = Argument("labels", f"{LABEL}={self._stored.next_revision}")
        return self._call._replace(arguments=[*self._call.arguments, label])

    def _start_of_render(self) -> int:
        """Certificates are dated in whole seconds, and only this render's may be from this one."""
        started = math.ceil(time.time())
        if any(own.secrets for own in self._before.analysis(certificates.certificate_sets)):
            time.sleep(max(started - time.time(), 0))
        return started

    @cached_property
    def _kubectl(self) -> Kubectl:
        """The cluster and the login that Helm uses."""
        known = self._call.helm.variables(self._call.kube_flags)
        flags = [
            f"{flag}={known[name]}" for name, flag in _KUBECTL_FLAGS.items() if known.get(name)
        ]
        groups = known.get("HELM_KUBEASGROUPS", "").split(",")
        flags += [f"--as-group={group}" for group in groups if group]
        if known.get("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true":
            flags.append("--insecure-skip-tls-verify")
        return Kubectl(kubeconfig=known.get("KUBECONFIG"), flags=flags)

    def _read(self, release: Release) -> Live:
        """Once, since Helm 3 renders twice and both results have to agree."""
        if self._live is None:
            nothing = release_of([], self.settings)
            self._live = Live(
                (self._call.release, self._call.namespace),
                self._before,
                nothing,
                started=self._started,
                server_side=self._stored.server_side,
                may_write=self._call.for_diff or not self._call.dry_run,
                pods_are_current=self._stored.pods_are_current,
                keeps_values=live_release.RULE.id in self.settings.enabled,
            )
            called = release.analysis(certificates.bundles)
            if called or release.operators:
                self._live = self._with_objects(self._live, release)
        return self._live

    def _with_objects(self, live: Live, release: Release) -> Live:
        found = LiveObjects(self._kubectl, release, is_upgrade=live.is_upgrade)
        profiles = [operator.container.profile for operator in release.operators]
        profiles += map(release.profile_of, release.configurations)
        wants_cert_manager = cert_manager.RULE.id in self.settings.enabled
        self._unread = found.unread
        return live._replace(
            objects=release_of(found.resources, self.settings),
            kinds_read=found.kinds_read,
            populated=found.populated({r for each in profiles for r in each.custom_resources}),
            has_cert_manager=found.has_cert_manager() if wants_cert_manager else None,
        )

    def observe(self, rendering: Rendering) -> None:
        self._news = rendering.run.news
        if self._live and not self._call.dry_run:
            self._patches = writes.before_helm(rendering.run.release, self._live)
            self._aftercare = Aftercare(
                self._kubectl, rendering.run.release, self._live, self.settings
            )

    def prepare(self) -> None:
        for patch in self._patches:
            try:
                patch.apply(self._kubectl)
            except Unreadable as error:
                raise HostError(f"cannot {patch.purpose}: {error}") from None
            announce(f"patched the cluster to {patch.purpose}")

    def concluded(self, outcome: Outcome) -> Outcome:
        outcome = outcome._replace(news=self._news)
        if self._unread:
            cause = next(iter(self._unread.values()))
            remark = (
                f"could not read {', '.join(self._unread)} ({cause}), so live values there were "
                "neither checked nor kept"
            )
            outcome = outcome._replace(remarks=[remark])
        if self._aftercare and not (outcome.status or outcome.stopped):
            return self._aftercare.complete(outcome, self._call, self._began, announce)
        return outcome
