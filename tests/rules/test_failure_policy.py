from copy import deepcopy

import pytest

import postrender
from tests.support.live import Upgraded
from tests.support.manifests import (
    BIRDS,
    CA,
    HOOK,
    PODS,
    Rendered,
    annotations,
    certificate,
    configuration,
    container,
    injector,
    permission,
    sample,
    secret,
    service,
    thing,
    webhook,
    working_server,
    workload,
)

NAME = "kubernetes.io/metadata.name"
SYSTEM = ["kube-node-lease", "kube-public", "kube-system"]
LABELLED = {"matchLabels": {"inject": "yes"}}
NEST = thing("birds.example/v1", "Nest", "n")


def run(*given, hooks="helm", server=None, writes_ca=True, **options):
    """Renders the objects beside a Service and a server, with only failure-policy."""
    options = {f"failure-policy.{key}": value for key, value in options.items()}
    return Rendered(
        *given,
        service(),
        server or workload(),
        *(permission() if writes_ca else ()),
        only=["failure-policy"],
        options=options,
        hooks=hooks,
    )


def excluding(*values, key=NAME):
    """A label selector that leaves out these values of `key`."""
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": list(values)}]}


@pytest.mark.parametrize(
    "safe",
    [
        webhook(),
        webhook(rule=PODS, objectSelector={"matchLabels": {"inject": "yes"}}),
        webhook("w.sparkoperator.k8s.io", PODS, namespaceSelector=LABELLED),
    ],
)
def test_auto_sets_fail_where_that_is_safe(safe):
    assert run(configuration(safe)).policies == ["Fail"]


@pytest.mark.parametrize(
    ("release", "victim"),
    [
        (
            [configuration(webhook(rule=PODS, namespaceSelector=excluding("marsh")))],
            "pods in kube-system",
        ),
        ([configuration(webhook(rule=PODS, namespaceSelector=excluding(*SYSTEM)))], "its own pods"),
        (
            [configuration(webhook(rule=PODS, objectSelector={"matchLabels": {"app": "heron"}}))],
            "its own pods",
        ),
        ([configuration(webhook(rule={**PODS, "resources": ["nodes"]}))], "nodes"),
        ([configuration(), NEST], "own Nest objects"),
        (
            [
                configuration(webhook(rule=PODS, namespaceSelector={"matchLabels": {"a": "b"}})),
                thing("v1", "Namespace", "marsh")
                | {"metadata": {"name": "marsh", "labels": {"a": "b"}}},
            ],
            "its own pods",
        ),
    ],
)
def test_auto_refuses_what_would_lock_up(release, victim):
    result = run(*release)
    assert result.unchanged
    assert victim in result.message("fail-closed-refused")


def test_delete_only_and_fail_closed_webhooks_are_left():
    closed = {
        key: value for key, value in webhook("closed", PODS).items() if key != "failurePolicy"
    }
    assert run(configuration(webhook(rule={**BIRDS, "operations": ["DELETE"]}), closed)).unchanged


def test_siblings_wait_for_a_ca_that_arrives_after_the_releases_objects():
    def siblings(bundle):
        return configuration(
            webhook(bundle=bundle),
            webhook("eggs.birds.example", {**BIRDS, "resources": ["eggs"]}, bundle),
        )

    assert run(siblings(None), NEST).policies == ["Ignore", "Ignore"]
    assert run(siblings(CA), NEST).policies == ["Ignore", "Fail"]


def test_fail_adds_the_exclusions_and_keeps_the_charts_own():
    result = run(configuration(webhook(rule=PODS, namespaceSelector=excluding("x"))), policy="Fail")
    assert result.policies == ["Fail"]
    terms = result.webhooks[0]["namespaceSelector"]["matchExpressions"]
    assert [term["values"] for term in terms] == [["x"], [*SYSTEM, "marsh"]]


@pytest.mark.parametrize("options", [{"policy": "Fail"}, {"webhooks": ["w.*"]}])
def test_a_demand_that_cannot_be_met_is_fatal(options):
    with pytest.raises(postrender.RefusalError, match="nodes"):
        run(configuration(webhook(rule={**PODS, "resources": ["nodes"]})), **options)


def test_webhooks_are_chosen_by_name():
    two = configuration(webhook("first.example"), webhook("second.example"))
    assert run(two, webhooks="second.*").policies == ["Ignore", "Fail"]
    assert run(two, webhooks="hooks").policies == ["Fail", "Fail"]
    with pytest.raises(postrender.ConfigError, match=r"did you mean 'second\.example'"):
        run(two, webhooks="secnod.example")


