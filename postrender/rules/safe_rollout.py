"""Keeps a rollout of a webhook's server from dropping calls.

A Service's routing lags behind its pods: calls reach a new pod before it listens, and an old pod
after it has stopped. The rule adds the following where they are missing, and never changes what the
chart has set:

- A TCP readiness probe on the serving port. The server may log each probe as a failed TLS
  handshake.
- A `preStop` sleep that needs no shell, and a termination grace period that is longer by the same
  time. Where the chart sets the grace period, the sleep takes at most half of it. The sleep needs
  Kubernetes 1.30. `postrender helm` asks the cluster for its version. Anywhere else, set the option
  `kubeVersion` if the cluster is older.
- `maxUnavailable: 0`, where the default would take pods away before new ones are ready. A
  Deployment with required pod anti-affinity or a PersistentVolumeClaim keeps the default.

With `maxUnavailable: 0`, a new pod has to start before an old one stops. If a ResourceQuota leaves
no room for that extra pod, the rollout stalls with `exceeded quota` while the old pods go on
serving. Raise the quota by one pod, or set `maxUnavailable` in the chart.

Under `postrender helm`, a workload that gets the sleep also gets the annotation
`postrender/added-sleep`. By that, a later upgrade notices that you have left out the option.

The rule refuses where an old and a new pod must not run at the same time: with the strategy
`Recreate`, with a host port, or for an operator whose pods each generate a CA or delete the webhook
configuration as they stop.

```diff
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: heron}
 spec:
   replicas: 2
   template:
     metadata: {labels: {app: heron}}
     spec:
       containers:
         - name: server
+          readinessProbe:
+            tcpSocket:
+              port: 9443
+            periodSeconds: 5
+          lifecycle:
+            preStop:
+              sleep:
+                seconds: 5
+      terminationGracePeriodSeconds: 35
 ---
 apiVersion: v1
 kind: Service
 metadata: {name: heron}
 spec: {selector: {app: heron}, ports: [{port: 443, targetPort: 9443}]}
 ---
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata: {name: heron}
 webhooks:
   - name: nests.birds.example
     clientConfig: {service: {name: heron, namespace: marsh}}
```
"""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from postrender.analysis import rollouts
from postrender.analysis.outcomes import Fix, Hazard, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit, Field
from postrender.kube.workloads import Container, Workload
from postrender.rules.base import rule

DROPS = Hazard(
    "rollout-drops-calls",
    "warning",
    "A rollout of the webhook's server drops calls.",
    cause="Calls are routed to a pod that does not listen yet, or no longer does.",
    repair="Render through postrender with safe-rollout.enabled=true.",
)
REFUSED = Hazard(
    "safe-rollout-refused",
    "warning",
    "A rollout can still drop calls.",
    cause="An old and a new pod must not run together, or the probe or the delay cannot be added. "
    "The finding says why.",
    repair="Change that setting in the chart's values, or turn the rule off for this release.",
)
HAZARDS = (DROPS, REFUSED)

_ADDED_SLEEP = "postrender/added-sleep"
_PROBE_PERIOD_SECONDS = 5
_SLEEP_ACTION_SINCE = (1, 30)
_DEFAULT_GRACE_SECONDS = 30
_VERSION = r"v?(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(\D.*)?"


class Options(NamedTuple):
    delay: Annotated[
        int,
        "How many seconds a pod goes on serving once it is told to stop.",
        lambda seconds: "" if 1 <= seconds <= 300 else "must be from 1 to 300",
    ] = 5
    kube_version: Annotated[
        str,
        "The cluster's version, where postrender cannot ask the cluster. Empty means 1.30 or "
        "later.",
        lambda text: "" if not text or re.fullmatch(_VERSION, text) else "must be like 1.29",
    ] = ""


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    """Adds the probe, the delay and `maxUnavailable: 0` to each webhook server that lacks them."""
    version = release.live and release.live.cluster.version
    if not version and (match := re.fullmatch(_VERSION, options.kube_version)):
        version = int(match["major"]), int(match["minor"])
    for server, port in release.analysis(rollouts.serving_ports).items():
        if reason := rollouts.why_pods_cannot_overlap(release, server):
            yield _refused(server.resource.root, reason)
        elif (container := rollouts.serving_container(server, port)) is None:
            yield _refused(server.pod / "containers", f"no one container declares the port {port}")
        else:
            yield from _add_readiness_probe(container, port)
            yield from _add_pre_stop_sleep(
                release, container, options.delay, version or _SLEEP_ACTION_SINCE
            )
            reason = "pods would be taken away before new ones are ready"
            yield Fix(
                DROPS, server.resource / "spec" / "strategy", reason, _set_max_unavailable(server)
            )


