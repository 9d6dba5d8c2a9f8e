"""One run of `helm install` or `helm upgrade`: read, render, plan, and write around Helm."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Literal, NamedTuple

from postrender.analysis import certificates, policies
from postrender.analysis.release import Live, Release
from postrender.cluster.helm_history import FINISHES_LABEL, LABEL, NOTES_LABEL, History
from postrender.deploy import blocking, issuers, plan, proof, reading, summary
from postrender.deploy.plan import Plan
from postrender.deploy.writes import TakeOver
from postrender.engine.rendering import Rendering, render_stream
from postrender.engine.run import release_of
from postrender.hosts import programs
from postrender.hosts.helm import chained, chart_files, helm3, helm4, stored
from postrender.hosts.helm.arguments import Argument
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.relay import Abandoned, Wiring
from postrender.hosts.helm.session import Session
from postrender.manifests.stream import Stream
from postrender.rules import live_release

MAJORS = {3: helm3.run, 4: helm4.run}


class Prepared(NamedTuple):
    """What is needed of a render once its text is gone."""

    plan: Plan = Plan()
    news: summary.News = summary.News()
    configurations: tuple[proof.Name, ...] = ()
    closed: tuple[blocking.Closed, ...] = ()


class Attempt:
    """Holds what one run of Helm has shown. One that `finishes` another renders the same text."""

    def __init__(
        self, session: Session, history: History, finishes: "Attempt | None" = None
    ) -> None:
        self.session, self.history, self.finishes = session, history, finishes
        self.started = int(time.time())
        self.text = b""
        self.live: Live | None = None
        self.remarks: list[str] = []
        self.prepared: Prepared | None = None
        if finishes and finishes.live:
            done = "pre-upgrade" if finishes.live.is_upgrade else "pre-install"
            self.live = finishes.live._replace(hooks_done=done)

    def run(self, call: Invocation, abandons_if_blocked: bool = False) -> Outcome:
        settings = self.session.settings
        feed: Callable[[bytes], bytes] = chained.users_renderer(call)

        def remembering(manifest: bytes) -> bytes:
            self.text = self.finishes.text if self.finishes else feed(manifest)
            return self.text

        def render(stream: Stream) -> Rendering:
            rendering = self._render(stream)
            release = rendering.run.release
            if abandons_if_blocked and blocking.in_the_way(release, release.webhooks):
                raise Abandoned
            return rendering

        def prepare() -> None:
            if self.prepared and not call.dry_run:
                carrier = self.session.carrier
                carrier.before_helm(self.prepared.plan.before)
                stack.enter_context(carrier.during_helm(self.prepared.plan.during))

        with ExitStack() as stack:
            wiring = Wiring(settings, remembering, render, prepare)
            return MAJORS[call.helm.major](self._labelled(call), wiring)

    def _labelled(self, call: Invocation) -> Invocation:
        labels = {
            LABEL: self.history.revision + 1,
            NOTES_LABEL: int(live_release.RULE.id in self.session.settings.enabled),
            FINISHES_LABEL: self.finishes.history.revision + 1 if self.finishes else 0,
        }
        given = Argument("labels", ",".join(f"{key}={value}" for key, value in labels.items()))
        return call if call.command == "template" else call.with_flags(given)

    def _render(self, stream: Stream) -> Rendering:
        """The cluster is read once, since Helm 3 renders twice and both results have to agree."""
        settings = self.session.settings._replace(read_live=self._read)
        rendering = render_stream(stream, settings)
        if self.prepared or (live := self.live) is None:
            return rendering
        connection = self.session.connection
        if not self.finishes and (
            failing := proof.failing_today(connection, rendering.run.release, live)
        ):
            self.live = live = live._replace(failing=failing)
            rendering = render_stream(stream, settings)
            self.remarks += proof.left_open(rendering.run.release, live)
        release = rendering.run.release
        planned = plan.for_deploy(release, live)
        left = plan.forgotten(self.history.failed_since(), release, live.owner)
        self.prepared = Prepared(
            planned._replace(after=[*planned.after, *left]),
            summary.news_of(rendering.run, live),
            tuple((kind, name) for (kind, _), name in plan.lasting_names(release).items()),
            tuple(blocking.closed(release)),
        )
        call, writes = self.session.call, self.prepared.plan.before
        if call.dry_run and not call.for_diff and any(isinstance(w, TakeOver) for w in writes):
            self.live = live._replace(may_write=False)
            return render_stream(stream, settings)
        return rendering

    def _read(self, release: Release) -> Live:
        if self.live is None:
            self.live = live = self._known(release)
            if release.analysis(certificates.bundles) or release.operators:
                self.live, unread = reading.with_objects(self.session.connection, live, release)
                self.live = issuers.with_named_issuer(
                    self.session.connection, self.live, release, self.session.settings.options
                )
                self.remarks += [
                    f"could not read {', '.join(unread)} ({cause}), so live values there were "
                    "neither checked nor kept"
                    for cause in list(unread.values())[:1]
                ]
        return self.live

    def _known(self, release: Release) -> Live:
        """What the command and Helm's history tell."""
        call, history, settings = self.session.call, self.history, self.session.settings
        is_upgrade = bool(history) and (call.command != "install" or call.has("replace"))
        nothing = release_of([], settings)
        asked = call.value("server-side", "auto")
        is_server_side = history.applies_server_side if asked == "auto" else asked != "false"
        is_rehearsal = call.dry_run and not (call.for_diff or call.has("hide-secret"))
        is_printed = call.has("debug") or call.helm.variables.get("HELM_DEBUG") == "true"
        is_printed |= call.value("output", "table") != "table"
        return Live(
            (call.release, call.namespace),
            history.render if is_upgrade else nothing,
            nothing,
            rendered_open=policies.open_ones(release),
            made_by=_maker(history),
            pods_are_current=not history.was_upgraded_plainly,
            values=json.dumps(history.stored(history.deployed).get("config")),
            templates=_templates(call, release) if is_upgrade else (),
            started=self.started,
            server_side=is_upgrade and call.helm.major > 3 and is_server_side,
            replaces=call.has("force", "force-replace"),
            forces_conflicts=call.has("force-conflicts"),
            takes_ownership=call.has("take-ownership"),
            is_exposed=is_rehearsal or is_printed or stored.storage_kind() != "Secret",
            is_rehearsal=is_rehearsal,
            keeps_values=live_release.RULE.id in settings.enabled,
        )


def _maker(history: History) -> Literal["helm", "postrender", "noting"]:
    if history.own_label(history.deployed, NOTES_LABEL) == "1":
        return "noting"
    return "postrender" if history.is_rewritten(history.deployed) else "helm"


def _templates(call: Invocation, release: Release) -> list[str]:
    """Only a certificate in the render makes them worth reading."""
    if not release.analysis(certificates.rendered_with):
        return []
    with programs.scratch_folder() as folder:
        found = chart_files.templates(chart_files.read(call.helm.path, call.arguments, folder)[0])
        # Without a cluster `lookup` finds nothing, where the real upgrade would.
        is_blind = call.dry_run and call.value("dry-run") != "server"
        return [each.replace("lookup", "") if is_blind else each for each in found]
