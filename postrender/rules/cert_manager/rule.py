"""Hands a webhook's certificate to cert-manager, which issues it once and renews it.

The rule is for charts that generate the certificate at render time, with kube-webhook-certgen's
Jobs, or with the Job of Spark's charts up to 1.3. See [the guide](cert-manager.md) before you turn
it on.

`enabled=auto` converts only a certificate that Helm has generated in this very render, and only
where Argo CD or the live cluster shows that cert-manager is installed. Otherwise it does nothing.

- The chart's Secrets, or its Jobs and the RBAC that only they use, are removed. In their place come
  a CA, its Issuer, and a Certificate. The Certificate has every DNS name that is called or that the
  old certificate had, and by default lasts at least as long as the chart's.
- Each object that trusted the old CA loses its caBundle and gains the annotation
  `cert-manager.io/inject-ca-from`. It keeps the name that it would have without this rule.
- The server's volume maps the new Secret's keys to the file names that the server already reads.
  The Secret's name ends in a hash of the DNS names, so the pods are replaced when those change.
- A pod annotation that only hashed the old certificate is removed. Under Argo CD, a checksum that
  differs in a second render becomes a hash of the pod's ConfigMaps and other Secrets.

The rule refuses, and says why, in these cases:

- A controller manages the certificate.
- The server needs the CA's private key.
- Something else relies on the old CA, or reads the Secret by its name.
- A renewed certificate could not reach the pod, as with a `subPath` mount.
- The webhook would block cert-manager's writes.
- Helm 3 hides hooks that would still run.

```diff
+---
+apiVersion: cert-manager.io/v1
+kind: Issuer
+...
+  secretName: heron-tls-issued-60de0a2c
+  dnsNames:
+    - heron.marsh.svc
+...
 ---
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: heron}
 spec:
   template:
     metadata: {labels: {app: heron}}
     spec:
       volumes:
-        - {name: tls, secret: {secretName: heron-tls}}
+        - {name: tls, secret: {secretName: heron-tls-issued-60de0a2c}}
 ---
 apiVersion: v1
 kind: Service
 metadata: {name: heron}
 spec: {selector: {app: heron}, ports: [{port: 443}]}
----
-apiVersion: v1
-kind: Secret
-metadata: {name: heron-tls}
-stringData: {tls.crt: certificate, tls.key: key}
 ---
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
   name: heron
+  annotations:
+    cert-manager.io/inject-ca-from: marsh/heron-tls-issued
+    postrender/keep-name: "true"
 webhooks:
   - name: nests.birds.example
     rules: [{apiGroups: [birds.example], resources: [nests], operations: [CREATE]}]
     clientConfig:
       service: {name: heron, namespace: marsh}
-      caBundle: Y2E=
```
"""

import time
from collections.abc import Iterator

from postrender.analysis import endpoints
from postrender.analysis.certificates import issuance, pem_fields
from postrender.analysis.outcomes import Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Field
from postrender.rules.base import Rule, RuleSettings
from postrender.rules.cert_manager import conversion, sources
from postrender.rules.cert_manager.declarations import (
    HAZARDS,
    ID,
    REFUSED,
    USE_CHARTS_SWITCH,
    CannotConvert,
    Options,
)
from postrender.rules.cert_manager.sources import CertificateSource
from postrender.schemas.declared import build

# Far longer than Argo CD lets a render take.
_RENDER_SECONDS = 600


def plan(release: Release, settings: RuleSettings) -> Iterator[Outcome]:
    """Hands each of the release's certificates to cert-manager, or says why not.

    It stops the deploy if the live cluster lacks cert-manager or the named issuer. With `enabled:
    auto`, it acts only where cert-manager is seen, and only on certificates that Helm has just
    generated.
    """
    options = build(Options, settings.options.get(ID, {}))
    is_auto = ID in settings.automatic
    if is_auto and not _shows_cert_manager(release):
        return
    found = sources.find(release)
    if is_auto:
        found = [each for each in found if _is_generated_by_this_render(release, each)]
    for source in found:
        try:
            fix = conversion.convert(release, source, options)
        except CannotConvert as error:
            problem = _refused(source.place, error.objection)
            # A deploy that reads the cluster keeps the live certificate, so nothing is left to do.
            yield problem.as_advice() if is_auto and release.live else problem
        else:
            if missing := _missing_in_cluster(release, source, options):
                yield _refused(source.place, missing).fatal_if(True)
            yield fix
    if not is_auto:
        yield from _refuse_the_rest(release, found)


