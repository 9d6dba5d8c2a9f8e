"""A deploy or an uninstall that the release's own webhook is in the way of."""

import json
import os
import re
import shlex
import threading
from base64 import b64decode

import pytest

from tests.cluster import site as sites
from tests.cluster.site import MINTED, each_helm, ours, server
from tests.support import pki
from tests.support.control_plane import MUTATING, VALIDATING, eventually, rule
from tests.support.live_site import Server
from tests.support.manifests import HOOK, configuration, dump, permission, secret, thing, webhook
from tests.support.programs import program, run, script

new_site = pytest.fixture(sites.new_site)


def service():
    """A Service that leads to the test's own webhook server."""
    return thing(
        "v1", "Service", "heron", spec={"type": "ExternalName", "externalName": "localhost"}
    )


def registrar():
    """A pod that may create webhook configurations, so that an uninstall may delete them."""
    role, binding = permission(verbs=["create"], resources=["*"])
    # The chart has the site's namespace in place of this word, so no two sites share the name.
    role["metadata"]["name"] = binding["metadata"]["name"] = binding["roleRef"]["name"] = "marsh"
    return role, binding, server()[1]


def guard(site, rules, **fields):
    """A fail-closed webhook configuration that calls that Service."""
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
    hooks[-1]["data"] = {"password": "{{ $password }}"}
    password = secret("password", stringData={"password": "{{ $password }}"})
    objects = configuration(own), secret(data=pair), password, service(), *hooks, *beside
    return site.chart_of(*objects, text=MINTED + "{{- $password := randAlphaNum 9 }}\n")


@pytest.fixture
def late_server():
    """Starts once Helm has failed, with the certificate of that attempt. Gives that Secret."""
    servers, seen = [], {}

    def start(site, allows, meanwhile):
        eventually(
            lambda: bool(site.api.items(f"{site.secrets}?labelSelector=status=failed")), True, 90
        )
        meanwhile()
        data = site.api.get(f"{site.secrets}/heron-certs")["data"]
        seen.update(data)
        pair = (b64decode(data[key]) for key in ("tls.crt", "tls.key"))
        servers.append(Server(*pair, allows=allows, port=site.port))

    def later(site, allows=True, meanwhile=lambda: None):
        threading.Thread(target=start, args=(site, allows, meanwhile), daemon=True).start()
        return seen

    yield later
    for each in servers:
        each.stop()


def statuses(site):
    """The status of each revision of the release."""
    done = site.helm("history", site.release, "-ojson", plain=True, status=None)
    return [each["status"] for each in json.loads(done.stdout or "[]")]


@each_helm
def test_an_install_is_run_once_more_when_its_webhook_answers(new_site, late_server, major):
    site = new_site(major)
    served = late_server(site)
    said = site.deploy(racing_chart(site), "-f-", stdin="a: 1", runs=False).stderr
    assert sum("did not answer yet" in line for line in ours(said)) == 1
    assert statuses(site) == ["failed", "deployed"]
    assert site.api.get(f"{site.secrets}/heron-certs")["data"] == served
    late = site.api.get(f"/api/v1/namespaces/{site.namespace}/configmaps/late")["data"]
    stored = site.api.get(f"{site.secrets}/password")["data"]["password"]
    assert late == {"password": b64decode(stored).decode()}
    values = site.helm("get", "values", site.release, "-ojson", plain=True).stdout
    assert json.loads(values)["a"] == 1
    assert "no earlier revision" in site.helm("rollback", site.release, status=2).stderr


def upgrade_race(site):
    """Installs a release with no webhook, and returns the chart of an upgrade that loses."""
    site.deploy(site.chart_of(service()), runs=False)
    template = racing_chart(site) / "templates/all.yaml"
    template.write_text(template.read_text().replace("-install", "-upgrade"))
    return template.parent.parent


@each_helm
def test_a_rollback_after_a_retry_passes_over_the_failed_revision(new_site, late_server, major):
    site = new_site(major)
    chart = upgrade_race(site)
    late_server(site)
    site.deploy(chart, runs=False)
    assert statuses(site) == ["superseded", "failed", "deployed"]
    assert "going back to revision 1" in site.helm("rollback", site.release).stderr
    assert site.configurations() == {}


def test_a_denial_is_not_tried_again(new_site, late_server):
    site = new_site(4)
    late_server(site, allows=False)
    said = site.deploy(racing_chart(site), status=1, runs=False).stderr
    assert "denied the request" in said
    assert statuses(site) == ["failed", "failed"]


