"""What doctor makes of the API server's own calls, and how it prints that."""

import re
import socket
import threading
from datetime import UTC, datetime

import pytest

from postrender.engine.catalogue import SECTIONS
from tests.support import pki
from tests.support.control_plane import eventually
from tests.support.doctor import doctor, findings, follow
from tests.support.live_site import ANYTHING, CRDS, live_site, rule
from tests.support.programs import postrender, program
from tests.support.terminal import on_terminal

site = pytest.fixture(live_site)
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"


def rows(site, *options):
    """The cells of each row of doctor's health table."""
    lines = postrender("doctor", "-n", site.namespace, *options).stdout.splitlines()
    return [re.split(r"  +", line) for line in lines[1:-1]]


def test_a_call_that_only_the_api_server_sees_fail(site):
    site.register(site.webhook("w", None))
    (found,) = findings("-n", site.namespace)
    assert found["id"] == "call-failed"
    # With their URLs, the webhooks of one server would each be a finding.
    assert "https://" not in found["message"]
    assert found["remedy"].startswith("Start the server at localhost:")
    assert doctor("-n", site.namespace, "--no-probe") == set()


def test_a_fail_closed_webhook_that_answers_404(site):
    server = site.serve()

    class Lost(server.RequestHandlerClass):
        def do_POST(self):
            # To close the connection with the request unread would reset it.
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(404)

    server.RequestHandlerClass = Lost
    site.register(site.webhook("w", server))
    (found,) = findings("-n", site.namespace)
    assert found["id"] == "call-failed"
    assert found["remedy"].startswith("The call arrives")


def test_failing_closed_is_not_advised_while_calls_fail(site):
    site.register(site.webhook("w", None, "Ignore"))
    assert doctor("-n", site.namespace) == {"call-failed"}


