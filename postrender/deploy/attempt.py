"""One run of `helm install` or `helm upgrade`: read, render, plan, and write around Helm."""

import json
import time
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import NamedTuple

from postrender.analysis import endpoints, failure_policies, serving_installs
from postrender.analysis.certificates import cert_sets
from postrender.analysis.live import ApplyMode, ChartFacts, ClusterState, Deployed, Live, Maker
from postrender.analysis.release import Release
from postrender.cluster.helm_history import FINISHES_LABEL, LABEL, NOTES_LABEL, History
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import ObjectRef
from postrender.deploy import crds_folder, evidence, issuers, plan, reading, summary, webhook_off
from postrender.deploy.plan import Plan
from postrender.deploy.session import Session
from postrender.deploy.writes import Adopt
from postrender.engine.rendering import Rendering, render_stream
from postrender.hosts.helm import chained, chart_files, majors, stored
from postrender.hosts.helm.arguments import Argument
from postrender.hosts.helm.chart_files import Files
from postrender.hosts.helm.invocation import HelmResult, Invocation
from postrender.hosts.helm.relay import Wiring
from postrender.kube.managers import ReleaseRef
from postrender.kube.resource import Resource
from postrender.manifests.stream import Stream
from postrender.rules.live_release.hazards import CERTIFICATE_REPLACED
from postrender.rules.live_release.hazards import ID as LIVE_RELEASE


class Prepared(NamedTuple):
    """What a render has shown: the release after the rules, its writes, and their summary."""

    release: Release
    plan: Plan
    changes: summary.Summary