@pytest.mark.parametrize(
    ("major", "flag", "expected"),
    [
        (3, "--atomic", ["superseded", "failed", "deployed"]),
        (4, "--rollback-on-failure", ["superseded", "failed", "deployed"]),
        (4, "--cleanup-on-fail", ["deployed", "failed"]),
        (3, "--recreate-pods", ["deployed", "failed"]),
    ],
)
def test_helm_runs_once_under_a_flag_that_rules_out_a_retry(new_site, major, flag, expected):
    site = new_site(major)
    done = site.deploy(upgrade_race(site), flag, "--output=json", status=1, runs=False)
    assert f"own webhook w.birds.example, which did not answer. A deploy without {flag}" in (
        done.stderr
    )
    assert statuses(site) == expected
    assert done.stdout == ""


@each_helm
def test_helm_undoes_an_atomic_install_and_the_cause_is_named(new_site, major):
    site = new_site(major)
    chart = racing_chart(site)
    said = site.helm("install", chart, "--generate-name", "--atomic", status=1).stderr
    assert "A deploy without --atomic can finish" in said
    assert site.api.items(site.secrets) == []
    assert site.configurations() == {}


def test_a_retry_does_not_follow_another_deploy(new_site, late_server):
    site = new_site(4)
    chart = upgrade_race(site)
    late_server(site, meanwhile=lambda: site.helm("rollback", site.release, "2", plain=True))
    assert "another deploy" in site.deploy(chart, status=1, runs=False).stderr
    assert len(statuses(site)) == 3


def test_a_webhook_that_can_never_answer_is_not_waited_for(new_site):
    site = new_site(4)
    template = racing_chart(site) / "templates/all.yaml"
    headless = "clusterIP: None"
    text = re.sub(r"type: ExternalName\s+externalName: localhost", headless, template.read_text())
    template.write_text(text)
    done = site.deploy(template.parent.parent, "--timeout=1h", status=1, runs=False)
    assert "not-working-after-deploy" in done.stderr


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
    assert "did not answer yet" not in said
    assert statuses(site) == ["failed"]


@each_helm
def test_uninstall_removes_what_calls_only_the_releases_services(new_site, major, tmp_path):
    site, other = new_site(major), new_site(major)
    site.deploy(site.chart_of(service(), *registrar()), runs=False)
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


@pytest.mark.parametrize(
    ("beside", "manager", "flags"),
    [((), "a", []), (registrar(), "Terraform", []), (registrar(), "a", ["--keep-history"])],
    ids=["not made by the release", "managed by another tool", "history kept"],
)
def test_uninstall_only_names_what_is_not_its_to_delete(new_site, beside, manager, flags):
    site = new_site(4)
    site.deploy(site.chart_of(service(), *beside), runs=False)
    own = guard(site, [rule("birds.example", "nests")])
    content = {"metadata": {"name": "registered"}, "webhooks": [own]}
    site.api.must("POST", f"{MUTATING}?fieldManager={manager}", content)
    said = site.helm("uninstall", site.release, *flags).stderr
    assert list(site.configurations()) == ["registered"]
    run(*shlex.split(said.partition("run: ")[2]))
    assert site.configurations() == {}


@pytest.mark.parametrize("is_rendered", [True, False])
def test_an_uninstall_that_its_own_webhook_blocks_is_finished(new_site, is_rendered):
    site = new_site(3)
    deletions = {**rule("", "configmaps"), "operations": ["DELETE"]}
    own = guard(site, [deletions], objectSelector={"matchLabels": {"for": "heron"}})
    own = configuration(own, kind="Validating")
    guarded = thing("v1", "ConfigMap", "guarded")
    guarded["metadata"]["labels"] = {"for": "heron"}
    site.deploy(site.chart_of(service(), guarded, *registrar(), *[own] * is_rendered), runs=False)
    if not is_rendered:
        site.api.must("POST", VALIDATING, own)
    site.api.catch_up(VALIDATING)
    assert "blocked the uninstall" in site.helm("uninstall", site.release).stderr
    assert statuses(site) == site.api.items(f"/api/v1/namespaces/{site.namespace}/configmaps") == []


@each_helm
def test_an_uninstall_that_fails_for_another_reason_keeps_its_status(new_site, major):
    site = new_site(major)
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "post-delete"})
    site.deploy(site.chart_of(service(), failing, *registrar()), runs=False)
    own = guard(site, [rule("birds.example", "nests")])
    site.api.must("POST", MUTATING, {"metadata": {"name": "registered"}, "webhooks": [own]})
    assert "blocked" not in site.helm("uninstall", site.release, status=1).stderr
    assert site.configurations() == {}


def test_every_request_goes_to_helms_context_with_its_token(new_site, tmp_path):
    site = new_site(4)
    site.deploy(site.chart_of(service(), *registrar()), runs=False)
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
    assert site.configurations() == {}
    assert site.api.token not in log.read_text()
    assert "proxy" in log.read_text()
