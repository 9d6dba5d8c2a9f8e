"""Keeps what an upgrade would otherwise replace or clear in the running release.

It acts under `postrender helm`, which reads the release from the cluster.

- A key pair that the chart makes at render time stays the live one, with its CA. No other value of
  a Secret is kept. The new pair goes through, and the pods are replaced, when a third of the live
  one's lifetime is left, when it lacks a name, when you supply another or set `rotate`, and when a
  chart that keeps its certificate itself has made a new one.
- A caBundle or a Secret's key that is filled at run time keeps its value, where the upgrade would
  clear it or conflict with it.
- A `failurePolicy` that another writer has set stays, until the render asks for another. Terms that
  a controller has added to a selector stay beside the chart's. `--force` and `--force-conflicts`
  give the chart's values.
- An upgrade stops if it would open a webhook that postrender has closed, unless you asked for that.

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
from typing import Annotated, NamedTuple

from postrender.analysis import restarts
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import hooks
from postrender.kube.resource import Edit
from postrender.rules.base import Chosen, Rule
from postrender.rules.cert_hooks import account_hooks
from postrender.rules.live_release import (
    filled_values,
    inherited_secrets,
    kept_certificates,
    other_writers,
    owners,
    reopening,
)
from postrender.rules.live_release.hazards import FINISHED, ID, REPLACED
from postrender.rules.unique_names import overlap
from postrender.schemas.declared import build


class Options(NamedTuple):
    rotate: Annotated[
        bool, "Let the certificate that the chart makes replace the live one. Give it once."
    ] = False
    reopen: Annotated[
        bool, "Let this upgrade open a webhook that postrender has closed. Give it once."
    ] = False


def plan(release: Release, chosen: Chosen) -> Iterator[Outcome]:
    if (live := release.live) is None:
        yield from filled_values.replaced_registrations(release)
        return
    options = build(Options, chosen.options.get(ID, {}))
    yield from overlap.plan(release, live)
    yield from owners.plan(release, live)
    yield from reopening.plan(release, live, chosen, is_allowed=options.reopen)
    outcomes: list[Outcome] = []
    if live.is_upgrade:
        outcomes += inherited_secrets.plan(release, live)
        outcomes += kept_certificates.plan(release, live, rotate=options.rotate)
        outcomes += filled_values.plan(release, live)
        outcomes += other_writers.plan(release, live)
        if "cert-hooks" in chosen.enabled and not live.hooks_done:
            outcomes += account_hooks.keep_permissions(release, live)
    yield from outcomes
    planned = [edit for each in outcomes if isinstance(each, Fix) for edit in each.edits]
    yield from _same_pods(release, live, planned)
    yield from _hooks_once(release, live.hooks_done)


def _hooks_once(release: Release, done: str) -> Iterator[Outcome]:
    for resource in filter(hooks.is_hook, release.resources) if done else ():
        if done in (events := hooks.events(resource)):
            left = [event for event in events if event != done]
            edits = hooks.set_events(resource, left) if left else [Edit("drop", resource)]
            yield Fix(FINISHED, resource.root, "the hook would run a second time", edits)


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


RULE = Rule(ID, __doc__, plan, __name__, Options)
