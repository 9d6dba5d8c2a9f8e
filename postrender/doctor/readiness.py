"""Finds out why a pod is not ready, and what would let it start.

A restart makes another pod from the same template, so it cures none of these causes.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload

# The kubelet waits at most five minutes before it starts a container again.
_RECENT = timedelta(minutes=10)
_IMAGE_ERRORS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_ERRORS = ("CreateContainerConfigError", "CreateContainerError")
_START_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


class Blocker(NamedTuple):
    """What keeps a pod from being ready. `reason` is a sentence, and `steps` are for `in_order`.

    One that `may_pass` is normal for a while after each start.
    """

    resource: Resource
    reason: str
    steps: list[str]
    missing_secret: str = ""
    may_pass: bool = False

    @property
    def remedy(self) -> str:
        return commands.in_order(*self.steps)


def blocker(snapshot: Snapshot, workloads: list[Workload]) -> Blocker | None:
    """Why one of these pods is not ready, or a workload cannot create its pods, or None.

    A cause that lasts is preferred to one that `may_pass`.
    """
    found = [each for workload in workloads for each in _blockers(snapshot, workload)]
    return min(found, key=lambda each: each.may_pass, default=None)


def lasting_blocker(snapshot: Snapshot, workloads: list[Workload]) -> Blocker | None:
    """Like `blocker`, but only a cause that waiting does not remove."""
    found = blocker(snapshot, workloads)
    return found if found and not found.may_pass else None


def keeps_restarting(snapshot: Snapshot, workloads: list[Workload]) -> Blocker | None:
    """The first container that keeps crashing, even if its pod is ready at the moment."""
    found = (
        _crash(snapshot, workload.resource, status)
        for workload in workloads
        for status in _container_statuses(workload.resource)
    )
    return next(filter(None, found), None)


def condition(resource: Resource, kind: str, status: str) -> Field | None:
    """The entry of `status.conditions` with that type and status."""
    for each in (resource / "status" / "conditions").items():
        if each.as_str("type") == kind and each.as_str("status") == status:
            return each
    return None


def _blockers(snapshot: Snapshot, workload: Workload) -> Iterator[Blocker]:
    """Each reason why a pod is not ready, or why a controller cannot create its pods."""
    resource = workload.resource
    if resource.kind != "Pod":
        if refused := condition(resource, "ReplicaFailure", "True"):
            reason = f"{resource.title} cannot create a pod: {_message(refused)}."
            is_quota = "exceeded quota" in reason
            step = "raise that ResourceQuota" if is_quota else "repair what rejects the pod"
            yield Blocker(resource, reason, [step])
        return
    if condition(resource, "Ready", "True"):
        return
    if unscheduled := condition(resource, "PodScheduled", "False"):
        reason = f"The pod {resource.name} cannot be scheduled: {_message(unscheduled)}."
        step = "add a node that fits, or correct the pod's requests, selectors and tolerations"
        yield Blocker(resource, reason, [step])
    for status in _container_statuses(resource):
        if found := _container_blocker(snapshot, workload, status):
            yield found


def _container_blocker(snapshot: Snapshot, workload: Workload, status: Field) -> Blocker | None:
    """Why one container is not ready, from its entry in the pod's status."""
    pod, waiting = workload.resource, status / "state" / "waiting"
    state, title = waiting.as_str("reason"), f"The pod {pod.name}"
    describe = commands.run(snapshot, "describe", target_of(pod), namespace=pod.namespace)
    if state in _IMAGE_ERRORS:
        reason = f"{title} cannot pull the image {status.as_str('image')} ({state})."
        step = "correct the image or its pull secret in the chart's values"
        return Blocker(pod, reason, [describe, step, commands.DEPLOY])
    if state in _START_ERRORS:
        return _cannot_start(pod, f"{_message(waiting)} ({state})", describe)
    if crash := _crash(snapshot, pod, status):
        return crash
    if state in ("ContainerCreating", "PodInitializing"):
        events = [
            event for event in snapshot.warnings_about(pod) if event.get("reason") in _START_EVENTS
        ]
        if events:
            last = max(events, key=lambda event: event.get("lastTimestamp") or "")
            return _cannot_start(pod, f"{last.get('message')} ({last['reason']})", describe)
        reason = f"{title} has not started yet ({state})."
        return Blocker(pod, reason, [describe, "repair what its events show"], may_pass=True)
    if status / "state" / "running" and not (status / "ready").value:
        reason = f"{title} runs, but its container {status.as_str('name')} is not ready."
        step = "repair what its readiness probe reports"
        return Blocker(pod, reason, [describe, step], may_pass=True)
    return None


def _cannot_start(pod: Resource, cause: str, describe: str) -> Blocker:
    """The blocker for a pod that cannot be set up, such as for want of a Secret."""
    reason = f"The pod {pod.name} cannot start: {cause}."
    missing = re.search(r'\b(secret|configmap) "([^"]+)" not found', cause)
    if missing is None:
        return Blocker(pod, reason, [describe, "repair what its events show"])
    kind, name = missing.groups()
    step = f"{commands.DEPLOY} if its chart holds the {kind} {name}, and otherwise create that"
    return Blocker(pod, reason, [step], missing_secret=name if kind == "secret" else "")


def _crash(snapshot: Snapshot, pod: Resource, status: Field) -> Blocker | None:
    """The blocker for a container that is in a crash loop or has lately restarted again."""
    count, last = (status / "restartCount").integer(0), status / "lastState" / "terminated"
    ended = last.as_str("finishedAt")
    is_recent = bool(ended) and datetime.now(UTC) - datetime.fromisoformat(ended) < _RECENT
    is_backing_off = status.as_str("state", "waiting", "reason") == "CrashLoopBackOff"
    has_exited_again = count > 0 and (status / "state" / "terminated" / "exitCode").integer(0) != 0
    if not (is_backing_off or has_exited_again or (count > 1 and is_recent)):
        return None
    # While the container is not running, its current log is that of the run which failed.
    previous = ["--previous"] if status / "state" / "running" else []
    arguments = "logs", *previous, pod.name, "-c", status.as_str("name")
    return Blocker(
        pod,
        f"The pod {pod.name} keeps restarting ({count} times, last: {last.as_str('reason')}).",
        [commands.run(snapshot, *arguments, namespace=pod.namespace), "repair what ends it"],
    )


def _container_statuses(pod: Resource) -> list[Field]:
    """The statuses of a pod's init containers and containers."""
    keys = "initContainerStatuses", "containerStatuses"
    return [status for key in keys for status in (pod / "status" / key).items()]


def _message(status: Field) -> str:
    return (status.as_str("message") or status.as_str("reason")).rstrip(".")
