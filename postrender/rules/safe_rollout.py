"""Keeps a rollout of a webhook's server from dropping calls.

Routing lags behind a pod: calls arrive before a new one listens, and after an old one has stopped.
The rule adds what is missing, and leaves what the chart has set:

- A readiness probe on the serving port. The server may log each one as a failed handshake.
- A `preStop` sleep that needs no shell, and a grace period that is longer by as much. Where the
  chart sets the grace period, the sleep takes at most half of it. This needs Kubernetes 1.30.
  `postrender helm` asks the cluster; on other hosts, give an older one as `kubeVersion`.
- `maxUnavailable: 0`, where the default would take pods away before new ones are ready. A pod that
  needs a node or a volume to itself keeps the default.

With `maxUnavailable: 0`, a new pod has to start before an old one stops. If a ResourceQuota leaves
no room for that extra pod, the rollout stalls with `exceeded quota` while the old pods go on
serving. Raise the quota by one pod, or set `maxUnavailable` in the chart.

It refuses where two pods must not overlap: with `Recreate`, a host port, or an operator whose pods
each make their own CA or remove its configuration as they stop.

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
    cause="Two pods must not overlap, or a part of the cure cannot be added. The finding says why.",
    repair="Remove the obstacle in the chart's values, or turn the rule off for this release.",
)
HAZARDS = (DROPS, REFUSED)

_SLEEPS_FROM = (1, 30)
_DEFAULT_GRACE = 30
_VERSION = r"v?(\d{1,3})\.(\d{1,3})(\D.*)?"


class Options(NamedTuple):
    delay: Annotated[
        int,
        "How many seconds a pod goes on serving once it is told to stop.",
        lambda seconds: "" if 1 <= seconds <= 300 else "must be from 1 to 300",
    ] = 5
    kube_version: Annotated[
        str,
        "The cluster's version, where the host cannot ask. Empty means 1.30 or later.",
        lambda text: "" if not text or re.fullmatch(_VERSION, text) else "must be like 1.29",
    ] = ""


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    version = release.live and release.live.cluster.version
    if not version and (given := re.fullmatch(_VERSION, options.kube_version)):
        version = int(given[1]), int(given[2])
    for server, port in release.analysis(rollouts.serving_ports).items():
        if obstacle := rollouts.against_overlap(release, server):
            yield _refused(server.resource.root, obstacle)
        elif (container := rollouts.serving_container(server, port)) is None:
            yield _refused(server.pod / "containers", f"no one container declares the port {port}")
        else:
            yield from _readiness(container, port)
            yield from _delay(container, options.delay, version or _SLEEPS_FROM)
            reason = "pods would be taken away before new ones are ready"
            yield Fix(DROPS, server.resource / "spec" / "strategy", reason, _surge(server))


def _refused(place: Field, reason: str) -> Problem:
    return REFUSED.at(place, f"A rollout can still drop calls: {reason}.")


def _readiness(container: Container, port: int) -> Iterator[Outcome]:
    if (probe := container.field / "readinessProbe").value:
        return
    if rollouts.elects_leader(container):
        # The rollout would then wait for the new pod, and that for the old one's lease.
        yield _refused(probe, "it elects a leader and may listen only then, so it gets no probe")
    else:
        edits = probe.set({"tcpSocket": {"port": port}, "periodSeconds": 5})
        yield Fix(DROPS, probe, "a new pod would get calls before it listens", edits)


def _delay(container: Container, seconds: int, version: tuple[int, int]) -> Iterator[Outcome]:
    stop = container.field / "lifecycle" / "preStop"
    grace = container.workload.pod / "terminationGracePeriodSeconds"
    if stop.value:
        return
    if version < _SLEEPS_FROM:
        yield _refused(stop, "a sleep that needs no shell takes Kubernetes 1.30")
    elif not (seconds := min(seconds, grace.integer(2 * seconds) // 2)) > 0:
        yield _refused(grace, "its grace period leaves no time for a delay")
    else:
        edits = stop.set({"sleep": {"seconds": seconds}})
        edits += [] if grace else grace.set(_DEFAULT_GRACE + seconds)
        yield Fix(DROPS, stop, "an old pod would stop while calls are still routed to it", edits)


def _surge(server: Workload) -> list[Edit]:
    """The default of a quarter is rounded down, so it already is none below four replicas."""
    spec = server.resource / "spec"
    rolling = spec / "strategy" / "rollingUpdate"
    apart = server.pod / "affinity" / "podAntiAffinity"
    needs_room = (apart / "requiredDuringSchedulingIgnoredDuringExecution").value or any(
        volume / "persistentVolumeClaim" for volume in (server.pod / "volumes").items()
    )
    is_chosen = rolling / "maxUnavailable" or rolling.as_str("maxSurge") in ("0", "0%")
    is_few = (spec / "replicas").integer(4) < 4
    if server.resource.kind != "Deployment" or needs_room or is_chosen or is_few:
        return []
    return (rolling / "maxUnavailable").set(0)


RULE = rule("safe-rollout", __doc__, plan, HAZARDS, Options, on_by_default=False)
