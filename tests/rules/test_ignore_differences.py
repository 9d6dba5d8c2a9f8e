import pytest

import postrender
from tests.support import pki
from tests.support.manifests import (
    CA,
    HOOK,
    IGNORE,
    Rendered,
    annotations,
    certificate,
    configuration,
    dump,
    permission,
    pointers,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)

SYNC = "argocd.argoproj.io/sync-options"
BUNDLE = "/webhooks/0/clientConfig/caBundle"
KEY = pki.encoded(b"a private key")


def run(*given, options=None):
    """Renders the objects with only ignore-differences."""
    return Rendered(*given, only=["ignore-differences"], options=options)


def run_with_secret(mounted, bundle=None, *others, options=None):
    """Renders a webhook with this caBundle, whose server mounts the Secret `mounted`."""
    return run(
        configuration(webhook(bundle=bundle)),
        service(),
        workload(secret=mounted["metadata"]["name"]),
        mounted,
        *others,
        options=options,
    )


PLACEHOLDERS_ONLY = {"ignore-differences.placeholdersOnly": True}


def test_with_placeholders_only_a_bundle_that_the_chart_leaves_out_is_not_listed():
    given = configuration(webhook(bundle="Cg=="), webhook("absent"))
    assert len(pointers(run(given).one("Configuration"))) == 2
    assert pointers(run(given, options=PLACEHOLDERS_ONLY).one("Configuration")) == [BUNDLE]


@pytest.mark.parametrize(("data", "listed"), [({}, []), ({"tls.crt": ""}, ["/data"])])
def test_with_placeholders_only_a_secret_without_keys_is_not_listed(data, listed):
    given = thing("v1", "Secret", "tls", data=data)
    assert pointers(run_with_secret(given).one("Secret")) == ["/data"]
    assert pointers(run_with_secret(given, options=PLACEHOLDERS_ONLY).one("Secret")) == listed


def test_with_placeholders_only_an_empty_configuration_is_not_listed():
    given = sample("empty-secret")
    assert pointers(Rendered(given).one("MutatingWebhookConfiguration")) == ["/webhooks"]
    result = Rendered(given, options=PLACEHOLDERS_ONLY)
    assert pointers(result.one("MutatingWebhookConfiguration")) == []


@pytest.mark.parametrize("bundle", [None, "", "Cg==", "IA==", " "])
def test_a_blank_bundle_is_annotated_and_removed(bundle):
    result = run(configuration(webhook(bundle=bundle), webhook("real", bundle=CA)))
    assert pointers(result.one("Configuration")) == [BUNDLE]
    assert [each["clientConfig"].get("caBundle") for each in result.webhooks] == [None, CA]
    assert ("cleared-on-adoption" in result.ids) == (bundle is not None)


@pytest.mark.parametrize("bundle", [CA, "${CA_BUNDLE}", "<path:secret/ca#pem>"])
def test_a_real_bundle_or_a_later_tools_marker_is_left(bundle):
    assert run(configuration(webhook(bundle=bundle))).unchanged


def test_an_existing_annotation_is_merged_and_a_broken_one_is_an_error():
    result = run(configuration(annotations={IGNORE: "jsonPointers: [/a]\nother: kept"}))
    assert (
        annotations(result.one("Configuration"))[IGNORE]
        == f"jsonPointers:\n- /a\n- {BUNDLE}\nother: kept\n"
    )
    with pytest.raises(postrender.InputError, match="jsonPointers list"):
        run(configuration(annotations={IGNORE: "- /a"}))


def test_sparks_empty_secret_is_ignored_and_loses_its_placeholders():
    kept = run(sample("empty-secret")).one("Secret")
    assert kept["data"] == {}
    assert pointers(kept) == ["/data"]
    assert annotations(kept)[SYNC] == "ServerSideApply=true"


@pytest.mark.parametrize(
    "fields", [{"data": None}, {"stringData": {"tls.crt": ""}}, {"data": {"ca.crt": "Cg=="}}]
)
def test_every_spelling_of_an_empty_secret_becomes_empty_data(fields):
    kept = run_with_secret(secret(annotations={SYNC: "Prune=false"}, **fields)).one("Secret")
    assert kept["data"] == {}
    assert (kept.get("stringData") or {}) == {}
    assert annotations(kept)[SYNC] == "Prune=false,ServerSideApply=true"


def test_a_secret_without_data_is_only_annotated():
    kept = run_with_secret(secret()).one("Secret")
    assert "data" not in kept
    assert list(annotations(kept)) == [IGNORE]


