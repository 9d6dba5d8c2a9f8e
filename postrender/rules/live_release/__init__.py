"""Keeps what an upgrade would otherwise replace or clear in the running release.

It acts only under `postrender helm`, which reads the release from the cluster.

- A certificate that the chart makes at render time stays the live one, in every Secret and
  caBundle that belongs to it. The new one goes through, and the pods are replaced, when a third
  of the live one's lifetime is left, when it lacks a name, or when you supply another.
- A caBundle or a Secret's key that is filled at run time keeps its value, where the upgrade would
  clear it or conflict with it.
- A `failurePolicy` that a controller has set stays, until the render asks for another. Terms that
  another writer has added to a selector stay beside the chart's.

With `failurePolicy: Fail` written by a controller in the live object:

```diff
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
   name: heron
+  annotations:
+    postrender/as-rendered: "{\\"nests.birds.example\\":{\\"failurePolicy\\":\\"Ignore\\"}}"
 webhooks:
   - name: nests.birds.example
-    failurePolicy: Ignore
+    failurePolicy: Fail
```
"""

from collections.abc import Iterator

from postrender.analysis import restarts
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Live, Release
from postrender.kube.resource import Edit
from postrender.rules.base import NoOptions, rule
from postrender.rules.live_release import filled_values, kept_certificates, other_writers, owners
from postrender.rules.live_release.hazards import REPLACED


def plan(release: Release, options: NoOptions) -> Iterator[Outcome]:
    if (live := release.live) is None:
        return
    yield from owners.plan(release, live)
    if not live.is_upgrade:
        return
    outcomes = [
        *kept_certificates.plan(release, live),
        *filled_values.plan(release, live),
        *other_writers.plan(release, live),
    ]
    yield from outcomes
    yield from _same_pods(
        release, live, [e for o in outcomes if isinstance(o, Fix) for e in o.edits]
    )


def _same_pods(release: Release, live: Live, planned: list[Edit]) -> Iterator[Outcome]:
    """An annotation that once replaced the pods would do so again if it were dropped."""
    taken = {(edit.resource, edit.path) for edit in planned}
    for resource, workload in release.workloads.items():
        if workload.is_job or (before := live.before(resource)) is None:
            continue
        earlier = restarts.annotations(live.stored.workloads[before]).words_by_key()
        for key, value in earlier.items():
            field = restarts.annotations(workload) / key
            if (
                key.startswith(restarts.PREFIX)
                and not field
                and (resource, field.path) not in taken
            ):
                yield Fix(
                    REPLACED, field, "the pods would be replaced for nothing", field.set(value)
                )


RULE = rule("live-release", __doc__, plan, NoOptions)
