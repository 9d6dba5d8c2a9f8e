"""The places that an edit is only right with. A patch tests them, so that a new chart stops it."""

from collections.abc import Iterator

from postrender.analysis.certificates import issuance
from postrender.analysis.release import Release
from postrender.engine.run import Run
from postrender.kube import hooks, kinds
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

NAME = ("metadata", "name")
# What a webhook intercepts, and who answers, decide whether its policy is safe.
_COVERAGE = ("rules", "namespaceSelector", "objectSelector", "matchConditions")
_INJECTION = (*sorted(issuance.ANNOTATIONS), "cert-manager.io/inject-apiserver-ca")


def within(resource: Resource, path: KeyPath) -> Iterator[KeyPath]:
    """Those in the edited object."""
    for end, step in enumerate(path[:-1], 1):
        if isinstance(step, int):
            item = path[:end]
            yield (*item, "name") if data.get(resource.data, (*item, "name")) else item
    is_policy = resource.kind in kinds.CONFIGURATIONS and path[2:] == ("failurePolicy",)
    is_rename = resource.kind in kinds.CONFIGURATIONS and path == NAME
    if is_policy:
        yield from ((*path[:2], key) for key in _COVERAGE)
    if is_policy or is_rename:
        yield resource.annotation(hooks.HOOK).path
        for webhook in (resource / "webhooks").items():
            if (client := webhook / "clientConfig") and (is_rename or webhook.path == path[:2]):
                yield from ((client / key).path for key in ("service", "url", "caBundle"))
    if is_policy or is_rename or path[-1:] == ("caBundle",):
        yield from (field.path for field in map(resource.annotation, _INJECTION) if field)
    # A Job's template cannot change under one name.
    if resource.kind == "Job" and path == NAME:
        yield ("spec", "template")


def elsewhere(chart: Release, run: Run) -> Iterator[Field]:
    """For each webhook that was closed: the way to its server, and what keeps its pods clear."""
    original = dict(zip(run.resources, chart.resources, strict=True))
    closed = {(original[w.resource], w.name) for w in run.release.webhooks if w.fails_closed}
    for webhook in chart.webhooks:
        if webhook.fails_closed or (webhook.resource, webhook.name) not in closed:
            continue
        if certificate := issuance.injected_certificate(chart, webhook.resource):
            yield from (certificate / "spec" / key for key in ("dnsNames", "secretName"))
        if not (service := webhook.service):
            continue
        for found in chart.find("Service", service.name, service.namespace):
            yield from (found / "spec" / key for key in ("selector", "ports"))
        for server in chart.backends_of(service):
            if labels := server.template / "metadata" / "labels":
                yield from (labels / term.key for term in webhook.coverage.objects)
