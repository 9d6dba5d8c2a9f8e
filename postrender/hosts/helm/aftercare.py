"""After Helm has succeeded: removes what a rename has left, and proves that the webhooks work."""

import re
import time
from collections.abc import Callable

from postrender.analysis import certificates, ownership
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Live, Release
from postrender.cluster.kubectl import Kubectl, Unreadable, target_of
from postrender.cluster.probe import ProbeResult, probe_configurations
from postrender.cluster.snapshot import LiveResource
from postrender.deploy.hazards import NOT_WORKING
from postrender.engine.run import finding_for, release_of
from postrender.engine.settings import Settings
from postrender.hosts.helm.arguments import is_on, last, values
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.kube import hooks, kinds
from postrender.kube.managers import owner_of
from postrender.kube.resource import Resource
from postrender.results import grouped
from postrender.rules.unique_names.transition import OLD_BLOCKS

_HELMS_TIMEOUT = "5m"
# For a user who did not ask to wait at all, while an old configuration can reject requests.
_UNASKED_TIMEOUT = "90s"
_PAUSE_SECONDS = 1
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3}


def _waits(call: Invocation) -> bool:
    wait = last(call.arguments, "wait")
    if wait and wait.value in ("watcher", "legacy"):
        return True
    return any(is_on(call.arguments, flag) for flag in ("wait", "atomic", "rollback-on-failure"))


def _seconds(duration: str) -> float:
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(h|ms|m|s)", duration))


def _until(deadline: float, is_done: Callable[[], bool]) -> bool:
    while not is_done():
        if time.monotonic() + _PAUSE_SECONDS > deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    return True


class Aftercare:
    def __init__(self, kubectl: Kubectl, release: Release, live: Live, settings: Settings) -> None:
        self._kubectl, self._settings, self._profiles = kubectl, settings, release.profiles
        self._owner = live.owner
        # By kind and the chart's name, the name that each configuration has from now on.
        self._names = {
            (each.kind, each.original_name): each.name
            for each in release.configurations
            if hooks.DELETE.isdisjoint(hooks.events(each))
        }
        self._names |= {
            (k, op.original_name): op.name for op in release.operators for k in op.kinds
        }
        called = [w.service for w in release.webhooks] + [op.service for op in release.operators]
        self._services = [s for s in called if s and release.find("Service", s.name, s.namespace)]
        self._registered = {op.name: op.original_name for op in live.stored.operators}
        self._stale = [
            found
            for found in live.objects.configurations
            if not release.find(found.kind, found.name) and self._is_stale(live.objects, found)
        ]

    def _successor(self, found: Resource) -> str:
        original = self._registered.get(found.name, found.original_name)
        return self._names.get((found.kind, original), found.name)

    def _is_stale(self, holder: Release, found: Resource) -> bool:
        return (
            self._successor(found) != found.name
            and (not any(owner_of(found)) or owner_of(found) == self._owner)
            and bool(holder.webhooks_of[found])
            and ownership.calls_only(holder, found, self._services)
        )

    def complete(
        self, outcome: Outcome, call: Invocation, began: float, announce: Callable[[str], None]
    ) -> Outcome:
        waits = _waits(call)
        given = values(call.arguments, "timeout") or [_HELMS_TIMEOUT if waits else _UNASKED_TIMEOUT]
        deadline = (began if waits else time.monotonic()) + _seconds(given[-1])
        problems: list[Problem] = []
        for found in self._stale:
            problems += self._retire(found, deadline, waits, announce)
        remarks = list(outcome.remarks)
        if waits and self._names:
            results: list[ProbeResult] = []
            wanted = [(kind, name) for (kind, _), name in self._names.items()]

            def passes() -> bool:
                results[:] = probe_configurations(self._kubectl, wanted, self._profiles)
                return all(result.state != "failed" for result in results)

            _until(deadline, passes)
            problems += [self._failure(each, wanted) for each in results if each.state == "failed"]
            remarks.append(_verdict(results))
        found_now = grouped([f for each in problems for f in finding_for(each, "", self._settings)])
        return outcome._replace(afterwards=found_now, remarks=remarks)

    def _current(self, kind: str, name: str) -> Release:
        listed = self._kubectl.get(kinds.plural(kind), name=name)
        return release_of([LiveResource(item) for item in listed], self._settings)

    def _retire(
        self, found: Resource, deadline: float, waits: bool, announce: Callable[[str], None]
    ) -> list[Problem]:
        """One that fails open is not waited for unasked: its operator removes it on exit."""
        blocks, cause = True, "the new one does not work yet"
        try:
            old = self._current(found.kind, found.name)
            if not old.configurations:
                return []
            blocks = any(webhook.fails_closed for webhook in old.webhooks)
            if blocks and not waits:
                announce(f"waiting for {self._successor(found)} to work, to remove {found.title}")
            if _until(deadline if blocks or waits else 0, lambda: self._is_replaced(found, blocks)):
                old = self._current(found.kind, found.name)
                if any(self._is_stale(old, each) for each in old.configurations):
                    self._kubectl.run(["delete", "--ignore-not-found", "--", target_of(found)])
                    announce(f"deleted {found.title}, which {self._successor(found)} replaces")
                return []
        except Unreadable as error:
            cause = str(error)
        if not blocks:
            return []
        problem = OLD_BLOCKS.at(
            found.root,
            f"The configuration under the old name was not removed ({cause}), and can block "
            "requests.",
            "Once the new pods run, upgrade again, or run: kubectl delete --ignore-not-found",
        )
        return [problem.step(target_of(found))]

    def _is_replaced(self, found: Resource, blocks: bool) -> bool:
        name = self._successor(found)
        webhooks = self._current(found.kind, name).webhooks
        if not webhooks or not all(certificates.is_real(w.client / "caBundle") for w in webhooks):
            return False
        # An old one that fails closed with a stale CA would make any probe fail.
        return blocks or all(
            result.state != "failed"
            for result in probe_configurations(self._kubectl, [(found.kind, name)], self._profiles)
        )

    def _failure(self, result: ProbeResult, wanted: list[tuple[str, str]]) -> Problem:
        kind = next(kind for kind, name in wanted if name == result.configuration)
        return NOT_WORKING.at(
            LiveResource({"kind": kind, "metadata": {"name": result.configuration}}).root,
            f"The webhook {result.webhook or result.configuration} does not work: {result.detail}.",
            f"Find the cause with: postrender doctor -n {self._owner[1]}",
        )


def _verdict(results: list[ProbeResult]) -> str:
    passed = sum(result.state == "passed" for result in results)
    line = f"probe: {passed} of {len(results)} webhooks passed a call from the API server"
    unchecked = [result for result in results if result.state == "unchecked"]
    return line + (
        f"; could not check {len(unchecked)}: {unchecked[0].detail}" if unchecked else ""
    )
