import pytest

import postrender
from tests.support.manifests import Rendered, annotations, container, load, sample

JOBS, SECRET = sample("cert-jobs"), sample("empty-secret")
FLAG = "-webhook-fail-on-error=true"
DERIVED = "-webhook-namespace-selector=kubernetes.io/metadata.name=spark-jobs"
OBJECTS = "-webhook-object-selector=sparkoperator.k8s.io/launched-by-spark-operator=true"
OWN_NAMESPACE = ("-namespace=spark-jobs", "-namespace=spark-operator")
ALL_NAMESPACES = ("-namespace=spark-jobs", "-namespace=")
FILTERED = (
    "- -enable-webhook=true",
    "- -enable-webhook=true\n            - -label-selector-filter=a=b,c!=d",
)
# The sample's ServiceAccount is a hook, which only `postrender helm` and Argo CD can keep.
ACCOUNT_HOOK = {"service-account-recreated"}
PODS = {"fail-on-error.select": "pods"}
LABELS = [
    "sparkoperator.k8s.io/launched-by-spark-operator In true",
    "spark-role In driver executor",
]


def terms(selector):
    """A label selector's expressions, each as one line of text."""
    listed = selector.get("matchExpressions", [])
    return [" ".join([t["key"], t["operator"], *t.get("values", [])]) for t in listed]


def selected(result):
    """The namespaces, pods and applications that the admission policy covers."""
    constraints = result.one("ValidatingAdmissionPolicy")["spec"]["matchConstraints"]
    parameters = result.one("ValidatingAdmissionPolicyBinding")["spec"]["paramRef"]
    selectors = constraints["namespaceSelector"], constraints["objectSelector"]
    return tuple(map(terms, (*selectors, parameters["selector"])))


def with_args(*args):
    """Renders Spark's sample with these arguments for the operator."""
    objects = load(JOBS)
    container(next(each for each in objects if each["kind"] == "Deployment"))["args"] = list(args)
    next(each for each in objects if each["kind"] == "Service")["metadata"] = {"name": "s"}
    return Rendered(*objects, namespace="ns", only=["fail-on-error"])


def test_the_flag_comes_with_a_selector_and_an_empty_webhook_configuration():
    result = Rendered(JOBS)
    assert {FLAG, DERIVED} <= set(result.args)
    assert result.names("WebhookConfiguration") == ["spark-webhook-config-spark-operator"]
    assert result.webhooks == []
    assert "1.21" in result.message("selector-derived")
    assert "outage-blocks-namespace" in result.ids
    assert result.warnings <= ACCOUNT_HOOK


def test_the_option_wins_over_the_chart_and_the_chart_over_the_job_namespace():
    chart = JOBS.replace("selector=\n", "selector=a=b\n")
    assert "-webhook-namespace-selector=a=b" in Rendered(chart).args
    assert (
        "-webhook-namespace-selector=c=d"
        in Rendered(chart, options={"fail-on-error.namespaceSelector": "c=d"}).args
    )


def test_the_object_selector_spares_the_operators_own_pod():
    assert {FLAG, OBJECTS} <= set(Rendered(SECRET.replace(*OWN_NAMESPACE)).args)


def test_quota_enforcement_keeps_the_object_selector_empty_and_owns_both_kinds():
    result = Rendered(SECRET.replace("enforcement=false", "enforcement=true"))
    assert "-webhook-object-selector=" in result.args
    assert len(result.all("WebhookConfiguration")) == 2


@pytest.mark.parametrize(
    ("chart", "reason"),
    [
        (JOBS.replace("-namespace=spark-jobs", "-namespace="), "none follows"),
        (JOBS.replace("-namespace=spark-jobs", "-namespace=a,b"), "none follows"),
        (JOBS.replace("-namespace=spark-jobs", "-namespace=$(UNKNOWN)"), "none follows"),
        (JOBS.replace(*OWN_NAMESPACE), "its own pods"),
        (JOBS.replace("-namespace=spark-jobs", "-namespace=kube-system"), "pods in kube-system"),
        (JOBS.replace("selector=\n", "selector=a!=b\n"), "KEY=VALUE"),
    ],
    ids=range(6),
)
def test_refusals_are_fatal_only_when_asked_for(chart, reason):
    result = Rendered(chart, only=["fail-on-error"])
    assert result.unchanged
    assert reason in result.message("fail-on-error-refused")
    with pytest.raises(postrender.RefusalError, match=reason):
        postrender.render(chart, options={"failure-policy.policy": "Fail"})


def test_labels_rendered_for_the_operators_namespace_count():
    labelled = (
        "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: spark-operator, labels: {a: b}}\n"
    )
    with pytest.raises(postrender.RefusalError, match="its own pods"):
        postrender.render(JOBS + labelled, options={"fail-on-error.namespaceSelector": "a=b"})


def test_without_a_rename_nothing_is_added_unless_forced():
    result = Rendered(JOBS, skip=["unique-names"])
    assert result.all("WebhookConfiguration") == []
    assert result.warnings == {"survives-uninstall", *ACCOUNT_HOOK}
    forced = Rendered(JOBS, skip=["unique-names"], options={"fail-on-error.own": True})
    assert forced.names("WebhookConfiguration") == ["spark-webhook-config"]


def test_flags_are_read_as_gos_flag_package_reads_them():
    base = [
        "--enable-webhook",
        "--webhook-svc-name",
        "s",
        "--webhook-config-name",
        "c",
        "--namespace",
        "j",
    ]
    selector = "--webhook-namespace-selector=kubernetes.io/metadata.name=j"
    assert with_args(*base, "stop", "-x").args == [*base, f"-{FLAG}", selector, "stop", "-x"]
    assert with_args(*base, FLAG, "--webhook-fail-on-error=false").args == [
        *base,
        FLAG,
        f"-{FLAG}",
        selector,
    ]
    assert with_args(*base, "-enable-webhook=false").unchanged