def _shows_cert_manager(release: Release) -> bool:
    """Whether the live cluster, or the API versions that the host passes on, have cert-manager."""
    if (live := release.live) is None:
        version = f"{issuance.GROUP}/v1"
        return not {version, f"{version}/Certificate"}.isdisjoint(release.host.api_versions)
    if live.cluster.has_cert_manager is None:
        # One failed request must not take the certificate away from cert-manager again.
        return any(resource.group == issuance.GROUP for resource in live.deployed.release.resources)
    return live.cluster.has_cert_manager


def _is_generated_by_this_render(release: Release, source: CertificateSource) -> bool:
    """Whether Helm has just generated the certificate, as opposed to the user supplying it."""
    if not source.secrets:
        return False
    from postrender.analysis.certificates import x509

    started = release.live.apply.started if release.live else int(time.time()) - _RENDER_SECONDS
    found = [
        certificate
        for secret in source.secrets
        for value in pem_fields.certificate_values(secret)
        for certificate in x509.in_field(value)
    ]
    # With a CA from the chart's values, the user has chosen who signs.
    found += [each for bundle in source.bundles for each in x509.in_field(bundle.field)]
    return bool(found) and all(x509.is_helm_generated(each, started) for each in found)


def _refused(place: Field, objection: Objection) -> Problem:
    return REFUSED.at(place, f"Not handed to cert-manager: {objection.reason}.", objection.remedy)


def _missing_in_cluster(
    release: Release, source: CertificateSource, options: Options
) -> Objection | None:
    """An objection if the live cluster lacks cert-manager or the named issuer.

    The new pods would then never get their Secret. An issuer in the render counts as present.
    """
    if (live := release.live) is None:
        return None
    if live.cluster.has_cert_manager is False:
        return Objection("the cluster does not have it", "Install cert-manager first.")
    kind = options.issuer_kind
    if not options.issuer or kind not in live.cluster.kinds_read:
        return None
    namespace = sources.serving_secrets(release, source)[0].namespace
    for each in (*live.cluster.objects.resources, *release.resources):
        is_named = (each.group, each.kind) == (issuance.GROUP, kind) and each.name == options.issuer
        if is_named and (kind == "ClusterIssuer" or release.namespace_of(each) == namespace):
            return None
    where = f"the namespace {namespace}" if kind == "Issuer" else "the cluster"
    return Objection(
        f"{where} has no {kind} named {options.issuer}",
        "Create it first, or correct cert-manager.issuer and cert-manager.issuerKind.",
    )


def _refuse_the_rest(release: Release, found: list[CertificateSource]) -> Iterator[Problem]:
    """Reports each operator or caBundle whose certificate cert-manager still does not issue."""
    covered = {each for source in found for each in source.trusting_objects}
    servers = {server for source in found for server in source.operators}
    places = [
        operator.name_flag.field
        for operator in release.operators
        if operator not in servers and not issuance.issues_for(release, operator.workload)
    ]
    places += [
        field.resource / "metadata" / "name"
        for field, service in release.analysis(endpoints.ca_bundles)
        if service and not service.is_api_server and field.resource not in covered
        if not issuance.is_injected(field.resource)
    ]
    reason = "a controller, or something outside the render, manages the certificate"
    remedy = USE_CHARTS_SWITCH
    if not release.host.shows_hooks:
        reason = (
            "a controller manages the certificate, or hooks that are hidden and would still run"
        )
        remedy = "If the chart has certificate Jobs, run `postrender helm`, which sees hooks."
    yield from (_refused(place, Objection(reason, remedy)) for place in places)


RULE = Rule(ID, __doc__, plan, HAZARDS, Options, on_by_default=False, has_auto=True)
