from hashlib import sha256

import pytest

import postrender
from tests.support import pki
from tests.support.live import Upgraded
from tests.support.manifests import (
    CORPUS,
    HOOK,
    Rendered,
    annotations,
    configuration,
    container,
    needs_corpus,
    permission,
    sample,
    secret,
    service,
    thing,
    webhook,
    without_hooks,
    workload,
)
from tests.support.programs import ROOT, helm, run

ON = {"cert-manager.enabled": True}
HOST = "heron.marsh.svc"
SOURCE = "cert-manager.io/inject-ca-from"
CA = pki.issue()
BUNDLE = pki.encoded(CA.pem)
LEAF = pki.issue("old.example", CA)
SECRET = "heron-certs-issued-c6184b39"
PAIR = {"server.crt": pki.encoded(LEAF.pem), "server.key": pki.encoded(LEAF.key_pem)}


def convert(*given, hooks="helm", **options):
    """Renders the objects with cert-manager turned on, and these options of it."""
    options = ON | {f"cert-manager.{key}": value for key, value in options.items()}
    return Rendered(*given, hooks=hooks, options=options)


def convert_rendered_pair(*others, data=PAIR, server=None, **options):
    """Converts a webhook whose Secret and caBundle come with the render, beside `others`."""
    release = [configuration(webhook(bundle=BUNDLE)), service(), secret(data=data)]
    return convert(*release, server or workload(secret="heron-certs"), *others, **options)


def secret_volume(result):
    """The `secret` of the server's first volume."""
    return result.one("Deployment")["spec"]["template"]["spec"]["volumes"][0]["secret"]


def files(result):
    """By file name in the server's volume, the Secret's key that it holds."""
    return {item["path"]: item["key"] for item in secret_volume(result)["items"]}


def render(chart):
    return run(helm(4), "template", "heron", ROOT / "tests/charts" / chart, "-n", "marsh").stdout


def test_a_rendered_secret_is_replaced_by_objects_with_fixed_names():
    client = webhook(bundle=BUNDLE)["clientConfig"]
    conversion = {"conversion": {"webhook": {"clientConfig": client}}}
    result = convert_rendered_pair(
        thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c", spec=conversion),
        thing("apiregistration.k8s.io/v1", "APIService", "a", spec=client),
    )
    assert result.names("Issuer") == ["heron-certs-self-signed", "heron-certs-issued-ca"]
    assert result.names("Certificate") == ["heron-certs-issued-ca", "heron-certs-issued"]
    assert result.all("Certificate")[1]["spec"]["dnsNames"] == [HOST, "old.example"]
    assert files(result) == {"server.crt": "tls.crt", "server.key": "tls.key"}
    assert (
        secret_volume(result)["secretName"]
        == SECRET
        == result.all("Certificate")[1]["spec"]["secretName"]
    )
    for kind in ("Configuration", "Definition", "APIService"):
        assert annotations(result.one(kind))[SOURCE] == "marsh/heron-certs-issued"
    assert result.all("Secret") == []
    assert BUNDLE not in result.text
    assert result.names("Configuration") == ["hooks"]
    assert result.policies == ["Fail"]


@pytest.mark.parametrize("key", ["rootCA.pem", "ca.pem", "root-cert.pem", "webhook-ca.crt"])
def test_the_cas_key_is_told_from_the_servers(key):
    assert files(convert_rendered_pair(data={**PAIR, key: BUNDLE}))[key] == "ca.crt"


def test_two_renders_give_the_same_bytes():
    first, second = (convert(render("render-time")).text for _ in range(2))
    assert first == second
    assert "LS0tLS1" not in first


def test_a_hash_of_the_template_is_proved_and_another_is_named():
    stored = "apiVersion: v1\nkind: Secret\nmetadata: {name: heron-certs}\ndata: " + str(PAIR)
    server = workload(secret="heron-certs")
    marks = {
        "checksum/file": sha256(f"\n{stored}\n".encode()).hexdigest(),
        "checksum/other": "ab" * 32,
    }
    server["spec"]["template"]["metadata"]["annotations"] = marks
    others = Rendered(
        configuration(webhook(bundle=BUNDLE)), service(), server, only=["self-heal"]
    ).text
    result = convert(f"{others}---\n# Source: c/templates/secret.yaml\n{stored}\n")
    assert list(annotations(result.one("Deployment")["spec"]["template"])) == ["checksum/other"]
    assert "checksum/other" in result.message("checksum-may-drift")


