"""A deploy or an uninstall that the release's own webhook is in the way of."""

import json
import os
import threading
from base64 import b64decode

import pytest

from tests.cluster import site as sites
from tests.cluster.site import MINTED, each_helm, ours
from tests.support import pki
from tests.support.control_plane import MUTATING, VALIDATING, eventually, rule
from tests.support.live_site import Server
from tests.support.manifests import HOOK, configuration, dump, secret, thing, webhook
from tests.support.programs import program, script

new_site = pytest.fixture(sites.new_site)


def service():
    return thing(
        "v1", "Service", "heron", spec={"type": "ExternalName", "externalName": "localhost"}
    )


def guard(site, rules, **fields):
    address = {"name": "heron", "namespace": site.namespace, "port": site.port}
    client = {"service": address, "caBundle": fields.pop("bundle", pki.encoded(pki.issue().pem))}
    closed = {"failurePolicy": "Fail", "admissionReviewVersions": ["v1"]}
    return webhook(rules=rules, clientConfig=client, **closed, **fields)


def racing_chart(site, *beside):
    """A post-install hook is what its webhook meets, so that the race is always lost."""
    selector = {"matchLabels": {"for": "heron"}}
    own = guard(
        site, [rule("", "configmaps")], objectSelector=selector, bundle="{{ b64enc $ca.Cert }}"
    )
    pair = {
        "tls.crt": "{{ b64enc $leaf.Cert }}",
        "tls.key": "{{ b64enc $leaf.Key }}",
        "ca.crt": "{{ b64enc $ca.Cert }}",
    }
    hooks = [
        thing("v1", "ConfigMap", "early", annotations={HOOK: "pre-install"}),
        # Creating these takes the moment that the API server needs to learn of the webhook.
        *(thing("v1", "ConfigMap", f"a{n}", annotations={HOOK: "post-install"}) for n in range(9)),
        thing("v1", "ConfigMap", "late", annotations={HOOK: "post-install"}),
    ]
    hooks[-1]["metadata"]["labels"] = selector["matchLabels"]
    password = secret("password", stringData={"password": "{{ randAlphaNum 9 }}"})
    objects = configuration(own), secret(data=pair), password, service(), *hooks, *beside
    return site.chart_of(*objects, text=MINTED)


@pytest.fixture
def late_server():
    """Starts once Helm has failed, with the certificate of that attempt. Gives what it saw then."""
    servers, seen = [], {}

    def start(site, allows):
        eventually(
            lambda: bool(site.api.items(f"{site.secrets}?labelSelector=status=failed")), True, 90
        )
        seen.update(state(site))
        data = site.api.get(f"{site.secrets}/heron-certs")["data"]
        pair = (b64decode(data[key]) for key in ("tls.crt", "tls.key"))
        servers.append(Server(*pair, allows=allows, port=site.port))

    def later(site, allows=True):
        threading.Thread(target=start, args=(site, allows), daemon=True).start()
        return seen

    yield later
    for server in servers:
        server.stop()


def state(site):
    early = site.api.get(f"/api/v1/namespaces/{site.namespace}/configmaps/early")
    values = [
        site.api.get(f"{site.secrets}/{name}")["data"] for name in ("heron-certs", "password")
    ]
    return {"hook": early["metadata"]["uid"], "values": values}


def statuses(site):
    done = site.helm("history", site.release, "-ojson", plain=True, status=None)
    return [each["status"] for each in json.loads(done.stdout or "[]")]


@each_helm
@pytest.mark.parametrize("flags", [[], ["--atomic"]], ids=["plain", "atomic"])
def test_an_install_is_finished_once_its_webhook_answers(new_site, late_server, major, flags):
    site = new_site(major)
    seen = late_server(site)
    said = site.deploy(racing_chart(site), *flags, "-f-", stdin="a: 1", runs=False).stderr
    assert sum("did not answer yet" in line for line in ours(said)) == 1
    assert (statuses(site), state(site)) == (["failed", "deployed"], seen)
    assert site.api.get(f"/api/v1/namespaces/{site.namespace}/configmaps/late")
    assert site.helm("get", "values", site.release, "-ojson", plain=True).stdout.startswith(
        '{"a":1'
    )


@each_helm
def test_a_denial_is_not_tried_again_and_atomic_still_undoes(new_site, late_server, major):
    site = new_site(major)
    late_server(site, allows=False)
    said = site.deploy(racing_chart(site), "--atomic", status=1, runs=False).stderr
    assert (said.count("denied the request") > 0, said.count("did not answer yet")) == (True, 1)
    assert (statuses(site), site.configurations()) == ([], {})


@each_helm
def test_atomic_rolls_back_an_upgrade_whose_webhook_never_answers(new_site, major):
    site = new_site(major)
    site.deploy(site.chart_of(service()), runs=False)
    chart = racing_chart(site)
    text = (chart / "templates/all.yaml").read_text()
    (chart / "templates/all.yaml").write_text(text.replace("-install", "-upgrade"))
    said = site.deploy(chart, "--atomic", "--timeout=4s", status=1, runs=False).stderr
    assert "not-working-after-deploy" in said
    assert (statuses(site)[1:], site.configurations()) == (["failed", "deployed"], {})


