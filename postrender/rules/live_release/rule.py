"""Keeps what an upgrade would otherwise replace or clear in the running release.

The rule acts under `postrender helm`, which reads the release from the cluster.

- Some charts generate a new key pair on each render. The rule puts the live pair and its CA back in
  its place. No other value of a Secret is kept. A pod's checksum of the certificate keeps its
  deployed value if nothing else in the render changes.
- The chart's new pair goes through, and the pods are replaced, when less than a third of the live
  certificate's lifetime is left, when you supply another or set `rotate`, and when the chart asks
  for other DNS names, another lifetime or another key type. It also goes through when the chart
  uses `lookup` for its certificate, and when the render has a copy of the new CA or key that cannot
  be replaced, such as in a kubeconfig.
- A caBundle or a Secret's key that was filled at run time keeps its value, where the upgrade would
  clear it or conflict with it.
- A `failurePolicy` that another field manager has set stays, until the chart's value changes. Terms
  that a controller has added to a selector stay beside the chart's. With `--force` or
  `--force-conflicts`, the chart's values win.
- An upgrade stops if it would undo a `failurePolicy: Fail` that postrender has set, unless you
  asked for that.
- An upgrade stops if the deployed revision uses an opt-in rule, and the command turns that rule
  neither on nor off.

In this example, a controller has set `failurePolicy: Fail` on the live object:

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
    other_field_managers,
    other_installs,
    policy_guard,
)
from postrender.rules.live_release.hazards import HAZARDS, ID, LIVE_VALUE_AT_RISK
from postrender.rules.unique_names import overlap
from postrender.schemas.declared import build


class Options(NamedTuple):
    rotate: Annotated[
        bool, "Let the certificate that the chart makes replace the live one. Give it once."
    ] = False
    reopen: Annotated[
        bool, "Let this upgrade undo a `failurePolicy: Fail` that postrender has set. Give it once."
    ] = False


def plan(release: Release, settings: RuleSettings) -> Iterator[Outcome]:
    """Compares the render with the live release, and keeps or guards what is running.

    A first install gets only the guards. Without a live release, it only restarts the operators
    whose webhook configuration Helm's `--force` would empty.
    """
    if (live := release.live) is None:
        yield from filled_values.replaced_registrations(release)
        return
    options = build(Options, settings.options.get(ID, {}))
    outcomes: list[Outcome] = [
        *overlap.plan(release, live),
        *other_installs.plan(release, live),
        *opt_in_rules.plan(release, live, settings),
        *policy_guard.plan(release, live, settings, may_reopen=options.reopen),
    ]
    if not live.is_upgrade:
        yield from outcomes
        return
    rotations = kept_certificates.find(release, live)
    outcomes += inherited_secrets.plan(release, live)
    outcomes += kept_certificates.plan(release, rotations, rotate=options.rotate)
    outcomes += filled_values.plan(release, live)
    outcomes += other_field_managers.plan(release, live)
    outcomes += dropped_webhooks.plan(release, live)
    if "cert-hooks" in settings.enabled:
        outcomes += account_hooks.keep_permissions(release, live)
    outcomes += _keep_restart_annotations(release, live, _edits(outcomes))
    yield from outcomes
    # Last, since it has to see everything else that changes.
    of_certificates = [field for each in rotations for field in each.checksums]
    if edits := checksums.as_deployed(release, live, of_certificates, _edits(outcomes)):
        reason = "the checksum of a certificate that is kept would replace the pods"
        yield Fix(LIVE_VALUE_AT_RISK, edits[0].resource.root, reason, edits)


def _edits(outcomes: list[Outcome]) -> list[Edit]:
    return [edit for each in outcomes if isinstance(each, Fix) for edit in each.edits]


def _keep_restart_annotations(
    release: Release, live: Live, planned: list[Edit]
) -> Iterator[Outcome]:
    """Keeps the pod annotations with which an earlier deploy restarted a workload.

    Dropping one would change the pod template, and replace the pods again.
    """
    already_edited = {(edit.resource, edit.path) for edit in planned}
    for resource, workload in release.workloads.items():
        if workload.is_job or (deployed := live.in_deployed(resource)) is None:
            continue
        deployed_annotations = restarts.annotations(
            live.deployed.release.workloads[deployed]
        ).as_str_map()
        for key, value in deployed_annotations.items():
            field = restarts.annotations(workload) / key
            if (
                key.startswith(restarts.PREFIX)
                and not field
                and (resource, field.path) not in already_edited
            ):
                yield Fix(
                    LIVE_VALUE_AT_RISK,
                    field,
                    "the pods would be replaced for nothing",
                    field.set(value),
                )


RULE = Rule(ID, __doc__, plan, HAZARDS, Options)
