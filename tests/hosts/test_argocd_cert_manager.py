"""cert-manager.enabled=auto on both of Argo CD's routes, with real Helm."""

import pytest

import postrender
from tests.hosts.test_argocd_native import ON, template
from tests.support import pki
from tests.support.argocd import app_in, generate, write
from tests.support.live import Upgraded, minted
from tests.support.manifests import (
    annotations,
    configuration,
    dump,
    load,
    secret,
    service,
    thing,
    webhook,
    workload,
)

AUTO = {"cert-manager.enabled": "auto"}
NATIVE = (*ON, "--set-string", "postrender.options.cert-manager.enabled=auto")
INSTALLED = ("--api-versions", "v1", "--api-versions", "cert-manager.io/v1")
GENERATED = """{{- $ca := genCA "ca" 3650 }}
{{- $leaf := genSignedCert "s" nil (list "heron.ns.svc") 3650 $ca }}
"""


def chart(folder, setting="{{ .Values.setting | default `a` }}"):
    """A chart that generates a certificate. Its checksum runs genCA again, as many charts' do."""
    pair = {"tls.crt": "{{ b64enc $leaf.Cert }}", "tls.key": "{{ b64enc $leaf.Key }}"}
    server = workload(secret="heron-certs", envFrom=[{"configMapRef": {"name": "settings"}}])
    server["spec"]["template"]["metadata"]["annotations"] = {
        "checksum/tls": "{{ include `heron/templates/tls.yaml` . | sha256sum }}",
        "checksum/other": "ab" * 32,
    }
    tls = dump(configuration(webhook(bundle="{{ b64enc $ca.Cert }}")), secret(data=pair))
    settings = thing("v1", "ConfigMap", "settings", data={"setting": setting})
    files = {
        "Chart.yaml": "{apiVersion: v2, name: heron, version: 1.0.0}",
        "templates/tls.yaml": GENERATED + tls.replace("marsh", "ns"),
        "templates/server.yaml": dump(service(), server, settings),
    }
    return write(folder, files)


def kinds(objects):
    return {each["kind"] for each in objects}


def checksums(text):
    """The annotations of the Deployment's pod template."""
    (server,) = (each for each in load(text) if each["kind"] == "Deployment")
    return annotations(server["spec"]["template"])


def test_two_renders_are_equal_and_a_new_setting_still_replaces_the_pods(tmp_path):
    first, second = (template(chart(tmp_path), *NATIVE, *INSTALLED).stdout for _ in range(2))
    assert first == second
    assert kinds(load(first)) & {"Certificate", "Secret"} == {"Certificate"}
    changed = checksums(template(tmp_path, *NATIVE, *INSTALLED, "--set", "setting=b").stdout)
    assert changed["checksum/tls"] != checksums(first)["checksum/tls"]
    assert changed["checksum/other"] == "ab" * 32


def test_a_pod_with_another_random_input_keeps_its_checksum(tmp_path):
    text = template(chart(tmp_path, "{{ randAlpha 8 }}"), *NATIVE, *INSTALLED).stdout
    assert not checksums(text)["checksum/tls"].startswith("inputs-")


def test_without_cert_manager_nothing_changes(tmp_path):
    objects = load(template(chart(tmp_path), *NATIVE, "--api-versions", "v1").stdout)
    assert kinds(objects) & {"Certificate", "Secret"} == {"Secret"}
    assert "cert-manager-refused" not in str(objects)


def test_the_plugin_reads_the_api_versions_from_its_environment(tmp_path):
    folder, installed = chart(app_in(tmp_path)), {"KUBE_API_VERSIONS": "v1,cert-manager.io/v1"}
    first, second = (generate(folder, env=installed, options=AUTO) for _ in range(2))
    assert first == second
    assert "Certificate" in kinds(first)
    assert "Certificate" not in kinds(generate(folder, options=AUTO))


def release(issue=minted, days=(0, 365)):
    ca = issue(None, None, days)
    leaf = issue("heron.marsh.svc", ca, days)
    pair = {"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    webhook_configuration = configuration(webhook(bundle=pki.encoded(ca.pem)))
    return [webhook_configuration, service(), secret(data=pair), workload(secret="heron-certs")]


@pytest.mark.parametrize(
    ("given", "has_cert_manager", "is_converted"),
    [
        ({}, True, True),
        ({}, False, False),
        ({}, None, False),
        ({"issue": pki.issue}, True, False),
        ({"days": (-1, 365)}, True, False),
    ],
)
def test_a_deploy_converts_only_what_helm_has_just_generated(given, has_cert_manager, is_converted):
    result = Upgraded(release(**given), "", options=AUTO, has_cert_manager=has_cert_manager)
    assert bool(result.all("Certificate")) == is_converted
    assert "cert-manager-refused" not in result.ids


def test_a_cluster_that_cannot_be_asked_keeps_what_was_converted():
    deployed = Upgraded(release(), "", options=AUTO, has_cert_manager=True)
    assert Upgraded(release(), deployed.objects, options=AUTO).objects == deployed.objects


@pytest.mark.parametrize(("value", "is_converted"), [(True, True), (False, False), ("auto", False)])
def test_the_values_that_a_configuration_file_may_hold(value, is_converted):
    config = {"rules": {"cert-manager": {"enabled": value}}}
    output = postrender.render(dump(*release()), config=config).output
    assert ("Certificate" in kinds(load(output))) == is_converted


def test_no_other_value_and_no_other_rule():
    with pytest.raises(postrender.ConfigError, match="must be true, false or auto"):
        postrender.render("", options={"cert-manager.enabled": "automatic"})
    with pytest.raises(postrender.ConfigError, match="must be true or false"):
        postrender.render("", options={"self-heal.enabled": "auto"})