def has_edited(container: Container) -> bool:
    """Whether the container shows a readiness probe or a `preStop` sleep from this rule.

    Many charts have a sleep of their own. So a sleep counts only with the rule's annotation, or
    with the grace period that the rule sets.
    """
    probe, workload = container.field / "readinessProbe", container.workload
    has_probe = probe.mapping().keys() == {"tcpSocket", "periodSeconds"}
    has_period = probe.as_str("periodSeconds") == str(_PROBE_PERIOD_SECONDS)
    sleep = (container.field / "lifecycle" / "preStop" / "sleep" / "seconds").integer(0)
    grace = (workload.pod / "terminationGracePeriodSeconds").integer(0)
    has_sleep = sleep > 0 and (
        _ADDED_SLEEP in workload.resource.annotations or grace == _DEFAULT_GRACE_SECONDS + sleep
    )
    return (has_probe and has_period) or has_sleep


def _refused(place: Field, reason: str) -> Problem:
    return REFUSED.at(place, f"A rollout can still drop calls: {reason}.")


def _add_readiness_probe(container: Container, port: int) -> Iterator[Outcome]:
    """Adds a TCP readiness probe on the serving port, unless the container has one of any kind.

    A container that elects a leader gets a warning instead.
    """
    if (probe := container.field / "readinessProbe").value:
        return
    if rollouts.elects_leader(container):
        # The rollout would then wait for the new pod, and that for the old one's lease.
        yield _refused(probe, "it elects a leader and may listen only then, so it gets no probe")
    else:
        edits = probe.set({"tcpSocket": {"port": port}, "periodSeconds": _PROBE_PERIOD_SECONDS})
        yield Fix(DROPS, probe, "a new pod would get calls before it listens", edits)


def _add_pre_stop_sleep(
    release: Release, container: Container, seconds: int, version: tuple[int, int]
) -> Iterator[Outcome]:
    """Adds a `preStop` sleep and the grace period for it, unless the container has a `preStop`.

    A grace period that the chart sets stays, and the sleep takes at most half of it. Before
    Kubernetes 1.30, or if that leaves no time, there is a warning instead.
    """
    pre_stop = container.field / "lifecycle" / "preStop"
    grace = container.workload.pod / "terminationGracePeriodSeconds"
    if pre_stop.value:
        return
    if grace:
        seconds = min(seconds, grace.integer(2 * seconds) // 2)
    if version < _SLEEP_ACTION_SINCE:
        yield _refused(pre_stop, "a sleep that needs no shell takes Kubernetes 1.30")
    elif seconds <= 0:
        yield _refused(grace, "its grace period leaves no time for a delay")
    else:
        edits = pre_stop.set({"sleep": {"seconds": seconds}})
        if not grace:
            edits += grace.set(_DEFAULT_GRACE_SECONDS + seconds)
        if release.live:
            edits += container.workload.resource.annotation(_ADDED_SLEEP).set("true")
        yield Fix(
            DROPS, pre_stop, "an old pod would stop while calls are still routed to it", edits
        )


def _set_max_unavailable(server: Workload) -> list[Edit]:
    """Sets `maxUnavailable: 0` on a Deployment that needs it and has room for an extra pod.

    The default of 25% is rounded down, so it is already 0 below four replicas. A Deployment without
    `replicas` gets the edit, since an autoscaler may run more. Required anti-affinity or a
    PersistentVolumeClaim counts as no room. The chart's `maxUnavailable` or `maxSurge: 0` wins.
    """
    spec = server.resource / "spec"
    rolling = spec / "strategy" / "rollingUpdate"
    anti_affinity = server.pod / "affinity" / "podAntiAffinity"
    needs_room = (anti_affinity / "requiredDuringSchedulingIgnoredDuringExecution").value or any(
        volume / "persistentVolumeClaim" for volume in (server.pod / "volumes").items()
    )
    is_set_by_chart = rolling / "maxUnavailable" or rolling.as_str("maxSurge") in ("0", "0%")
    has_few_replicas = (spec / "replicas").integer(4) < 4
    if server.resource.kind != "Deployment" or needs_room or is_set_by_chart or has_few_replicas:
        return []
    return (rolling / "maxUnavailable").set(0)


RULE = rule("safe-rollout", __doc__, plan, HAZARDS, Options, on_by_default=False)