@pytest.mark.parametrize(
    ("before", "options", "flag"),
    [
        ("Fail", {"policy": "Ignore"}, "Ignore"),
        ("Ignore", {}, "Fail"),
        ("Ignore", {"webhooks": "a.*"}, ""),
    ],
)
def test_certgens_flag_keeps_in_step(before, options, flag):
    words = ["patch", "--webhook-name=hooks", "--secret-name=s", f"--patch-failure-policy={before}"]
    job = workload(*words, kind="Job", annotations={HOOK: "post-install,post-upgrade"})
    result = run(
        configuration(*(webhook(f"{n}.birds.example", failurePolicy=before) for n in "ab")),
        job,
        **options,
    )
    assert container(result.one("Job"))["args"][-1] == f"--patch-failure-policy={flag}"


def role_that_may(verb, subject=None, account="other"):
    """A ClusterRole with this verb on the intercepted resource, and its binding."""
    rules = [{**BIRDS, "verbs": [verb]}]
    reference = {"kind": "ClusterRole", "name": "birds"}
    subjects = [subject or {"kind": "ServiceAccount", "name": account, "namespace": "marsh"}]
    rbac = "rbac.authorization.k8s.io/v1"
    return (
        thing(rbac, "ClusterRole", "birds", rules=rules),
        thing(rbac, "ClusterRoleBinding", "birds", roleRef=reference, subjects=subjects),
    )


def other_workload(kind="Deployment", hook=None):
    """A workload that is not the webhook's server, and runs as the ServiceAccount `other`."""
    made = workload(kind=kind, name="other", annotations=hook and {HOOK: hook})
    made["spec"]["template"]["spec"]["serviceAccountName"] = "other"
    made["spec"]["template"]["metadata"]["labels"] = {"app": "other"}
    return made


UPDATES = {**BIRDS, "operations": ["CREATE", "UPDATE"]}
GROUP = {"kind": "Group", "name": "system:serviceaccounts:marsh"}
USER = {"kind": "User", "name": "system:serviceaccount:marsh:other"}
RISKY = {
    "no label of theirs": [configuration(webhook(rule=PODS, namespaceSelector=LABELLED))],
    "would block pods, though": [
        configuration(webhook(rule=PODS, namespaceSelector=excluding("marsh", *SYSTEM)))
    ],
    "is a hook": [configuration(annotations={HOOK: "post-install,post-upgrade"})],
    "the hook Job/other may write": [
        configuration(webhook(rule=UPDATES)),
        other_workload("Job", "pre-upgrade"),
        *role_that_may("patch"),
    ],
    "hook Job/other": [
        configuration(),
        other_workload("Job", "pre-delete"),
        *role_that_may("create", GROUP),
    ],
    "Deployment/other may create": [
        configuration(),
        other_workload(),
        *role_that_may("create", USER),
    ],
    "comes with the render": [configuration(webhook(bundle=CA)), secret(data={"ca.crt": CA})],
    "cannot succeed": [
        configuration(),
        thing("networking.k8s.io/v1", "NetworkPolicy", "deny", spec={"podSelector": {}}),
    ],
}


@pytest.mark.parametrize("reason", RISKY)
def test_a_risk_keeps_ignore_until_the_user_asks_for_fail(reason):
    left = run(*RISKY[reason])
    assert left.unchanged
    assert reason in left.message("fail-closed-refused")
    assert "fail-closed-refused" not in left.warnings
    for request in ({"policy": "Fail"}, {"webhooks": "w.*"}):
        closed = run(*RISKY[reason], **request)
        assert closed.policies == ["Fail"]
        assert "are rejected" in closed.message("closed-on-request")


@pytest.mark.parametrize(
    "harmless",
    [
        [other_workload(), *role_that_may("patch")],
        [other_workload("Job", "pre-upgrade"), *role_that_may("get")],
        [other_workload("Job", "test"), *role_that_may("create")],
        [other_workload("Job", "test-success"), *role_that_may("create")],
        role_that_may("create", account="heron"),
        [other_workload(), *role_that_may("create", {"kind": "User", "name": "other"})],
    ],
)
def test_readers_tests_and_the_server_itself_are_no_risk(harmless):
    assert run(configuration(webhook(rule=UPDATES)), *harmless).policies == ["Fail"]


def test_an_account_that_no_visible_workload_uses_may_be_a_hidden_hooks():
    assert run(configuration(), *role_that_may("create")).policies == ["Fail"]
    assert run(configuration(), *role_that_may("create"), hooks="hidden").unchanged


