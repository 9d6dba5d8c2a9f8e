"""Keeps what an upgrade would otherwise replace or clear in the running release.

It acts under `postrender helm`, which reads the release from the cluster.

- A key pair that the chart makes at render time stays the live one, with its CA. No other value of
  a Secret is kept. A checksum of it keeps its deployed value if nothing else in the render changes.
- The chart's new pair goes through, and the pods are replaced, when a third of the live one's
  lifetime is left, when you supply another or set `rotate`, and when the chart asks for other
  names, another lifetime or another key type. It also goes through when the chart uses `lookup` for
  its certificate, and when the new CA or key stands somewhere else too, such as in a kubeconfig.
- A caBundle or a Secret's key that is filled at run time keeps its value, where the upgrade would
  clear it or conflict with it.
- A `failurePolicy` that another writer has set stays, until the render asks for another. Terms that
  a controller has added to a selector stay beside the chart's. `--force` and `--force-conflicts`
  give the chart's values.
- An upgrade stops if it would open a webhook that postrender has closed, unless you asked for that.
- An upgrade stops if the deployed revision uses an opt-in rule, and the command neither turns that
  rule on nor off.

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
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube.resource import Edit
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.cert_hooks import account_hooks
from postrender.rules.live_release import (
    checksums,
    dropped_webhooks,
    filled_values,
    inherited_secrets,
    kept_certificates,
    opt_in_rules,
    other_writers,
    owners,
    reopening,
)
from postrender.rules.live_release.hazards import HAZARDS, ID, REPLACED
from postrender.rules.unique_names import overlap
from postrender.schemas.declared import build


class Options(NamedTuple):
    rotate: Annotated[
        bool, "Let the certificate that the chart makes replace the live one. Give it once."
    ] = False
    reopen: Annotated[
        bool, "Let this upgrade open a webhook that postrender has closed. Give it once."
    ] = False


def plan(release: Release, chosen: RuleSettings) -> Iterator[Outcome]:
    if (live := release.live) is None:
        yield from filled_values.replaced_registrations(release)
        return
    options = build(Options, chosen.options.get(ID, {}))
    outcomes: list[Outcome] = [
        *overlap.plan(release, live),
        *owners.plan(release, live),
        *opt_in_rules.plan(release, live, chosen),
        *reopening.plan(release, live, chosen, is_allowed=options.reopen),
    ]
    if not live.is_upgrade:
        yield from outcomes
        return
    rotations = kept_certificates.find(release, live)
    outcomes += inherited_secrets.plan(release, live)
    outcomes += kept_certificates.plan(release, rotations, rotate=options.rotate)
    outcomes += filled_values.plan(release, live)
    outcomes += other_writers.plan(release, live)
    outcomes += dropped_webhooks.plan(release, live)
    if "cert-hooks" in chosen.enabled:
        outcomes += account_hooks.keep_permissions(release, live)
    outcomes += _same_pods(release, live, _edits(outcomes))
    yield from outcomes
    # Last, since it has to see everything else that changes.
    of_certificates = [field for each in rotations for field in each.checksums]
    if edits := checksums.as_deployed(release, live, of_certificates, _edits(outcomes)):
        reason = "the checksum of a certificate that is kept would replace the pods"
        yield Fix(REPLACED, edits[0].resource.root, reason, edits)


def _edits(outcomes: list[Outcome]) -> list[Edit]:
    return [edit for each in outcomes if isinstance(each, Fix) for edit in each.edits]


def _same_pods(release: Release, live: Live, planned: list[Edit]) -> Iterator[Outcome]:
    """An annotation that once replaced the pods would do so again if it were dropped."""
    taken = {(edit.resource, edit.path) for edit in planned}
    for resource, workload in release.workloads.items():
        if workload.is_job or (before := live.in_deployed(resource)) is None:
            continue
        earlier = restarts.annotations(live.deployed.release.workloads[before]).as_str_map()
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


RULE = Rule(ID, __doc__, plan, HAZARDS, Options)
