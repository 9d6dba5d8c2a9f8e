"""Runs one replica of an operator whose replicas each make their own CA.

The API server trusts only the CA that was registered last, so calls to every other replica fail.
A profile's `singleReplica` marks such an operator. Spark's chart 1.4 is one.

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
    "Each replica makes its own CA, and only one is trusted.",
    cause="Each process makes a CA in memory, and registers it over the last one.",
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
    for server in release.servers:
        advice = next(filter(None, (c.profile.single_replica for c in server.containers)), "")
        replicas = server.resource / "spec" / "replicas"
        if advice and replicas.integer(1) > 1:
            note = NO_HA.at(
                replicas, "The operator now runs one replica, since more cannot share a CA.", advice
            )
            reason = "each replica makes its own CA, so calls to all but one would fail"
            yield Fix(SPLIT, replicas, reason, replicas.set(1), [note])


RULE = rule("single-replica", __doc__, plan, HAZARDS, NoOptions)