def test_a_profiled_operator_that_still_fails_open_is_a_warning():
    unscoped = configuration(webhook("w.sparkoperator.k8s.io", PODS))
    assert run(unscoped).warnings == {"fail-closed-refused"}


@pytest.mark.parametrize(
    "words",
    [
        ["patch", "--webhook-name=hooks", "--secret-name=s", "--patch-failure-policy=Fail"],
        ["patch", "mutatingwebhookconfiguration", "hooks", "-p", '{"failurePolicy": "Fail"}'],
    ],
)
def test_nothing_is_reported_where_a_job_sets_fail(words):
    job = workload(*words, kind="Job", annotations={HOOK: "post-install,post-upgrade"})
    result = run(configuration(), NEST, job)
    assert result.unchanged
    assert result.findings == []


def test_a_webhook_without_rules_is_left_in_silence():
    result = run(configuration(webhook(rules=[])))
    assert result.unchanged
    assert result.findings == []


def test_plural_and_scope_come_from_the_definition():
    names = {"kind": "Goose", "plural": "geese"}
    spec = {"group": "birds.example", "scope": "Cluster", "names": names}
    definition = thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "d", spec=spec)
    geese = webhook(rule={**BIRDS, "resources": ["geese"]}, namespaceSelector=LABELLED)
    release = [configuration(geese), thing("birds.example/v1", "Goose", "g")]
    assert "own Goose objects" in run(*release, definition).message("fail-closed-refused")


def test_the_releases_namespace_may_carry_helms_label():
    own = webhook(rule=PODS, namespaceSelector={"matchLabels": {"name": "marsh"}})
    with pytest.raises(postrender.RefusalError, match="its own pods"):
        run(configuration(own), webhooks="w.*")


def test_a_plain_job_keeps_a_name_that_is_true_to_its_edited_flag():
    words = ["patch", "--webhook-name=hooks", "--secret-name=s", "--patch-failure-policy=Ignore"]
    result = Rendered(
        configuration(), workload(*words, kind="Job"), *working_server(), hooks="inert"
    )
    assert container(result.one("Job"))["args"][-1] == "--patch-failure-policy=Fail"


def test_a_profile_vouches_for_the_configuration_that_its_controller_names():
    outside = sample("rendered-config").replace("  selector:\n    app: spark-operator\n", "")
    assert Rendered(outside).policies == ["Fail", "Fail"]


def test_auto_sets_fail_for_the_releases_own_kinds_only():
    routes = configuration(webhook(rule={**BIRDS, "apiGroups": ["gateway.networking.k8s.io"]}))
    assert "another product's" in run(routes).message("fail-closed-refused")
    assert run(routes, webhooks="hooks").policies == ["Fail"]
    spec = {"group": "gateway.networking.k8s.io"}
    own = thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c", spec=spec)
    assert run(routes, own).policies == ["Fail"]


INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
OPENSHIFT = {"service.beta.openshift.io/inject-cabundle": "true"}


@pytest.mark.parametrize(
    ("marks", "others", "obstacle"),
    [
        (INJECT, [certificate("heron.marsh.svc")], ""),
        (INJECT, [], "only an annotation"),
        (OPENSHIFT, [], "only an annotation"),
        (INJECT | OPENSHIFT, [certificate("heron.marsh.svc")], "two-ca-injectors"),
        (None, [certificate("heron.marsh.svc")], "ca-never-filled"),
    ],
)
def test_auto_sets_fail_only_where_a_ca_will_arrive(marks, others, obstacle):
    server = workload(secret="heron-certs")
    result = run(configuration(annotations=marks), *others, server=server, writes_ca=False)
    assert result.policies == ["Ignore" if obstacle else "Fail"]
    assert obstacle in result.message("fail-closed-refused")


def test_setting_fail_says_what_an_outage_will_reject():
    both = webhook(rule={**BIRDS, "operations": ["CREATE", "UPDATE"]})
    (change,) = run(configuration(both)).changes
    assert "rejects requests to create or update nests while its server is down" in change.reason


def test_fail_does_not_make_webhooks_block_each_other():
    options = {"only": ["failure-policy"], "options": {"failure-policy.policy": "Fail"}}
    jay, kite = (injector(name, policy="Ignore") for name in ("jay", "kite"))
    together = Rendered(*jay, *kite, hooks="helm", **options)
    assert together.policies == ["Fail", "Fail"]
    assert together.warnings == set()
    beside = Upgraded(jay, jay, [*jay, injector("kite")[0]], namespace="jay", **options)
    assert beside.webhooks[0]["namespaceSelector"]["matchExpressions"][-1]["values"] == ["kite"]
    spared = Upgraded(jay, jay, [*jay, injector("kite", "jay")[0]], namespace="jay", **options)
    assert len(spared.webhooks[0]["namespaceSelector"]["matchExpressions"]) == 1
    with pytest.raises(postrender.RefusalError, match=r"heron\.kite\.svc"):
        Rendered(*jay, injector("kite")[0], options={"failure-policy.webhooks": "jay"})


