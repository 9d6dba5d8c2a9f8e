"""Keeps each apply from wiping certificate fields that are filled at run time.

Many charts render an empty `caBundle` or Secret, which a controller or a Job fills later. Argo CD
then shows the filled value as drift, and each apply can write the empty value over it.

- The rule lists such fields in the annotation `argocd.argoproj.io/ignore-differences`: a `caBundle`
  that is absent or a placeholder, and the data of a webhook's Secret that holds no real
  certificate. That includes conversion webhooks and APIServices, and the `webhooks` of an empty
  webhook configuration that an operator fills.
- The annotation only hides the diff, so the rule also removes the placeholders: `""`, `Cg==`, or a
  throwaway CA where the render shows that something else fills the field. A Secret keeps `data: {}`
  and gains Argo CD's sync option `ServerSideApply=true`.
- A certificate that comes with the render gets a warning. It is not ignored by default, because
  that could leave the Secret and the caBundles out of step.
- `failurePolicy: Ignore` is listed too where a profile says that the controller rewrites it, as
  istiod does. With the option `aksSelectors`, so are the terms that AKS appends to a
  `namespaceSelector`.
- Under Argo CD, an APIService loses `insecureSkipTLSVerify: false`. The API server drops that
  default, so it would always show as drift.

The rule never drops a Secret, and never removes a key that the Secret's type or a pod requires. A
Helm hook that each upgrade recreates cannot be repaired, and gets a warning.

```diff
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
   name: heron
+  annotations:
+    argocd.argoproj.io/ignore-differences: |
+      jsonPointers:
+      - /webhooks/0/clientConfig/caBundle
 webhooks:
   - name: nests.birds.example
     clientConfig:
       service: {name: heron, namespace: marsh}
-      caBundle: Cg==
```
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from postrender.analysis import endpoints
from postrender.analysis.certificates import (
    cert_sets,
    origin,
    pem_fields,
    placeholders,
    server_secrets,
)
from postrender.analysis.certificates.cert_sets import CertificateSet
from postrender.analysis.certificates.pem_fields import has_content, has_key, is_blank
from postrender.analysis.outcomes import Fix, Hazard, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import argo, hooks
from postrender.kube.resource import HELM_FILENAME, Edit, Field, Resource
from postrender.kube.webhooks import Webhook
from postrender.manifests.data import pointer
from postrender.rules.base import rule

Fields = dict[Resource, list[Field]]

ID = "ignore-differences"
PLACEHOLDER = Hazard(
    "placeholder-wipes-certificate",
    "warning",
    "Each apply writes a placeholder over the live certificate.",
    cause="The chart renders an empty or throwaway value for a field that is filled at run time.",
    repair="Render through postrender. If the certificate is already gone, restart the server.",
)
DRIFT = Hazard(
    "runtime-field-drift",
    "info",
    "A field that is filled at run time can show as drift.",
    cause="Argo CD compares the live object with a render that lacks the value.",
    repair="Render through postrender under Argo CD. Before Argo CD 3.6, also run `postrender "
    "argocd bridge`.",
)
CLEARED = Hazard(
    "cleared-on-adoption",
    "info",
    "The first apply without the placeholder can clear the value once.",
    cause="Helm 3 and client-side apply remove a field that the last apply listed and this one "
    "does not.",
    repair="Deploy with `postrender helm`, or restart the webhook's pods after that one upgrade.",
)
RENDER_TIME_CERTIFICATE = Hazard(
    "render-time-certificate",
    "warning",
    "Each render makes new certificates, which the running server does not load.",
    cause="The chart calls genCA, or takes a certificate from its values.",
    repair="Use the chart's switch for cert-manager, or pass --option cert-manager.enabled=true. "
    "If you supply the certificate yourself, silence this finding.",
)
HAZARDS = (PLACEHOLDER, DRIFT, CLEARED, RENDER_TIME_CERTIFICATE)

_RENDER_SECONDS = 600
_DRIFTS = "the field is filled at run time, and would show as drift"
_REWRITTEN = "a controller writes the field too, which would show as drift"
_AKS_KEYS = {"control-plane", "kubernetes.azure.com/managedby"}
_AKS_OPT_OUT = "admissions.enforcer/disabled"
_WIPES = "each apply would write the placeholder over the live certificate"
_UNDER_ARGO = (
    "This matters under Argo CD only. There, render through postrender, and run `postrender argocd "
    "bridge` before version 3.6."
)
_RENDER_TIME_REMEDY = (
    "On upgrade, `postrender helm` either keeps the live certificate or replaces the pods with it, "
    "and says which. If the chart keeps it or you supply it, annotate its Secret "
    "postrender/silence=render-time-certificate. Or let cert-manager issue it, by the chart's own "
    "switch or by postrender's rule."
)


class Options(NamedTuple):
    render_time: Annotated[
        bool,
        "Ignore a certificate that comes with the render: its Secret, and every caBundle that "
        "trusts it.",
    ] = False
    aks_selectors: Annotated[
        bool,
        "Ignore the two terms that Azure Kubernetes Service appends to a webhook's "
        "`namespaceSelector`.",
    ] = False


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    """Annotates each field that is filled at run time, and removes its placeholder."""
    blank_bundles = _placeholder_ca_bundles(release)
    # An object has one annotation, so whichever fix writes it takes these fields along.
    shared_fields = {
        configuration: fields
        for configuration in release.configurations
        if (fields := _shared_fields(release, configuration, options))
    }
    for certificates in release.analysis(cert_sets.certificate_sets):
        yield from _render_time_certificate(
            release, certificates, blank_bundles, shared_fields, options.render_time
        )
    yield from _ignore_empty_configurations(release)
    yield from _remove_api_service_defaults(release)
    yield from _ignore_fields(release, blank_bundles, shared_fields)
    yield from _ignore_empty_secrets(release)


def _placeholder_ca_bundles(release: Release) -> Fields:
    """The caBundles that are absent or a placeholder, and that something may fill at run time."""
    blank_bundles: Fields = defaultdict(list)
    for field, service in release.analysis(endpoints.ca_bundles):
        if not placeholders.is_placeholder(release, field) or (service and service.is_api_server):
            continue
        if not any(origin.unfilled_bundle_problems(release, field, service)):
            blank_bundles[field.resource].append(field)
    return blank_bundles


def _ignore_empty_configurations(release: Release) -> Iterator[Fix]:
    """Ignores `webhooks` in each empty webhook configuration that an operator may fill."""
    for empty in (each for each, webhooks in release.webhooks_of.items() if not webhooks):
        is_named = any(operator.configuration_name == empty.name for operator in release.operators)
        if is_named or (not hooks.is_hook(empty) and origin.may_be_filled(release, empty)):
            edits = argo.ignore(empty, ["/webhooks"])
            yield Fix(DRIFT, empty / "webhooks", _DRIFTS, edits, remedy=_UNDER_ARGO)


def _remove_api_service_defaults(release: Release) -> Iterator[Fix]:
    """Under Argo CD, removes `insecureSkipTLSVerify: false` from each APIService."""
    if not release.host.has_sync_waves:
        return
    for api_service in release.of_kind("APIService"):
        default = api_service / "spec" / "insecureSkipTLSVerify"
        if default.value is False:
            reason = "the API server drops this default, which would show as drift for ever"
            yield Fix(DRIFT, default, reason, default.remove())


def _ignore_fields(
    release: Release, blank_bundles: Fields, shared_fields: Fields
) -> Iterator[Outcome]:
    """Ignores the blank caBundles and the shared fields, and removes the placeholders.

    A hook that each upgrade recreates keeps its placeholders, and gets a warning unless another
    hook fills it. An object that has both kinds of field is taken out of `shared_fields`.
    """
    for resource, fields in blank_bundles.items():
        removals = _removals(fields)
        if release.host.reruns(resource):
            removals = []
            if not origin.hooks_filling(release, resource):
                yield from _warn_of_recreated_hook(fields)
        ignored = [*fields, *shared_fields.pop(resource, ())]
        edits = argo.ignore(resource, [pointer(field.path) for field in ignored]) + removals
        if removals:
            yield Fix(PLACEHOLDER, fields[0], _WIPES, edits, _cleared_once_note(release, fields[0]))
        else:
            yield Fix(DRIFT, fields[0], _DRIFTS, edits, remedy=_UNDER_ARGO)
    for resource, fields in shared_fields.items():
        edits = argo.ignore(resource, [pointer(field.path) for field in fields])
        yield Fix(DRIFT, fields[0], _REWRITTEN, edits, remedy=_UNDER_ARGO)


def _ignore_empty_secrets(release: Release) -> Iterator[Outcome]:
    """Ignores the data of each webhook Secret that is rendered without a certificate."""
    required: dict[Resource, set[str]] = {}
    for serving in release.analysis(server_secrets.serving_secrets):
        for secret in serving.objects:
            keys = required.setdefault(secret, set())
            if serving.server:
                keys |= serving.server.required_keys(serving.name)
    for secret, keys in required.items():
        can_be_filled = not (secret / "immutable").value
        if can_be_filled and all(map(is_blank, pem_fields.certificate_values(secret))):
            if release.host.reruns(secret):
                yield from _warn_of_recreated_hook(pem_fields.certificate_values(secret))
            else:
                yield from _ignore_empty_secret(release, secret, keys)


def _shared_fields(release: Release, configuration: Resource, options: Options) -> list[Field]:
    """The webhook fields that a controller or the platform also writes."""
    webhooks, fields = release.webhooks_of[configuration], []
    if release.profile_of(configuration).owns_failure_policy:
        fields += [
            webhook.field / "failurePolicy" for webhook in webhooks if not webhook.fails_closed
        ]
    if options.aks_selectors and configuration.annotation(_AKS_OPT_OUT).as_str() != "true":
        fields += [field for webhook in webhooks for field in _aks_terms(webhook)]
    return fields


def _aks_terms(webhook: Webhook) -> list[Field]:
    """The positions in `matchExpressions` where AKS appends its terms.

    The chart's terms are left out, so that a change to those still shows as a diff.
    """
    selector = webhook.field / "namespaceSelector"
    terms = selector / "matchExpressions"
    if not selector:
        # Argo CD does not compare a field that the render leaves out.
        return []
    rendered = terms.items()
    if not rendered:
        return [terms]
    appended = len(_AKS_KEYS - {term.as_str("key") for term in rendered})
    # The last first, since removing an item moves those after it.
    indexes = reversed(range(len(rendered), len(rendered) + appended))
    return [Field(webhook.resource, (*terms.path, index), None) for index in indexes]


def _warn_of_recreated_hook(placeholders: list[Field]) -> Iterator[Problem]:
    """Warns of each placeholder in a hook.

    No edit helps there, since the hook is deleted and comes back without the live value.
    """
    for field in (each for each in placeholders if each.written):
        yield PLACEHOLDER.at(
            field,
            "The object is a hook, so each upgrade recreates it without the live certificate. "
            "postrender cannot prevent that.",
            "Make it an ordinary resource in the chart. Until then, restart the server after each "
            "upgrade.",
        )


def _removals(fields: list[Field]) -> list[Edit]:
    return [edit for field in fields for edit in field.remove()]


def _is_live_value_safe(release: Release, resource: Resource) -> bool:
    """Whether there is no live value to lose, or the live one has been read and will be kept."""
    if (live := release.live) is None:
        return False
    return not live.is_upgrade or (
        live.apply.keeps_values and resource.kind in live.cluster.kinds_read
    )


def _cleared_once_note(release: Release, field: Field) -> list[Problem]:
    """A note that the first upgrade without the placeholder clears the live value, if it can."""
    if _is_live_value_safe(release, field.resource) or (
        release.live and release.live.apply.server_side
    ):
        return []
    note = CLEARED.at(
        field,
        "On an existing release, Helm 3 and client-side apply clear the live value once, on the "
        "first upgrade without the placeholder.",
        "After that upgrade, restart the webhook's pods unless they were just replaced.",
    )
    return [note.as_manual_step()]


def _ignore_empty_secret(
    release: Release, secret: Resource, required: set[str]
) -> Iterator[Outcome]:
    """Ignores an empty Secret's data, and removes the placeholders that are not `required`.

    It warns of those that stay. A Secret that loses any gets Argo CD's server-side apply.
    """
    values, placeholders = pem_fields.values_of(secret), pem_fields.certificate_values(secret)
    if (secret / "type").text() == server_secrets.TLS_TYPE:
        required = required | {"tls.crt", "tls.key"}
    kept = [field for field in placeholders if field.path[-1] in required]
    removed = [field for field in placeholders if field.path[-1] not in required]
    data = secret / "data"
    if len(values) == len(placeholders):
        edits = argo.ignore(secret, ["/data"])
    else:
        edits = argo.ignore(secret, [pointer(("data", field.path[-1])) for field in placeholders])
    if kept and not _is_live_value_safe(release, secret):
        yield PLACEHOLDER.at(
            kept[0],
            "Each apply writes empty values over the live certificate, and they were kept because "
            "the Secret's type or a pod requires those keys.",
            "Under Argo CD, set RespectIgnoreDifferences=true (see `postrender argocd "
            "ignore-differences`). Under Helm, use `postrender helm`, which keeps the live values.",
        )
    # `data: null` wipes too, and leaving `data` out would take keys that the chart never listed.
    emptied = data.update({}) if not data and (removed or data.written) else []
    if removed or emptied:
        edits += _removals(removed) + emptied + argo.apply_server_side(secret)
        yield Fix(PLACEHOLDER, data, _WIPES, edits, _cleared_once_note(release, data))
    else:
        yield Fix(DRIFT, data, _DRIFTS, edits, remedy=_UNDER_ARGO)


def _render_time_certificate(
    release: Release,
    certificates: CertificateSet,
    blank_bundles: Fields,
    shared_fields: Fields,
    should_ignore: bool,
) -> Iterator[Outcome]:
    """Warns of a certificate that comes with the render or, with `should_ignore`, ignores it.

    Ignoring it changes the two mappings, as `_ignore_certificate_set` says.
    """
    if not certificates.secrets or any(
        release.skips(member, ID) for member in certificates.members
    ):
        return
    if not any(map(has_key, certificates.secrets)):
        # A CA that comes without any key was made elsewhere, and is the same in each render.
        return
    place = certificates.secrets[0] / "data"
    if should_ignore and certificates.can_freeze(release):
        yield from _ignore_certificate_set(certificates, blank_bundles, shared_fields)
        return
    message = (
        "The certificate comes with the render. If each render makes a new one, it shows as drift "
        "for ever, and each apply replaces it under the running server."
    )
    if should_ignore:
        hook = next(filter(hooks.is_hook, certificates.members))
        message += f" It cannot be ignored, because the hook {hook.title} is recreated."
    problem = RENDER_TIME_CERTIFICATE.at(
        place,
        message,
        f"{_RENDER_TIME_REMEDY} {release.host.how_to_set('cert-manager.enabled=true')}",
    )
    yield problem.as_advice() if _survives_upgrades(release, certificates) else problem


def _survives_upgrades(release: Release, certificates: CertificateSet) -> bool:
    """Whether upgrades keep the live certificate.

    postrender may keep it, or a host that creates it only once, or the chart's `lookup`.
    """
    live, secret = release.live, certificates.secrets[0]
    if (live and live.apply.keeps_values) or all(
        map(release.host.keeps_as_installed, certificates.members)
    ):
        return True
    if live and (deployed := live.in_deployed(secret)):
        return bool(secret / "data") and (deployed / "data").value == (secret / "data").value
    # Helm 4 marks what it has rendered just now, so an older certificate was not made for that.
    if not secret.annotation(HELM_FILENAME):
        return False
    from postrender.analysis.certificates import x509

    starts = [stored.chain[0].not_valid_before_utc for stored in x509.serving_chains(secret)]
    return any(time.time() - start.timestamp() > _RENDER_SECONDS for start in starts)


def _ignore_certificate_set(
    certificates: CertificateSet, blank_bundles: Fields, shared_fields: Fields
) -> Iterator[Outcome]:
    """Ignores a render-time certificate's Secrets and caBundles in one fix, and warns of the cost.

    It takes those objects' entries out of `blank_bundles` and `shared_fields`, since it writes
    their annotation. Their placeholders are removed too.
    """
    from postrender.analysis.certificates import x509

    pointers: dict[Resource, list[str]] = defaultdict(list)
    for secret in certificates.secrets:
        values = pem_fields.values_of(secret)
        real = [field for field in pem_fields.certificate_values(secret) if has_content(field)]
        whole = len(real) == len(values) or any(field.path[0] == "stringData" for field in real)
        pointers[secret] = ["/data"] if whole else [pointer(field.path) for field in real]
    unfilled = [field for member in certificates.members for field in blank_bundles.pop(member, ())]
    rewritten = [
        field for member in certificates.members for field in shared_fields.pop(member, ())
    ]
    for field in (*certificates.bundles, *unfilled, *rewritten):
        pointers[field.resource].append(pointer(field.path))
    edits = [edit for resource, paths in pointers.items() for edit in argo.ignore(resource, paths)]
    place = certificates.secrets[0] / "data"
    reason = "each render makes new certificates, which would show as drift"
    yield Fix(DRIFT, place, reason, edits + _removals(unfilled), remedy=_UNDER_ARGO)
    chains = [
        stored.chain for secret in certificates.secrets for stored in x509.serving_chains(secret)
    ]
    days = [x509.last_day(chain[0]) for chain in chains]
    when = f"; this render's expires on {min(days)}" if days else " before it expires"
    yield RENDER_TIME_CERTIFICATE.at(
        place,
        "The certificate that comes with the render is ignored under Argo CD. A webhook that is "
        "added later gets no CA, a partial sync can renew the caBundle without the Secret, and "
        f"nothing renews the certificate{when}.",
        "Set cert-manager.enabled=true in place of ignore-differences.renderTime. Until then, "
        "apply `postrender argocd ignore-differences`, and after adding a webhook sync the whole "
        "app once without it.",
    ).as_manual_step()


RULE = rule(ID, __doc__, plan, HAZARDS, Options)