def test_certgens_jobs_go_with_the_rbac_that_only_they_use():
    result = convert(render("certgen"))
    assert not any(HOOK in annotations(each) for each in result.objects)
    assert len(result.all("ServiceAccount")) == 1
    assert files(result) == {"ca": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
    assert result.names("Configuration") == Rendered(render("certgen")).names("Configuration")


def certgen(*patch_flags):
    """A webhook and its server, with kube-webhook-certgen's two hook Jobs."""
    hook_annotations = {HOOK: "post-install,post-upgrade"}
    create = ("create", "--host=heron,127.0.0.1", "--secret-name=heron-certs", "--key-name=k")
    patch = ("patch", "--webhook-name=hooks", "--secret-name=heron-certs", *patch_flags)
    jobs = [
        workload(*w, kind="Job", name=w[0], annotations=hook_annotations) for w in (create, patch)
    ]
    return [configuration(), service(), workload(secret="heron-certs"), *jobs, *permission()]


def test_what_certgens_flags_say_is_carried_over():
    result = Rendered(*certgen("--patch-failure-policy=Fail"), only=["cert-manager"])
    spec = result.all("Certificate")[1]["spec"]
    assert spec["dnsNames"] == [HOST, "heron"]
    assert spec["ipAddresses"] == ["127.0.0.1"]
    assert files(result)["k"] == "tls.key"
    assert result.policies == ["Fail"]
    assert result.names("ClusterRole") == ["heron"]


def test_sparks_job_is_converted_together_with_self_heal():
    result = Rendered(sample("cert-jobs"), options=ON | {"self-heal.enabled": True})
    assert result.all("Job") == []
    assert files(result) == {
        "ca-cert.pem": "ca.crt",
        "server-cert.pem": "tls.crt",
        "server-key.pem": "tls.key",
    }
    assert "livenessProbe" in container(result.one("Deployment"))
    advice = {f.id: f.remedy for f in postrender.check(sample("cert-jobs"))}
    assert "cert-manager.enabled=true and self-heal" in advice["certificate-never-renewed"]
    assert "cert-manager.enabled=true and self-heal" in advice["cert-rotation-hook"]


def test_the_issuer_and_duration_options_reach_the_certificate():
    result = convert_rendered_pair(issuer="corporate", issuerKind="ClusterIssuer", duration="2160h")
    spec = result.one("Certificate")["spec"]
    assert spec["issuerRef"] == {"kind": "ClusterIssuer", "name": "corporate"}
    assert spec["duration"] == "2160h"
    assert result.all("Issuer") == []
    with pytest.raises(postrender.ConfigError, match="number of hours"):
        convert_rendered_pair(duration="90d")


@pytest.mark.parametrize("issuer", ["corporate.", "corporate-", "a..b", "a.-b", "Corporate"])
def test_an_issuer_that_no_object_could_be_named_is_refused(issuer):
    with pytest.raises(postrender.ConfigError, match="must be an object's name"):
        convert_rendered_pair(issuer=issuer)


def test_listed_keys_and_variables_are_followed():
    reference = {"name": "heron-certs", "key": "ca.pem"}
    listed = {"secretName": "heron-certs", "items": [{"key": "server.key", "path": "k"}]}
    server = workload(
        volumes=[{"name": "v", "secret": listed}],
        env=[{"name": "C", "valueFrom": {"secretKeyRef": reference}}],
    )
    result = convert_rendered_pair(
        server=server, data=PAIR | {"ca.key": pki.encoded(CA.key_pem), "ca.pem": BUNDLE}
    )
    assert files(result) == {"k": "tls.key"}
    followed = container(result.one("Deployment"))["env"][0]["valueFrom"]["secretKeyRef"]
    assert followed == {"name": SECRET, "key": "ca.crt"}


def server_with_volume(**fields):
    """A server with the Secret as a volume. `fields` say how its container uses that."""
    return workload(volumes=[{"name": "v", "secret": {"secretName": "heron-certs"}}], **fields)


def server_that_copies_at_start():
    """A server that mounts the Secret only in an init container."""
    server, copier = server_with_volume(), container(workload(secret="heron-certs"))
    server["spec"]["template"]["spec"]["initContainers"] = [copier]
    return server


def reader_role(annotations=None):
    """A Role that may read the Secret by its name."""
    rules = [{"resources": ["secrets"], "resourceNames": ["heron-certs"], "verbs": ["get"]}]
    return thing("rbac.authorization.k8s.io/v1", "Role", "reader", annotations, rules=rules)


def test_a_role_for_helm_test_is_no_reason_to_refuse():
    assert convert_rendered_pair(reader_role({HOOK: "test"})).all("Certificate")


def test_a_secret_that_the_vendors_tool_reads_by_name_is_refused():
    own = configuration(webhook("linkerd-proxy-injector.linkerd.io", bundle=BUNDLE))
    result = convert(own, service(), secret(data=PAIR), workload(secret="heron-certs"))
    assert "by its name" in result.message("cert-manager-refused")


SERVER_KEY = {"secretKeyRef": {"name": "heron-certs", "key": "server.key"}}


@pytest.mark.parametrize(
    ("reason", "given", "others"),
    [
        ("needs the CA's key", {"data": PAIR | {"ca.key": pki.encoded(CA.key_pem)}}, []),
        (
            "needs the CA's key",
            {"data": {"tls.crt": BUNDLE, "tls.key": pki.encoded(CA.key_pem)}},
            [],
        ),
        ("also holds token", {"data": PAIR | {"token": "eA=="}}, []),
        (
            "also signed Secret/client",
            {},
            [secret("client", data={"tls.crt": pki.encoded(pki.issue("c", CA).pem)})],
        ),
        (
            "also trusted by ConfigMap/trust",
            {},
            [thing("v1", "ConfigMap", "trust", data={"ca": CA.pem.decode()})],
        ),
        (
            "cannot be followed",
            {"server": workload("--tls-secret=heron-certs", secret="heron-certs")},
            [],
        ),
        (
            "cannot be followed",
            {
                "server": workload(
                    secret="heron-certs", envFrom=[{"secretRef": {"name": "heron-certs"}}]
                )
            },
            [],
        ),
        (
            "cannot be followed",
            {},
            [thing("x/v1", "Monitor", "heron-certs", spec={"secret": {"name": "heron-certs"}})],
        ),
        ("cannot be changed", {}, [workload(kind="Job", name="once", secret="heron-certs")]),
        ("cannot be followed", {}, [reader_role()]),
        (
            "through a subPath",
            {"server": server_with_volume(volumeMounts=[{"name": "v", "subPath": "server.crt"}])},
            [],
        ),
        (
            "into an environment variable",
            {"server": server_with_volume(env=[{"name": "K", "valueFrom": SERVER_KEY}])},
            [],
        ),
        ("only in an init container", {"server": server_that_copies_at_start()}, []),
        ("already has an object", {}, [secret("heron-certs-issued")]),
        ("already has an object", {}, [secret(SECRET)]),
        (
            "before it would be issued",
            {},
            [
                workload(
                    kind="Job", name="a", secret="heron-certs", annotations={HOOK: "pre-install"}
                )
            ],
        ),
        ("does not mount the Secret", {"server": workload("--tls-secret=heron-certs")}, []),
    ],
)
def test_an_unsafe_conversion_is_refused_with_its_reason(reason, given, others):
    result = convert_rendered_pair(*others, **given)
    assert reason in result.message("cert-manager-refused")
    assert "cert-manager" not in {change.rule for change in result.changes}


@pytest.mark.parametrize(
    ("text", "hooks", "reason"),
    [
        (sample("empty-secret"), "helm", "a controller"),
        (sample("rendered-config"), "helm", "a controller"),
        (without_hooks(sample("cert-jobs")), "hidden", "hidden"),
    ],
    ids=["empty-secret", "rendered-config", "hidden"],
)
def test_a_controllers_certificate_and_hidden_hooks_are_refused(text, hooks, reason):
    result = convert(text, hooks=hooks)
    assert reason in result.message("cert-manager-refused")
    assert result.text == Rendered(text, hooks=hooks).text


def test_a_chart_that_uses_cert_manager_is_left_in_silence():
    text = render("cert-manager")
    assert "cert-manager-refused" not in convert(text).ids
    assert convert(text).text == Rendered(text, hooks="helm").text


def test_a_cluster_without_cert_manager_stops_the_deploy():
    with pytest.raises(postrender.RefusalError, match="Install cert-manager first"):
        Upgraded(certgen(), "", options=ON, has_cert_manager=False)


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "charts/ingress-nginx",
        "charts/aws-load-balancer-controller",
        "operators/appmesh-controller",
        "operators/kube-green",
        "spark/1.0.5",
        "spark/1.3.2",
    ],
)
def test_real_charts_are_converted(name):
    text = (CORPUS / f"{name}.yaml").read_text()
    result = convert(text)
    assert len(result.all("Certificate")) == 2
    assert result.ids.isdisjoint(
        {"cert-manager-refused", "render-time-certificate", "certificate-lacks-name"}
    )
    assert result.names("WebhookConfiguration") == Rendered(text, hooks="helm").names(
        "WebhookConfiguration"
    )


