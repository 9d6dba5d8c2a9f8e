"""The fields that an edit depends on.

A patch tests them, so that it fails on a chart version for which the edit may be wrong.
"""

from collections.abc import Iterator

from postrender.analysis.certificates import issuance
from postrender.analysis.release import Release
from postrender.engine.run import Run
from postrender.kube import hooks, kinds
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

NAME = ("metadata", "name")
# What a webhook intercepts, and who answers, decide whether its failurePolicy is safe.
_COVERAGE = ("rules", "namespaceSelector", "objectSelector", "matchConditions")
_CA_INJECTION_ANNOTATIONS = (*sorted(issuance.ANNOTATIONS), "cert-manager.io/inject-apiserver-ca")


def in_same_object(resource: Resource, path: KeyPath) -> Iterator[KeyPath]:
    """The paths in `resource` that an edit of `path` depends on."""
    # A patch addresses list items by index, so each item on the way must be the same one.
    for end, step in enumerate(path[:-1], 1):
        if isinstance(step, int):
            item = path[:end]
            yield (*item, "name") if data.get(resource.data, (*item, "name")) else item
    is_webhook_configuration = resource.kind in kinds.CONFIGURATIONS
    sets_failure_policy = (
        is_webhook_configuration and len(path) == 3 and path[-1] == "failurePolicy"
    )
    is_rename = is_webhook_configuration and path == NAME
    parent = path[:-1]
    if sets_failure_policy:
        yield from ((*parent, key) for key in _COVERAGE)
    if sets_failure_policy or is_rename:
        yield resource.annotation(hooks.HOOK).path
        for webhook in (resource / "webhooks").items():
            client = webhook / "clientConfig"
            if client and (is_rename or webhook.path == parent):
                yield from ((client / key).path for key in ("service", "url", "caBundle"))
    if sets_failure_policy or is_rename or path[-1:] == ("caBundle",):
        yield from (
            field.path for field in map(resource.annotation, _CA_INJECTION_ANNOTATIONS) if field
        )
    # A Job's template cannot change under one name.
    if resource.kind == "Job" and path == NAME:
        yield ("spec", "template")


def in_other_objects(chart: Release, run: Run) -> Iterator[Field]:
    """The fields of other objects that the webhooks which the run made fail closed depend on.

    They are the Certificate's names, the Service's selector and ports, and the pod labels by which
    a webhook's objectSelector exempts its server.
    """
    original = dict(zip(run.resources, chart.resources, strict=True))
    failing_closed = {
        (original[webhook.resource], webhook.name)
        for webhook in run.release.webhooks
        if webhook.fails_closed
    }
    for webhook in chart.webhooks:
        if webhook.fails_closed or (webhook.resource, webhook.name) not in failing_closed:
            continue
        if certificate := issuance.injected_certificate(chart, webhook.resource):
            yield from (certificate / "spec" / key for key in ("dnsNames", "secretName"))
        service = webhook.service
        if not service:
            continue
        for service_object in chart.find("Service", service.name, service.namespace):
            yield from (service_object / "spec" / key for key in ("selector", "ports"))
        for server in chart.backends_of(service):
            if labels := server.template / "metadata" / "labels":
                yield from (labels / term.key for term in webhook.coverage.objects)