@pytest.mark.thorough
def test_a_request_that_outlasts_the_api_servers_patience(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = [site.webhook(name, None, "Ignore", objectSelector={}) for name in "abcd"]
        for webhook in hanging:
            webhook["clientConfig"]["service"]["port"] = silent.getsockname()[1]
        site.register(*hanging)
        found = {each["id"]: each for each in findings("-n", site.namespace)}
    assert set(found) == {"call-failed", "timeouts-add-up"}
    assert "timed out" in found["call-failed"]["message"]


def test_a_healthy_cluster_gives_a_table(site):
    server = site.serve(pki.issue(site.host, site.ca, (0, 7)))
    site.register(
        site.webhook("a", server), site.webhook("b", server, rules=[rule("pods", "", "DELETE")])
    )
    assert rows(site) == [
        ["WEBHOOK", "POLICY", "DAYS LEFT", "PROBE"],
        [f"mutating/hooks/a.{site.group}", "Fail", "6", "passed"],
        [f"mutating/hooks/b.{site.group}", "Fail", "6", "could not check"],
    ]
    server.requests.clear()
    assert [row[2:] for row in rows(site, "--no-probe")[1:]] == [["364", "off"]] * 2
    assert server.requests == []


def test_health_is_reported_as_prometheus_metrics(site):
    leaf = pki.issue(site.host, site.ca)
    site.register(site.webhook("up", site.serve(leaf)), site.webhook("down", None))
    text = postrender("doctor", "-n", site.namespace, "--format=prometheus", status=1).stdout
    series = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    values = {name: float(value) for name, _, value in series}
    assert len(values) == len(series)
    resource = 'resource="MutatingWebhookConfiguration/hooks"'
    up, down = (f'{resource},webhook="{name}.{site.group}"' for name in ("up", "down"))
    finding = f'id="call-failed",severity="error",{resource},resource_namespace=""'
    assert values[f"postrender_finding{{{finding}}}"] == 1
    assert [values[f'postrender_findings{{severity="{s}"}}'] for s in ("warning", "error")] == [
        0,
        1,
    ]
    assert [values[f"postrender_probe_success{{{each}}}"] for each in (up, down)] == [1, 0]
    end = values[f'postrender_certificate_expiry_timestamp_seconds{{{up},source="server"}}']
    assert datetime.fromtimestamp(end, UTC) == leaf.certificate.not_valid_after_utc


def test_wait_repeats_until_all_is_well(site):
    bad = site.serve(pki.issue(site.host, pki.issue()))
    site.register(site.webhook("w", bad))
    done = postrender("doctor", "-n", site.namespace, "--wait=1s", status=1)
    assert done.stdout.count("[ca-mismatch]") == 1
    assert done.stderr == ""
    # The server repairs itself once it has been seen to fail: by the probe, and by the handshake.
    good, failures = pki.issue(site.host, site.ca), threading.Semaphore(2)
    accept = bad.finish_request

    def finish_request(*arguments):
        if not failures.acquire(blocking=False):
            bad.present(good.pem, good.key_pem)
        accept(*arguments)

    bad.finish_request = finish_request
    shown = on_terminal(program("postrender"), "doctor", "-n", site.namespace, "--wait=3m")
    assert re.search(
        r"Waiting up to \d+ s more for: (ca-mismatch|call-failed).*passed", shown, re.S
    )
    assert "90s" in postrender("doctor", "--wait=soon", status=2).stderr


def create_converted_crd(site, server):
    """Creates a CRD with two versions, whose conversion webhook is the server."""
    versions = [
        {
            "name": name,
            "served": True,
            "storage": name == "v1",
            "schema": {"openAPIV3Schema": ANYTHING},
        }
        for name in ("v1", "v2")
    ]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": site.client(server)}
    conversion = {"strategy": "Webhook", "webhook": webhook}
    site.define("Nest", conversion=conversion)
    return site.define("Egg", versions=versions, conversion=conversion)


def create_api_service(site, server, **fields):
    """Creates an APIService for the server, and returns its path."""
    spec = {"group": f"metrics.{site.group}", "version": "v1", **site.client(server), **fields}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    name = f"v1.metrics.{site.group}"
    site.create(API_SERVICES, {"metadata": {"name": name}, "spec": spec})
    return f"{API_SERVICES}/{name}"


def kinds_by_id(site):
    """Pairs of a finding's id and the kind of an object that it is reported at."""
    return {
        (finding["id"], place["resource"].partition("/")[0])
        for finding in findings("-n", site.namespace)
        for place in finding["locations"]
    }


def test_a_conversion_webhook_and_an_apiservice_are_called(site):
    server = site.serve()
    eggs = create_converted_crd(site, server)
    create_api_service(site, server)
    eventually(lambda: site.api.request("GET", f"/apis/metrics.{site.group}/v1")[0], 200)
    eventually(lambda: [row[-1] for row in rows(site)[1:]], ["passed"] * 2)
    assert server.requests
    assert site.api.get(eggs)["items"] == []
    server.stop()
    expected = {("call-failed", "CustomResourceDefinition"), ("call-failed", "APIService")}
    assert kinds_by_id(site) == expected


def test_a_dead_conversion_webhook_and_apiservice_are_removed_with_no_loss(site):
    eggs = create_converted_crd(site, None)
    egg = {"apiVersion": f"{site.group}/v1", "kind": "Egg", "metadata": {"name": "one"}}
    site.api.must("POST", eggs, egg)
    address = create_api_service(site, None, caBundle=None, insecureSkipTLSVerify=True)
    site.api.must("DELETE", f"{site.core}/services/heron")
    orphans = [f for f in findings("-n", site.namespace) if f["id"] == "orphaned-webhook"]
    assert len(orphans) == 2
    for finding in orphans:
        follow(finding["remedy"])
    assert doctor("-n", site.namespace) == set()
    assert site.api.get(address) is None
    eventually(lambda: site.api.request("GET", eggs.replace("/v1/", "/v2/") + "/one")[0], 200)
    assert site.api.get(f"{CRDS}/eggs.{site.group}")


def test_each_finding_is_explained():
    assert all(h.cause and h.repair and "on the render." not in h.check for h in SECTIONS["Doctor"])
    shown = postrender("rules", "call-failed").stdout
    assert re.search("Cause: .+\nCheck: .+\nRepair: .+hostNetwork", shown)
