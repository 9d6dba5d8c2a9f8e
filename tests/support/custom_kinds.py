"""Custom kinds without a schema, for webhooks to intercept and stand-ins to act on."""

from contextlib import contextmanager

from tests.support.control_plane import eventually

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# Spark's group ends in k8s.io, which needs this.
_APPROVAL = {"api-approved.kubernetes.io": "unapproved, for tests"}


def definition(api_version, kind, plural=None, scope="Namespaced"):
    """A CustomResourceDefinition with one version, which accepts any fields."""
    group, version = api_version.split("/")
    plural = plural or f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": _APPROVAL},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


CERT_MANAGER_KINDS = [definition("cert-manager.io/v1", kind) for kind in ("Certificate", "Issuer")]
# Those that the test charts use.
DEFINITIONS = [
    *CERT_MANAGER_KINDS,
    definition("example.com/v1", "Widget"),
    definition("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
    definition("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication"),
]


@contextmanager
def defined(api, definitions):
    """Installs the CRDs for the block, and removes them afterwards: tests share the API server."""
    addresses = [f"{_DEFINITIONS}/{each['metadata']['name']}" for each in definitions]
    for each in definitions:
        api.must("POST", _DEFINITIONS, each)
    eventually(lambda: all(_is_listed(api, each["spec"]) for each in definitions), True)
    try:
        yield
    finally:
        for address in addresses:
            api.must("DELETE", address)
        eventually(lambda: any(map(api.get, addresses)), False, seconds=60)


def _is_listed(api, spec):
    """Whether the API server's discovery lists the resource yet."""
    listed = api.get(f"/apis/{spec['group']}/{spec['versions'][0]['name']}") or {"resources": []}
    return any(each["name"] == spec["names"]["plural"] for each in listed["resources"])
