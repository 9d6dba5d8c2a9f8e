"""Under Argo CD, applies the objects that a release's own webhook must admit after its server.

A custom resource that a fail-closed webhook of the release intercepts goes into the sync wave after
the server's. Argo CD then waits until the server is healthy, on a first sync and on an upgrade.

An object with a wave of its own keeps it. Nothing moves where the earlier wave might wait for the
later one: where a PostSync hook brings the CA, or a pod needs a Secret that nothing explains.

```diff
 apiVersion: birds.example/v1
 kind: Nest
 metadata:
   name: first
+  annotations:
+    argocd.argoproj.io/sync-wave: "1"
 ---
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata: {name: heron}
 webhooks:
   - name: nests.birds.example
     rules: [{apiGroups: [birds.example], resources: [nests], operations: [CREATE]}]
     clientConfig: {service: {name: heron, namespace: marsh}}
 ---
 apiVersion: v1
 kind: Service
 metadata: {name: heron}
 spec: {selector: {app: heron}, ports: [{port: 443}]}
 ---
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: heron}
 spec: {template: {metadata: {labels: {app: heron}}}}
```
"""

from collections.abc import Iterator

from postrender.analysis import certificates, issuance, origin
from postrender.analysis.inventory import Inventory
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.kube import argo, hooks
from postrender.kube.resource import Resource
from postrender.kube.webhooks import WRITES, Webhook
from postrender.rules.base import NoOptions, rule

SAME_WAVE = Hazard(
    "synced-with-its-webhook",
    "warning",
    "An object is synced in the same wave as the server that must admit it.",
    cause="Argo CD applies a whole wave without waiting, so the webhook does not answer yet.",
    repair="Render through postrender, or give the object a later argocd.argoproj.io/sync-wave.",
)


def plan(release: Release, options: NoOptions) -> Iterator[Outcome]:
    waves: dict[Resource, int] = {}
    for webhook in release.webhooks if release.host.has_sync_waves else ():
        ref = webhook.service
        servers = [server.resource for server in release.behind(ref)]
        if not (ref and servers and webhook.fails_closed) or _gets_its_ca_last(release, webhook):
            continue
        needed = [webhook.resource, issuance.injected_into(release, webhook.resource), *servers]
        needed += release.find("Service", ref.name, ref.namespace)
        after = max(map(argo.wave, filter(None, needed))) + 1
        inventory = release.analysis(Inventory)
        for _, held, _ in inventory.intercepted(webhook.coverage, WRITES, custom_only=True):
            # A wildcard also takes in what the server itself needs, such as its Certificate.
            if held.group in webhook.coverage.groups - {issuance.GROUP} and _is_unordered(held):
                waves[held] = max(after, waves.get(held, after))
    if waves and not _may_wait_for_them(release):
        for held, wave in waves.items():
            field = held.annotation(argo.SYNC_WAVE)
            reason = "the sync would apply it before the webhook that must admit it answers"
            yield Fix(SAME_WAVE, field, reason, field.set(str(wave)) if wave > 0 else [])


def _is_unordered(resource: Resource) -> bool:
    return not (
        hooks.is_hook(resource) or resource.annotation(argo.SYNC_WAVE) or argo.wave(resource)
    )


def _gets_its_ca_last(release: Release, webhook: Webhook) -> bool:
    return hooks.is_hook(webhook.resource) or any(
        "post" in (job.annotation(hooks.ARGO_HOOK) or job.annotation(hooks.HOOK)).word().lower()
        for job in origin.hooks_filling(release, webhook.resource)
    )


def _may_wait_for_them(release: Release) -> bool:
    """A pod that needs what the operator makes of these objects would keep its wave unhealthy."""
    for resource, pod in release.workloads.items():
        home = release.namespace_of(resource)
        for mount in () if pod in release.servers or hooks.is_hook(resource) else pod.mounts:
            used = certificates.WebhookSecret(home, mount.secret, pod, True, [])
            is_there = mount.optional or release.find("Secret", mount.secret, home)
            if not (is_there or origin.is_explained(release, used)):
                return True
    return False


RULE = rule("sync-waves", __doc__, plan, NoOptions)