def release_with_lifetime(days, host=HOST, **fields):
    """A release whose rendered certificate is valid for this many days."""
    leaf = pki.issue(host, CA, (0, days))
    pair = {"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    webhooks = configuration(webhook(bundle=BUNDLE, **fields))
    return [webhooks, service(), secret(data=pair), workload(secret="heron-certs")]


@pytest.mark.parametrize(
    ("release", "options", "durations"),
    [
        (release_with_lifetime(30), {}, ["87600h", "8760h"]),
        (release_with_lifetime(3650), {}, ["175200h", "87600h"]),
        (release_with_lifetime(3650 + 1 / 86400), {}, ["175200h", "87600h"]),
        (release_with_lifetime(3650), {"duration": "2160h"}, ["87600h", "2160h"]),
        (release_with_lifetime(3650), {"issuer": "corporate"}, ["87600h"]),
        (certgen(), {}, ["1752000h", "876000h"]),
        (certgen(), {"issuer": "corporate"}, ["8760h"]),
    ],
)
def test_the_certificate_lasts_as_long_as_the_chart_asked(release, options, durations):
    issued = convert(*release, **options).all("Certificate")
    assert [each["spec"]["duration"] for each in issued] == durations


def test_other_names_or_another_issuer_replace_the_pods():
    results = [
        convert(*release_with_lifetime(365)),
        convert(*release_with_lifetime(365, "admission.marsh.svc")),
        convert(*release_with_lifetime(365), issuer="corporate"),
    ]
    assert len({secret_volume(each)["secretName"] for each in results}) == 3
    assert convert(*release_with_lifetime(900)).one("Deployment") == results[0].one("Deployment")


def test_a_webhook_that_would_block_its_own_certificate_is_refused():
    on_secrets = {"apiGroups": [""], "resources": ["secrets"], "operations": ["CREATE"]}
    blocking = convert(*release_with_lifetime(365, rule=on_secrets, failurePolicy="Fail"))
    assert "fails closed on secrets in marsh" in blocking.message("cert-manager-refused")
    assert convert(*release_with_lifetime(365, rule=on_secrets)).all("Certificate")


def test_a_pair_whose_ca_the_server_copies_is_converted():
    release = [configuration(), *release_with_lifetime(365)[1:], *permission()]
    result = convert(*release)
    assert result.all("Secret") == []
    assert result.warnings == set()
    assert annotations(result.one("Configuration"))[SOURCE] == "marsh/heron-certs-issued"