def test_another_releases_webhook_is_not_waited_for(new_site):
    site = new_site(4)
    foreign = guard(
        site, [rule("", "configmaps")], objectSelector={"matchLabels": {"for": "heron"}}
    )
    foreign["clientConfig"]["service"]["name"] = "other"
    site.api.must(
        "POST",
        f"/api/v1/namespaces/{site.namespace}/services",
        {**service(), "metadata": {"name": "other"}},
    )
    site.api.must("POST", MUTATING, {"metadata": {"name": "another"}, "webhooks": [foreign]})
    site.api.catch_up(MUTATING)
    said = site.deploy(racing_chart(site), status=1, runs=False).stderr
    assert ("did not answer yet" in said, statuses(site)) == (False, ["failed"])


@each_helm
def test_uninstall_removes_what_calls_only_the_releases_services(new_site, major, tmp_path):
    site, other = new_site(major), new_site(major)
    site.deploy(site.chart_of(service()), runs=False)
    own, foreign = (guard(each, [rule("birds.example", "nests")]) for each in (site, other))
    registered = {
        "registered": ([own], {}),
        "kept": ([own], {"helm.sh/resource-policy": "keep"}),
        "mixed": ([own, {**foreign, "name": "other.birds.example"}], {}),
    }
    for name, (webhooks, marks) in registered.items():
        content = {"metadata": {"name": name, "annotations": marks}, "webhooks": webhooks}
        site.api.must("POST", MUTATING, content)
    said = site.helm("uninstall", site.release, "--dry-run").stderr
    assert "would delete MutatingWebhookConfiguration/registered" in said
    assert site.configurations().keys() == registered.keys()
    # With this preference kubectl's own delete would ask, cancel, and exit 0.
    asks = {"command": "delete", "options": [{"name": "interactive", "default": "true"}]}
    moves = {"command": "proxy", "options": [{"name": "reject-methods", "default": "DELETE"}]}
    header = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (tmp_path / "kuberc").write_text(dump({**header, "defaults": [asks, moves]}))
    said = site.helm("uninstall", site.release, env={"KUBERC": str(tmp_path / "kuberc")}).stderr
    assert "deleted MutatingWebhookConfiguration/registered" in said
    assert site.configurations().keys() == {"kept", "mixed"}


@pytest.mark.parametrize("is_rendered", [True, False])
def test_an_uninstall_that_its_own_webhook_blocks_is_finished(new_site, is_rendered):
    site = new_site(3)
    deletions = {**rule("", "configmaps"), "operations": ["DELETE"]}
    own = guard(site, [deletions], objectSelector={"matchLabels": {"for": "heron"}})
    own = configuration(own, kind="Validating")
    guarded = thing("v1", "ConfigMap", "guarded")
    guarded["metadata"]["labels"] = {"for": "heron"}
    site.deploy(site.chart_of(service(), guarded, *[own] * is_rendered), runs=False)
    if not is_rendered:
        site.api.must("POST", VALIDATING, own)
    site.api.catch_up(VALIDATING)
    assert "blocked the uninstall" in site.helm("uninstall", site.release).stderr
    assert statuses(site) == site.api.items(f"/api/v1/namespaces/{site.namespace}/configmaps") == []


@each_helm
def test_an_uninstall_that_fails_for_another_reason_keeps_its_status(new_site, major):
    site = new_site(major)
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "post-delete"})
    site.deploy(site.chart_of(service(), failing), runs=False)
    own = guard(site, [rule("birds.example", "nests")])
    site.api.must("POST", MUTATING, {"metadata": {"name": "registered"}, "webhooks": [own]})
    assert "blocked" not in site.helm("uninstall", site.release, status=1).stderr
    assert site.configurations() == {}


def test_atomic_undoes_nothing_where_helm_has_made_no_revision(new_site):
    site = new_site(4)
    site.deploy(site.chart_of(service()), runs=False)
    site.api.must("POST", site.secrets, {"metadata": {"name": "password"}})
    chart = racing_chart(site)
    assert "cannot be imported" in site.deploy(chart, "--atomic", status=1, runs=False).stderr
    assert statuses(site) == ["deployed"]


def test_every_request_goes_to_helms_context_with_its_token(new_site, tmp_path):
    site = new_site(4)
    site.deploy(site.chart_of(service()), runs=False)
    own = guard(site, [rule("birds.example", "nests")])
    site.api.must("POST", MUTATING, {"metadata": {"name": "registered"}, "webhooks": [own]})
    config = json.loads(site.api.write_kubeconfig(tmp_path / "config").read_text())
    config["users"][0]["user"] = {}
    config["clusters"].append(
        {"name": "closed", "cluster": {"server": f"https://127.0.0.1:{site.port}"}}
    )
    config["contexts"].append({"name": "closed", "context": {"cluster": "closed", "user": "test"}})
    (tmp_path / "config").write_text(json.dumps({**config, "current-context": "closed"}))
    log = tmp_path / "commands"
    for name in ("helm", "kubectl"):
        script(tmp_path / "bin" / name, f'echo "$@" >>{log}; exec {program(name)} "$@"')
    spies = {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "HELM_BIN": str(tmp_path / "bin/helm"),
    }
    login = (
        f"--kubeconfig={tmp_path / 'config'}",
        "--kube-context=test",
        f"--kube-token={site.api.token}",
    )
    site.helm("uninstall", site.release, *login, env=spies)
    assert (site.configurations(), site.api.token in log.read_text()) == ({}, False)
    assert "proxy" in log.read_text()