def test_flags_in_a_shell_command_are_reported():
    result = with_args(
        "sh", "-c", "operator -enable-webhook -webhook-svc-name=s -webhook-config-name=c"
    )
    assert result.unchanged
    assert "shell command" in result.message("fail-on-error-refused")


def test_the_right_container_is_edited():
    objects = load(JOBS)
    containers = next(each for each in objects if each["kind"] == "Deployment")["spec"]["template"][
        "spec"
    ]["containers"]
    containers.insert(0, {"name": "proxy", "image": "spark-operator-proxy", "args": ["-v=2"]})
    proxy, operator = Rendered(*objects).one("Deployment")["spec"]["template"]["spec"]["containers"]
    assert proxy["args"] == ["-v=2"]
    assert FLAG in operator["args"]


def test_policy_ignore_turns_the_flag_off_and_policy_fail_turns_it_on():
    ignore = {"failure-policy.policy": "Ignore"}
    assert FLAG not in Rendered(JOBS, options=ignore).args
    assert "-webhook-fail-on-error=false" in Rendered(Rendered(JOBS).text, options=ignore).args
    assert (
        FLAG
        in Rendered(JOBS, only=["failure-policy"], options={"failure-policy.policy": "Fail"}).args
    )


def test_a_workload_opts_out_for_its_flag_only_configuration():
    objects = load(SECRET)
    deployment = next(each for each in objects if each["kind"] == "Deployment")
    deployment["spec"]["template"]["metadata"]["annotations"] = {
        "postrender/skip": "unique-names, fail-on-error"
    }
    result = Rendered(*objects)
    assert result.one("Deployment") == deployment
    assert annotations(result.one("Secret"))


def test_only_the_generation_with_a_ca_per_replica_is_reduced():
    result = Rendered(SECRET.replace("replicas: 1", "replicas: 3"))
    assert result.one("Deployment")["spec"]["replicas"] == 1
    assert "chart 2.x" in result.message("no-high-availability")
    for chart in (JOBS, sample("rendered-config")):
        assert (
            Rendered(chart.replace("replicas: 1", "replicas: 3")).one("Deployment")["spec"][
                "replicas"
            ]
            == 3
        )
    assert (
        Rendered(SECRET.replace("replicas: 1", "replicas: 0")).one("Deployment")["spec"]["replicas"]
        == 0
    )


@pytest.mark.parametrize(
    ("chart", "namespaces", "applications"),
    [
        (JOBS.replace(*ALL_NAMESPACES), [], []),
        (SECRET.replace(*ALL_NAMESPACES), [], []),
        (JOBS.replace(*OWN_NAMESPACE), ["kubernetes.io/metadata.name In spark-operator"], []),
        (JOBS.replace(*ALL_NAMESPACES).replace(*FILTERED), [], ["a In b", "c NotIn d"]),
        (
            JOBS.replace(*FILTERED),
            ["kubernetes.io/metadata.name In spark-jobs"],
            ["a In b", "c NotIn d"],
        ),
    ],
    ids=range(5),
)
def test_a_refusal_names_select_pods_which_then_protects_the_pods(chart, namespaces, applications):
    refused = Rendered(chart)
    assert FLAG not in refused.args
    assert "--option fail-on-error.select=pods" in refused.message("fail-on-error-refused")
    result = Rendered(chart, options=PODS)
    assert result.names("WebhookConfiguration") == ["spark-webhook-config-spark-operator"]
    assert selected(result) == (namespaces, LABELS, applications)
    assert result.args == refused.args
    assert "$" not in str(result.one("ValidatingAdmissionPolicy"))
    assert Rendered(result.text, options=PODS).unchanged
    assert result.warnings <= ACCOUNT_HOOK
    assert Rendered(result.text).unchanged
    assert {f.id for f in postrender.check(result.text) if f.severity != "info"} <= ACCOUNT_HOOK


def test_select_pods_keeps_to_the_selectors_that_the_user_gave():
    chart = SECRET.replace(*ALL_NAMESPACES).replace(
        "namespace-selector=\n", "namespace-selector=a=b\n"
    )
    chart = chart.replace("object-selector=\n", "object-selector=c\n")
    assert selected(Rendered(chart, options=PODS)) == (["a In b"], [*LABELS, "c Exists"], [])
    options = PODS | {"fail-on-error.namespaceSelector": "e=f"}
    narrowed = Rendered(chart, options=options)
    assert selected(narrowed) == (["e In f"], [*LABELS, "c Exists"], [])
    assert "-webhook-namespace-selector=e=f" in narrowed.args


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("- -namespace=\n", "- -namespace=$(UNKNOWN)\n", "cannot be read"),
        ("svc-name=spark-webhook", "svc-name=other", "the render does not have"),
        ("config-name=spark-webhook-config", "config-name=$(NAME)", "does not show"),
        ("object-selector=", "object-selector=$(LABELS)", "cannot be read"),
    ],
)
def test_select_pods_is_neither_done_nor_advised_where_it_cannot_work(old, new, reason):
    chart = SECRET.replace(*ALL_NAMESPACES).replace(old, new)
    with pytest.raises(postrender.RefusalError, match=reason):
        postrender.render(chart, options=PODS)
    assert "select=pods" not in Rendered(chart).message("fail-on-error-refused")


def test_the_object_selector_leaves_other_operators_pods_alone():
    assert f"{OBJECTS},a=b,c notin (d)" in Rendered(SECRET.replace(*FILTERED)).args
    shared = SECRET.replace(*FILTERED).replace("enforcement=false", "enforcement=true")
    assert "other operators" in Rendered(shared).message("fail-on-error-refused")
