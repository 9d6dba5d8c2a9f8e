"""Runs one replica of an operator whose replicas each generate a separate CA.

The API server trusts only the CA that was registered last, so calls to every other replica fail.
The rule sets `replicas: 1` where a profile marks the operator with `singleReplica`. The built-in
profile for Spark's chart 1.4 does.

```diff
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: spark}
 spec:
-  replicas: 3
+  replicas: 1
   template:
     spec:
       containers:
         - args:
             - -enable-webhook=true
             - -webhook-config-name=spark
             - -webhook-svc-name=spark
             - -webhook-secret-name=spark
```
"""

from collections.abc import Iterator

from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.rules.base import NoOptions, rule

SPLIT = Hazard(
    "replicas-split-ca",
    "warning",
    "Each replica generates a separate CA, and the API server trusts only one.",
    cause="Each process generates a CA in memory, and registers it in place of the previous one.",
    repair="Render through postrender, or run one replica.",
)
NO_HA = Hazard(
    "no-high-availability",
    "info",
    "The operator was reduced to one replica.",
    cause="Replicas of this operator cannot share a CA.",
    repair="Move to a version of the operator whose replicas share one.",
)
HAZARDS = (SPLIT, NO_HA)


def plan(release: Release, options: NoOptions) -> Iterator[Outcome]:
    """Sets `replicas: 1` on each webhook server whose profile has `singleReplica`."""
    for server in release.servers:
        advice = next(
            filter(None, (container.profile.single_replica for container in server.containers)), ""
        )
        replicas = server.resource / "spec" / "replicas"
        if advice and replicas.integer(1) > 1:
            note = NO_HA.at(
                replicas, "The operator now runs one replica, since more cannot share a CA.", advice
            )
            reason = "each replica makes its own CA, so calls to all but one would fail"
            yield Fix(SPLIT, replicas, reason, replicas.set(1), [note])


RULE = rule("single-replica", __doc__, plan, HAZARDS, NoOptions)