def test_required_keys_and_real_values_stay():
    empty = {"tls.crt": "", "tls.key": ""}
    result = run_with_secret(secret(type="kubernetes.io/tls", data={**empty, "ca.crt": ""}))
    assert result.one("Secret")["data"] == empty
    assert result.warnings == {"placeholder-wipes-certificate"}
    mixed = run_with_secret(secret(data={"token": KEY, "ca.crt": ""})).one("Secret")
    assert mixed["data"] == {"token": KEY}
    assert pointers(mixed) == ["/data/ca.crt"]
    listed = workload(
        volumes=[
            {"name": "v", "secret": {"secretName": "heron-certs", "items": [{"key": "tls.crt"}]}}
        ]
    )
    assert run(configuration(), service(), listed, secret(data=empty)).one("Secret")["data"] == {
        "tls.crt": ""
    }


def test_unrelated_secrets_are_left():
    password, unmounted = (
        secret("login", data={"password": ""}),
        secret("web-tls", data={"tls.crt": ""}),
    )
    assert run_with_secret(password, None, unmounted).all("Secret") == [password, unmounted]


def test_render_time_certificates_are_ignored_on_request_together_or_not_at_all():
    client = webhook(bundle=CA)["clientConfig"]
    others = (
        thing(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "c",
            spec={"conversion": {"webhook": {"clientConfig": client}}},
        ),
        thing("apiregistration.k8s.io/v1", "APIService", "a", spec=client),
    )
    data = {"tls.crt": KEY, "tls.key": KEY}
    default = run_with_secret(secret(data=data), CA, *others)
    assert default.unchanged
    assert default.warnings == {"render-time-certificate"}
    assert "cert-manager.enabled=true" in default.message("render-time-certificate")
    options = {"ignore-differences.renderTime": True}
    result = run_with_secret(secret(data=data), CA, *others, options=options)
    assert "partial sync" in result.message("render-time-certificate")
    expected = [
        [BUNDLE],
        ["/data"],
        ["/spec/conversion/webhook/clientConfig/caBundle"],
        ["/spec/caBundle"],
    ]
    assert [pointers(each) for each in result.objects if pointers(each)] == expected
    hook = run_with_secret(
        secret(data=data, annotations={HOOK: "pre-upgrade"}), CA, *others, options=options
    )
    assert hook.unchanged
    assert hook.warnings == {"render-time-certificate"}
    assert run_with_secret(
        secret(data=data, annotations={"postrender/skip": "ignore-differences"}),
        CA,
        *others,
        options=options,
    ).unchanged


INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}


@pytest.mark.parametrize(
    ("marks", "others"),
    [
        (INJECT, [certificate()]),
        (None, [workload("patch", "--webhook-name=hooks", "--secret-name=s", kind="Job")]),
    ],
)
def test_a_throwaway_ca_is_a_placeholder_where_something_else_fills_the_field(marks, others):
    result = run(configuration(webhook(bundle=CA), annotations=marks), *others)
    assert pointers(result.one("Configuration")) == [BUNDLE]
    assert "caBundle" not in result.webhooks[0]["clientConfig"]


@pytest.mark.parametrize(
    ("source", "others"),
    [("marsh/heron", []), ("/heron", [certificate()]), ("none", [certificate()])],
)
def test_an_annotation_alone_is_no_proof_of_injection(source, others):
    marks = {"cert-manager.io/inject-ca-from": source}
    assert run(configuration(webhook(bundle=CA), annotations=marks), *others).unchanged


@pytest.mark.parametrize(("sibling", "is_throwaway"), [(None, True), (CA, False)])
def test_a_ca_beside_an_empty_secret_and_a_blank_bundle(sibling, is_throwaway):
    conversion = {"conversion": {"webhook": {"clientConfig": webhook(bundle=CA)["clientConfig"]}}}
    definition = thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c", spec=conversion)
    result = run_with_secret(secret(), sibling, definition)
    client = result.one("Definition")["spec"]["conversion"]["webhook"]["clientConfig"]
    assert ("caBundle" not in client) == is_throwaway


def test_no_repair_is_promised_for_a_hook():
    hook = configuration(webhook(bundle=""), annotations={HOOK: "pre-install,pre-upgrade"})
    assert run(hook).warnings == {"placeholder-wipes-certificate"}
    found = {each.id: each for each in postrender.check(dump(hook))}
    assert "cannot prevent" in found["placeholder-wipes-certificate"].message
    refills = workload(kind="Job", annotations={HOOK: "post-upgrade"})
    assert run(hook, refills, *permission()).warnings == set()


def test_an_empty_configuration_is_ignored_where_the_release_may_fill_it():
    empty = configuration() | {"webhooks": []}
    assert run(empty).unchanged
    assert pointers(run(empty, *permission()).one("Configuration")) == ["/webhooks"]


@pytest.mark.parametrize(
    ("hooks", "value", "stays"),
    [("argocd", False, False), ("argocd", True, True), ("helm", False, True)],
)
def test_a_default_that_the_api_server_drops_is_removed_under_argocd(hooks, value, stays):
    spec = {**webhook()["clientConfig"], "insecureSkipTLSVerify": value}
    result = Rendered(thing("apiregistration.k8s.io/v1", "APIService", "a", spec=spec), hooks=hooks)
    assert ("insecureSkipTLSVerify" in result.one("APIService")["spec"]) == stays