@pytest.mark.parametrize("option", [{"policy": "Fail"}, {"webhooks": "*"}])
def test_fail_is_refused_even_on_request_where_calls_fail(option):
    chart = [configuration(webhook(failurePolicy="Ignore"))]
    key = chart[0]["metadata"]["name"], chart[0]["webhooks"][0]["name"]
    options = {f"failure-policy.{name}": value for name, value in option.items()}
    with pytest.raises(postrender.PostrenderError, match="Still fails open: connection refused"):
        Upgraded(chart, chart, options=options, unproven={key: "connection refused"})


def scaled_to(replicas):
    server = workload()
    server["spec"]["replicas"] = replicas
    return server


DELETES = {**BIRDS, "operations": ["CREATE", "DELETE"]}
CHECKER = webhook("check.birds.example", failurePolicy="Fail")
ELSEWHERE = webhook(clientConfig={"url": "https://heron.example"})
UNJUSTIFIED = [
    ("no source for its caBundle", [configuration(), service(), workload()]),
    ("no server that runs", [configuration(), service(), scaled_to(0), *permission()]),
    ("no server that runs", [configuration(), *permission()]),
    ("no server that runs", [configuration(ELSEWHERE), *working_server()]),
    ("block the deletion of nests", [configuration(webhook(rule=DELETES)), *working_server()]),
    ("Fail on check.birds.example", [configuration(webhook(), CHECKER), *working_server()]),
    (
        "Fail on check.birds.example",
        [configuration(), configuration(CHECKER, kind="Validating"), *working_server()],
    ),
]


@pytest.mark.parametrize(("reason", "release"), UNJUSTIFIED)
def test_auto_leaves_ignore_without_evidence(reason, release):
    result = Rendered(*release, only=["failure-policy"], hooks="helm")
    assert result.unchanged
    assert result.warnings == set()
    assert reason in result.message("fail-closed-refused")


@pytest.mark.parametrize(("reason", "release"), UNJUSTIFIED)
def test_a_deploy_returns_to_ignore_where_an_earlier_auto_had_set_fail(reason, release):
    named = {"failure-policy.webhooks": ["w.birds.example"]}
    on_request = Upgraded(release, "", options=named).objects
    with pytest.raises(postrender.RefusalError, match="an option of the last deploy is missing"):
        Upgraded(release, on_request, made_by="postrender-with-notes")
    by_auto = deepcopy(on_request)
    annotations(by_auto[0])["postrender/policies"] = '{"closed":["w.birds.example"],"options":[]}'
    result = Upgraded(release, by_auto, made_by="postrender-with-notes")
    assert result.policies[0] == "Ignore"
    assert result.warnings == set()
    assert reason in result.message("fails-open-again")
    assert (
        "fails-open-again"
        not in Upgraded(release, result.objects, made_by="postrender-with-notes").ids
    )


def test_a_sibling_on_another_resource_says_nothing_about_this_one():
    eggs = webhook("eggs.birds.example", {**BIRDS, "resources": ["eggs"]}, failurePolicy="Fail")
    assert run(configuration(webhook(), eggs)).policies == ["Fail", "Fail"]


def test_a_server_with_no_certificate_and_no_role_is_named():
    account = thing("v1", "ServiceAccount", "heron")
    assert run(configuration(), account, writes_ca=False).warnings == {"ca-never-filled"}
    assert run(configuration(), account).warnings == set()
    assert run(configuration(), account, writes_ca=False, hooks="hidden").warnings == set()


def test_fail_names_safe_rollout_where_a_rollout_would_drop_calls():
    release = [configuration(), *working_server()]
    result = Rendered(*release)
    assert "--option safe-rollout.enabled=true" in result.message("rollout-unprotected")
    assert "rollout-unprotected" in {finding.id for finding in postrender.check(result.text)}
    cured = Rendered(*release, options={"safe-rollout.enabled": True})
    assert "rollout-unprotected" not in cured.ids | {f.id for f in postrender.check(cured.text)}
    first = Upgraded(release, "")
    assert "safe-rollout" in " ".join(first.news.notes)
    assert (
        "rollout-unprotected"
        not in Upgraded(release, first.objects, made_by="postrender-with-notes").ids
    )