class Attempt:
    """One run of Helm. `prepared` stays None if Helm fails before it has rendered."""

    def __init__(self, session: Session, history: History) -> None:
        self.session, self.history = session, history
        self.remarks: list[str] = []
        self.prepared: Prepared | None = None
        self._started = int(time.time())
        self._live: Live | None = None

    def run(self) -> HelmResult:
        """Runs Helm with the rules as its post-renderer, and the planned writes around it."""
        call, outcome = self.session.call, None

        def has_succeeded() -> bool:
            return outcome is not None and not outcome.status

        def start_writing() -> None:
            if self.prepared and not call.dry_run:
                applier = self.session.applier
                writing.enter_context(applier.around_helm(self.prepared.plan, has_succeeded))

        with ExitStack() as writing:
            users_renderer = chained.users_renderer(call)
            wiring = Wiring(self.session.settings, users_renderer, self._render, start_writing)
            outcome = majors.run(self._with_labels(call), wiring)
        return outcome

    def _with_labels(self, call: Invocation) -> Invocation:
        """The command, with the Helm labels that mark the new revision as postrender's."""
        if call.command == "template":
            return call
        labels = {
            LABEL: self.history.revision + 1,
            NOTES_LABEL: int(LIVE_RELEASE in self.session.settings.enabled),
            # Helm carries labels on, and version 0.2.0 may have set this one.
            FINISHES_LABEL: 0,
        }
        return call.with_flags(Argument("labels", ",".join(f"{k}={v}" for k, v in labels.items())))

    def _render(self, stream: Stream) -> Rendering:
        """Runs the rules, and on the first call also plans the writes and sets `prepared`.

        Helm 3 may call it twice. The first call runs the rules again if a probe casts doubt on a
        webhook that they set to Fail, and in a dry run that would have to adopt an object.
        """
        settings = self.session.settings._replace(read_live=self._read_live)
        rendering = render_stream(stream, settings)
        if self.prepared or (live := self._live) is None:
            return rendering
        if unproven := evidence.unproven(self.session.connection, rendering.run.release, live):
            live = self._live = live._replace(cluster=live.cluster._replace(unproven=unproven))
            rendering = render_stream(stream, settings)
            self.remarks += evidence.warnings(rendering.run.release, live)
        release, call = rendering.run.release, self.session.call
        writes = plan.for_deploy(release, live, self.history.failed_since())
        self.prepared = Prepared(release, writes, summary.of_run(rendering.run, live))
        # Helm 3's second render lacks what the first one's hooks showed.
        replaced = (
            p.field.resource.name
            for p in rendering.run.reported
            if p.hazard is CERTIFICATE_REPLACED
        )
        self._live = live._replace(chart=live.chart._replace(replaced_secrets=frozenset(replaced)))
        adopts = any(isinstance(write, Adopt) for write in writes.before)
        if adopts and call.dry_run and not call.for_diff:
            self._live = live._replace(apply=live.apply._replace(may_write=False))
            rendering = render_stream(stream, settings)
        return crds_folder.with_findings(
            rendering, call, lambda: self._chart, settings, self._is_crd_file_in_effect
        )

    @cached_property
    def _chart(self) -> Files:
        return chart_files.of_command(self.session.call)

    def _is_crd_file_in_effect(self, definition: Resource) -> bool:
        """Whether the cluster lacks a CRD, or sends its conversions where the chart's file does.

        A CRD that cannot be read counts as unchanged.
        """
        path = "spec", "conversion", "webhook", "clientConfig", "service"
        with suppress(ApiError):
            return all(
                found.as_str(*path, key) == definition.as_str(*path, key)
                for found in ObjectRef.of(definition).fetch(self.session.connection)
                for key in ("namespace", "name")
            )
        return True

    def _read_live(self, release: Release) -> Live:
        """What the rules need to know of the live release. It is read only once."""
        if self._live is not None:
            return self._live
        connection, live = self.session.connection, self._from_command_and_history(release)
        has_webhooks = bool(release.analysis(endpoints.ca_bundles) or release.operators)
        # An earlier deploy may have left a keep policy, though the render has no webhook now.
        has_history = live.deployed.made_by != "helm" or bool(live.deployed.release.operators)
        if has_webhooks or has_history or serving_installs.operators_with_webhook_off(release):
            live, unread = reading.with_objects(connection, live, release)
            options = self.session.settings.options
            live = issuers.with_named_issuer(connection, live, release, options)
            if unread and (has_webhooks or live.deployed.release.operators):
                self.remarks.append(
                    f"could not read {', '.join(unread)} ({next(iter(unread.values()))}), so live "
                    "values there were neither checked nor kept"
                )
        self.remarks += webhook_off.remarks(connection, release, live)
        self._live = live
        return live

    def _from_command_and_history(self, release: Release) -> Live:
        """What is known of the live release without reading its objects."""
        call, history, empty = self.session.call, self.history, self.session.empty
        is_upgrade = bool(history) and (call.command != "install" or call.has("replace"))
        asked = call.value("server-side", "auto")
        is_server_side = history.applies_server_side if asked == "auto" else asked != "false"
        # --hide-secret does not hide hooks, so it makes no difference.
        is_dry_run = call.dry_run and not call.for_diff
        is_printed = (
            call.has("debug")
            or call.helm.env.get("HELM_DEBUG") == "true"
            or call.value("output", "table") != "table"
            or call.for_diff == "shows-secrets"
        )
        has_certificate = is_upgrade and bool(release.analysis(cert_sets.sets_by_member))
        deployed = Deployed(
            history.render if is_upgrade else empty,
            made_by=_maker(history),
            values=json.dumps(history.stored(history.deployed).get("config")),
            pods_have_its_certificate=not history.was_upgraded_plainly,
        )
        mode = ApplyMode(
            started=self._started,
            server_side=is_upgrade and call.helm.major > 3 and is_server_side,
            replaces=call.has("force", "force-replace"),
            forces_conflicts=call.has("force-conflicts"),
            takes_ownership=call.has("take-ownership"),
            is_atomic=call.is_atomic,
            is_dry_run=is_dry_run,
            is_exposed=is_dry_run or is_printed or stored.storage_kind() != "Secret",
            keeps_values=LIVE_RELEASE in self.session.settings.enabled,
        )
        templates = self._templates() if has_certificate else ()
        chart = ChartFacts(failure_policies.failing_open(release), templates)
        return Live(
            ReleaseRef(call.release, call.namespace), deployed, ClusterState(empty), mode, chart
        )

    def _templates(self) -> list[str]:
        """The text of the chart's templates, which shows whether it uses `lookup`.

        In a dry run that is not `--dry-run=server`, the word `lookup` is removed from it.
        """
        call = self.session.call
        found = chart_files.in_folder(self._chart, "templates")
        texts = [content.decode(errors="replace") for _, content in found]
        if call.dry_run and call.value("dry-run") != "server":
            # Without a cluster `lookup` finds nothing, where the real upgrade would.
            return [each.replace("lookup", "") for each in texts]
        return texts


def _maker(history: History) -> Maker:
    """Who made the deployed revision. Helm 3 shows no labels when it stores releases in SQL."""
    has_notes = failure_policies.NOTES in history.stored(history.deployed).get("manifest", "")
    if has_notes or history.own_label(history.deployed, NOTES_LABEL) == "1":
        return "postrender-with-notes"
    return "postrender" if history.is_rewritten(history.deployed) else "helm"