@pytest.mark.parametrize(
    ("has_key", "age", "is_rendered_now", "warns"),
    [
        (True, 0, True, True),
        (True, 9, False, True),
        (True, 9, True, False),
        (False, 0, True, False),
    ],
)
def test_a_certificate_that_stays_the_same_is_no_warning(has_key, age, is_rendered_now, warns):
    ca = pki.issue()
    leaf = pki.issue("heron.marsh.svc", ca, (-age, 90))
    pair = {"tls.crt": leaf.pem, "tls.key": leaf.key_pem} if has_key else {}
    data = {key: pki.encoded(value) for key, value in {"ca.crt": ca.pem, **pair}.items()}
    marks = {"postrenderer.helm.sh/postrender-filename": "t.yaml"} if is_rendered_now else None
    result = run_with_secret(secret(data=data, annotations=marks), data["ca.crt"])
    assert result.warnings == ({"render-time-certificate"} if warns else set())


def test_an_injected_field_keeps_a_ca_whose_certificate_is_rendered():
    release = [configuration(webhook(bundle=CA), annotations=INJECT), secret(data={"ca.crt": CA})]
    assert run(*release).unchanged


@pytest.mark.parametrize("bundle", ["Cg==", CA])
def test_an_apiservice_needs_no_admission_webhook_beside_it(bundle):
    spec = webhook(bundle=bundle)["clientConfig"]
    api = thing("apiregistration.k8s.io/v1", "APIService", "a", INJECT, spec=spec)
    result = run(
        api, certificate(), service(), workload(secret="heron-certs"), secret(data={"tls.crt": ""})
    )
    assert "caBundle" not in result.one("APIService")["spec"]
    assert [pointers(result.one(kind)) for kind in ("APIService", "Secret")] == [
        ["/spec/caBundle"],
        ["/data"],
    ]


def test_the_api_servers_own_service_needs_no_ca():
    client = {"service": {"name": "kubernetes", "namespace": "default"}, "caBundle": None}
    assert run(configuration(webhook(clientConfig=client))).unchanged


@pytest.mark.parametrize(
    "given", [{}, {"options": {"failure-policy.policy": "Ignore"}}, {"skip": ["fail-on-error"]}]
)
def test_a_renamed_registration_is_owned_and_its_webhooks_are_ignored(given):
    owned = Rendered(sample("cert-jobs"), **given).one("WebhookConfiguration")
    assert pointers(owned) == ["/webhooks"]
    assert "webhooks" not in owned


def test_the_expiry_date_is_named_when_a_certificate_is_ignored():
    ca = pki.issue()
    leaf = pki.issue("heron.marsh.svc", ca)
    options = {"ignore-differences.renderTime": True}
    result = run_with_secret(
        secret(data=pki.secret_data(ca, leaf)), pki.encoded(ca.pem), options=options
    )
    day = f"{leaf.certificate.not_valid_after_utc:%Y-%m-%d}"
    assert day in result.message("render-time-certificate")


@pytest.mark.parametrize("bundle", [None, "Y2E="])
def test_a_policy_that_the_controller_sets_is_ignored(bundle):
    own = [
        webhook("rev.validation.istio.io", bundle=bundle, failurePolicy="Fail"),
        webhook("validation.istio.io", bundle=bundle),
    ]
    result = Rendered(configuration(*own), hooks="argocd")
    bundles = [] if bundle else [f"/webhooks/{index}/clientConfig/caBundle" for index in (0, 1)]
    assert pointers(result.one("Configuration")) == [*bundles, "/webhooks/1/failurePolicy"]
    assert result.policies == ["Fail", "Ignore"]


def selector_without(*keys):
    """A label selector that requires each of these labels to be absent."""
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in keys]}


@pytest.mark.parametrize(
    ("fields", "ends"),
    [
        ({"namespaceSelector": selector_without("skip")}, ["/2", "/1"]),
        ({"namespaceSelector": selector_without("skip", "control-plane")}, ["/2"]),
        ({"namespaceSelector": {"matchLabels": {"a": "b"}}}, [""]),
        ({"namespaceSelector": {}}, [""]),
        ({}, []),
    ],
)
def test_the_terms_that_aks_appends_are_ignored_on_request(fields, ends):
    own = configuration(webhook(bundle="Y2E=", **fields))
    result = Rendered(own, options={"ignore-differences.aksSelectors": True})
    start = "/webhooks/0/namespaceSelector/matchExpressions"
    assert pointers(result.one("Configuration")) == [start + end for end in ends]
    assert pointers(Rendered(own).one("Configuration")) == []
