"""A webhook's objects on the real API server, in which a test plants a fault for doctor."""

from tests.support import pki
from tests.support.control_plane import MUTATING
from tests.support.manifests import configuration, service, webhook, workload


class Site:
    """A healthy webhook behind a Service, never called since its resource does not exist."""

    def __init__(self, api):
        self.api, self.namespace = api, api.new_namespace("doctor")
        self.core = f"/api/v1/namespaces/{self.namespace}"
        self.slices = f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"
        self.ca, self.name = pki.issue(), f"heron.{self.namespace}.svc"
        api.must("POST", f"{self.core}/services", service())
        api.must("POST", f"{self.core}/serviceaccounts", {"metadata": {"name": "heron"}})
        api.must("POST", f"{self.core}/secrets", {"metadata": {"name": "heron-certs"}})
        template = workload(secret="heron-certs")["spec"]["template"]
        api.must(
            "POST",
            f"{self.core}/pods",
            {**template, "metadata": {"name": "heron", **template["metadata"]}},
        )
        metadata = {"name": "heron", "labels": {"kubernetes.io/service-name": "heron"}}
        api.must(
            "POST",
            self.slices,
            {
                "metadata": metadata,
                "addressType": "FQDN",
                "endpoints": [{"addresses": ["heron.invalid"]}],
            },
        )
        self.store(pki.issue(self.name, self.ca))
        self.register()

    def store(self, server):
        """Writes this serving certificate, and the site's CA, into the Secret."""
        self.api.must(
            "PATCH", f"{self.core}/secrets/heron-certs", {"data": pki.secret_data(self.ca, server)}
        )

    def register(self, bundle=None, url=None, **fields):
        """Creates the webhook configuration anew, with these changes to its healthy webhook."""
        client = (
            {"url": url} if url else {"service": {"name": "heron", "namespace": self.namespace}}
        )
        client["caBundle"] = pki.encoded(self.ca.pem if bundle is None else bundle)
        hook = webhook(
            **{"failurePolicy": "Fail", "admissionReviewVersions": ["v1"], "clientConfig": client}
            | fields
        )
        hook["rules"] = [{**rule, "apiVersions": ["v1"]} for rule in hook["rules"]]
        self.api.request("DELETE", f"{MUTATING}/hooks")
        self.api.must("POST", MUTATING, configuration(hook))

    def renew(self, days):
        """Replaces the CA everywhere by one with this validity."""
        self.ca = pki.issue(days=days)
        self.store(pki.issue(self.name, self.ca))
        self.register()

    def remove(self, *paths):
        """Deletes core objects of the namespace, such as `secrets/heron-certs`."""
        for path in paths:
            self.api.must("DELETE", f"{self.core}/{path}")


def planted_site(api):
    """Yields a Site and deletes its pods afterwards. Wrap it with `pytest.fixture`."""
    site = Site(api)
    yield site
    api.must("DELETE", f"{site.core}/pods")


def deploy(site, **pod):
    """Creates the server's Deployment, with these fields in its pod spec."""
    deployment = workload(secret="heron-certs")
    deployment["spec"]["selector"] = {"matchLabels": {"app": "heron"}}
    deployment["spec"]["template"]["spec"] |= pod
    site.api.must("POST", f"/apis/apps/v1/namespaces/{site.namespace}/deployments", deployment)
