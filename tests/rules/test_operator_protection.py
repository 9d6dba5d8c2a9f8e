"""What fail-on-error does beside the flag: the choice of a policy, the role, and stale pods."""

import json

import pytest

import postrender
from postrender.analysis.installs import Install, Surroundings, shared_namespaces
from postrender.cluster import builtin
from postrender.cluster.reader import ObjectRef
from postrender.deploy.writes import FailUntilRestart
from postrender.kube import selectors
from postrender.kube.webhooks import ServiceRef
from postrender.profiles.matching import Profiles
from tests.support import pki
from tests.support.live import Upgraded
from tests.support.manifests import (
    Rendered,
    configuration,
    container,
    dump,
    load,
    sample,
    secret,
    webhook,
)

JOBS, SECRET = sample("cert-jobs"), sample("empty-secret")
EVERYWHERE = SECRET.replace("-namespace=spark-jobs", "-namespace=")
FLAG, NAME = "-webhook-fail-on-error=true", "spark-webhook-config"
PODS = {"fail-on-error.select": "pods"}
MAY_CREATE = Surroundings(may_create_policies=True)
GROUP = ["admissionregistration.k8s.io"]
BOTH = MUTATING, VALIDATING = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]


def deployed(chart, stored="", objects=None, **facts):
    """Deploys the chart over the `stored` revision, in the namespace spark-operator."""
    return Upgraded(chart, stored, objects, namespace="spark-operator", **facts)


def of_kind(objects, kind):
    return next(each for each in objects if each["kind"] == kind)


def registration(bundle=None, name=NAME, namespace="spark-operator"):
    """The webhook configuration that the running operator has registered."""
    registered = webhook("webhook.sparkoperator.k8s.io", bundle=bundle)
    registered["clientConfig"]["service"] = {"name": "spark-webhook", "namespace": namespace}
    return configuration(registered, name=name)


def protection(result):
    """What protects the pods in the output: "flag", "policy", both or neither."""
    flag = ["flag"] if FLAG in result.args else []
    return flag + ["policy" for _ in result.all("ValidatingAdmissionPolicy")]


@pytest.mark.parametrize(
    ("chart", "may_create", "options", "expected"),
    [
        (EVERYWHERE, True, {}, ["policy"]),
        (EVERYWHERE.replace("enforcement=false", "enforcement=true"), True, {}, ["policy"]),
        (EVERYWHERE, False, {}, []),
        (EVERYWHERE, None, {}, []),
        (EVERYWHERE, True, {"fail-on-error.select": "namespaces"}, []),
        (EVERYWHERE, True, {"fail-on-error.namespaceSelector": "a=b"}, ["flag"]),
        (SECRET, True, {}, ["flag"]),
        (JOBS.replace("-namespace=spark-jobs", "-namespace=spark-operator"), True, {}, ["policy"]),
    ],
    ids=range(8),
)
def test_a_deploy_adds_the_policy_where_the_flag_is_not_safe(chart, may_create, options, expected):
    result = deployed(chart, options=options, surroundings=Surroundings(may_create))
    assert protection(result) == expected
    assert ("fail-on-error-refused" in result.warnings) == (not expected)


def test_a_deployed_policy_stays_when_the_cluster_cannot_be_asked():
    first = deployed(EVERYWHERE, surroundings=MAY_CREATE)
    assert deployed(EVERYWHERE, first.text, readable=False).objects == first.objects


def test_the_option_stops_on_an_older_cluster():
    with pytest.raises(postrender.RefusalError, match=r"this is 1\.29.*namespaceSelector"):
        deployed(EVERYWHERE, options=PODS, version=(1, 29))
    assert protection(deployed(EVERYWHERE, options=PODS, version=(1, 30))) == ["policy"]


def test_a_flag_that_would_keep_the_operator_from_starting_is_turned_off():
    chart = EVERYWHERE.replace("-webhook-port=8080", FLAG)
    assert protection(Rendered(chart, options=PODS)) == ["policy"]


def rule(resources, verbs, names=None):
    """An RBAC rule on the admission API group."""
    named = {"resourceNames": names} if names else {}
    return {"apiGroups": GROUP, "resources": resources, "verbs": verbs, **named}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            [rule(BOTH, ["create", "delete", "get"])],
            [rule(BOTH, ["create", "get"]), rule([VALIDATING], ["delete"])],
        ),
        (
            [rule([MUTATING], ["*"])],
            [rule([MUTATING], ["get", "list", "watch", "create", "update", "patch"])],
        ),
        (
            [rule([MUTATING], ["delete"], ["other", NAME]), rule([MUTATING], ["get"])],
            [rule([MUTATING], ["get"]), rule([MUTATING], ["delete"], ["other"])],
        ),
        (
            [rule(["pods", MUTATING], ["*"])],
            [
                rule(["pods", MUTATING], ["get", "list", "watch", "create", "update", "patch"]),
                rule(["pods"], ["*"]),
            ],
        ),
        ([rule(["*"], ["*"])], None),
        ([rule([MUTATING], ["delete"], ["other"])], None),
    ],
    ids=range(6),
)
def test_the_operator_loses_only_the_right_to_delete_its_configuration(given, expected):
    objects = load(SECRET)
    of_kind(objects, "ClusterRole")["rules"] = given
    result = Rendered(*objects, only=["fail-on-error"], namespace="spark-operator")
    assert result.one("ClusterRole")["rules"] == (expected or given)


def deletable_names(result):
    """The mutating webhook configurations that the ClusterRole may delete. "*" is any."""
    rules = result.one("ClusterRole")["rules"]
    deleting = [
        each for each in rules if MUTATING in each["resources"] and "delete" in each["verbs"]
    ]
    return [name for each in deleting for name in each.get("resourceNames", ["*"])]


def test_an_old_pod_may_delete_the_old_name_unless_another_install_holds_it():
    assert deletable_names(Rendered(SECRET)) == [NAME]
    assert deletable_names(Rendered(EVERYWHERE)) == ["*"]
    assert deletable_names(deployed(SECRET, objects=[registration(namespace="other")])) == []


def with_probe(chart):
    """As postrender 0.2.0 deployed it with select=pods. Also the name of its draft."""
    objects, draft = load(chart), f"{NAME}-draft-730104e1"
    operator = container(of_kind(objects, "Deployment"))
    operator["args"] = [each.replace(NAME, draft) for each in operator["args"]] + [FLAG]
    selector = json.dumps({"matchExpressions": []})
    words = ["postrender-register", "/account", draft, NAME, selector, selector]
    operator["readinessProbe"] = {"exec": {"command": ["sh", "-c", "script", *words]}}
    return objects, draft


def test_a_release_with_the_probe_keeps_its_name_loses_its_draft_and_can_roll_back():
    chart = JOBS.replace("-namespace=spark-jobs", "-namespace=")
    stored, draft = with_probe(chart)
    objects = [*stored, registration(), registration(name=draft)]
    result = deployed(chart, stored, objects, surroundings=MAY_CREATE)
    assert protection(result) == ["policy"]
    assert result.names("WebhookConfiguration") == [NAME]
    assert [write.target.name for write in result.plan.after] == [draft]
    # The role is a hook, so a rollback leaves the probe with this one.
    assert deletable_names(result) == [draft]
    assert deletable_names(deployed(chart, result.text)) == [draft]
    assert deletable_names(deployed(chart, surroundings=MAY_CREATE)) == [NAME]


def test_adoption_replaces_a_pod_whose_secret_is_newer_than_its_registration():
    chart = JOBS.replace("-namespace=spark-jobs", "-namespace=")
    old, new = (pki.fresh_secret_data("spark-webhook", "spark-operator") for _ in range(2))

    def is_restarted(data):
        objects = [registration(old["ca-cert.pem"]), secret("spark-webhook-certs", data=data)]
        result = deployed(chart, chart, load(chart) + objects, surroundings=MAY_CREATE)
        template = result.one("Deployment")["spec"]["template"]
        return template != of_kind(load(chart), "Deployment")["spec"]["template"]

    assert is_restarted(old) is False
    assert is_restarted(new) is True


def test_adoption_replaces_the_replica_that_stays():
    chart = EVERYWHERE.replace("replicas: 1", "replicas: 2")
    result = deployed(chart, chart, [*load(chart), registration()], surroundings=MAY_CREATE)
    assert "annotations" in result.one("Deployment")["spec"]["template"]["metadata"]


def test_an_operator_that_was_moved_stays_open_and_each_stale_flag_is_named():
    for chart, flags in ((JOBS, ["webhook-svc", "-n "]), (SECRET, ["webhook-svc", "webhook-sec"])):
        objects = load(chart)
        for each in objects:
            each["metadata"] |= {} if "Cluster" in each["kind"] else {"namespace": "moved"}
        result = Rendered(*objects)
        assert protection(result) == []
        found = [each.message for each in result.findings if each.id == "stale-namespace"]
        assert len(found) == len(flags)
        for message, flag in zip(found, flags, strict=True):
            assert all(word in message for word in (flag, "spark-operator", "moved"))


def install(namespaces="", share=""):
    """Another install of the operator, with these namespace and application selectors."""
    parsed = map(selectors.parse, (namespaces, share))
    return Install(Profiles().pods[0], ServiceRef("other", "webhook"), "theirs", *parsed)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (install(), install(), ["a", "b", "default"]),
        (install(), install("kubernetes.io/metadata.name=new"), ["new"]),
        (install("team=x"), install("kubernetes.io/metadata.name in (a,b)"), ["a"]),
        (install("team=x"), install("team=y"), []),
        (install(share="team=x"), install(share="team=y"), []),
        (install("team=x", "team=x"), install(), ["a"]),
    ],
)
def test_which_namespaces_two_installs_share(one, other, expected):
    known = {"a": {"team": "x"}, "b": {"team": "y"}}
    assert shared_namespaces(one, other, known) == shared_namespaces(other, one, known) == expected


def test_only_a_deploy_that_makes_two_installs_overlap_is_stopped():
    other = Surroundings(True, [install("kubernetes.io/metadata.name=spark-jobs")])
    taken = [*load(SECRET), registration(namespace="other")]
    for stored, objects in (("", None), (SECRET, taken)):
        with pytest.raises(postrender.RefusalError, match=r"other already serves .* spark-jobs"):
            deployed(SECRET, stored, objects, surroundings=other)
    as_before = deployed(SECRET, SECRET, [*load(SECRET), registration()], surroundings=other)
    assert "installs-overlap" in as_before.warnings
    apart = deployed(SECRET.replace("=spark-jobs", "=other-jobs"), surroundings=other)
    assert "installs-overlap" not in apart.ids


@pytest.mark.parametrize("switch", ["-enable-webhook=true", "-enable-webhook=false"])
def test_a_binding_that_another_install_uses_is_never_taken(switch):
    """The chart's names already end with this namespace, which otherwise means no rename."""
    chart = JOBS.replace("-enable-webhook=true", switch).replace(
        "name: spark-op", "name: a-spark-op"
    )
    objects = load(chart)
    of_kind(objects, "ClusterRoleBinding")["subjects"][0]["namespace"] = "other"
    result = deployed(chart, chart, objects)
    binding, renamed = result.one("ClusterRoleBinding"), "a-spark-operator-spark-operator"
    assert [binding["metadata"]["name"], binding["roleRef"]["name"]] == [renamed, renamed]
    assert result.names("ClusterRole") == [renamed]
    assert deployed(chart, result.text).names("ClusterRoleBinding") == [renamed]
    with pytest.raises(postrender.RefusalError, match="belongs to an install in other"):
        deployed(chart, chart, objects, only=["live-release"])


def test_leaving_postrender_replaces_the_pod_whose_configuration_is_pruned():
    result = Rendered(EVERYWHERE, hooks="argocd", skip=["unique-names"], options=PODS)
    assert result.names("WebhookConfiguration") == [NAME]
    template = result.one("Deployment")["spec"]["template"]
    assert list(template["metadata"]["annotations"]) == ["postrender/restart-registration"]


def with_flag(chart, flag):
    return chart.replace("- -namespace=", f"- {flag}\n            - -namespace=")


def until_restart(chart, stored, **facts):
    """The writes that set Fail for the restart, in a deploy over a running operator."""
    facts = {"surroundings": MAY_CREATE, "made_by": "postrender-with-notes"} | facts
    return deployed(chart, stored, [registration()], **facts).plan.until_restart


WITH_FLAG, WITH_POLICY = (
    deployed(chart, chart, [registration()], surroundings=MAY_CREATE).text
    for chart in (SECRET, EVERYWHERE)
)
NEW_POD = with_flag(EVERYWHERE, "-v=9")
SELECTED = SECRET.replace("-webhook-namespace-selector=", "-webhook-namespace-selector=a=b")
FILTERED = with_flag(SECRET, "-label-selector-filter=a=b")


@pytest.mark.parametrize(
    ("chart", "stored", "namespaces"),
    [
        (SECRET, SECRET, {"kubernetes.io/metadata.name": "spark-jobs"}),
        (NEW_POD, EVERYWHERE, {}),
        # Until it ends, the old pod serves all namespaces.
        (SECRET, EVERYWHERE, {}),
        (SECRET, WITH_POLICY, {}),
    ],
    ids=["flag", "policy", "fewer namespaces", "from policy to flag"],
)
def test_an_operator_that_restarts_before_it_is_protected_fails_closed_meanwhile(
    chart, stored, namespaces
):
    assert until_restart(chart, stored) == [
        FailUntilRestart(
            ObjectRef(builtin.CONFIGURATIONS[0], "", NAME),
            ("heron", "spark-operator"),
            ServiceRef("spark-operator", "spark-webhook"),
            selectors.equal_to(namespaces),
            selectors.equal_to({"sparkoperator.k8s.io/launched-by-spark-operator": "true"}),
        )
    ]


NO_WRITE = {
    "a first install": (SECRET, "", {}),
    "no restart": (EVERYWHERE, EVERYWHERE, {}),
    "no pod afterwards": (SECRET.replace("replicas: 1", "replicas: 0"), SECRET, {}),
    "no protection": (
        f"{NEW_POD}---\n{dump(registration())}",
        EVERYWHERE,
        {"surroundings": Surroundings()},
    ),
    "no evidence": (SECRET, SECRET, {"unproven": {(NAME, ""): "calls fail"}}),
    "a policy throughout": (NEW_POD, WITH_POLICY, {}),
    "the flag already": (with_flag(SECRET, "-v=9"), WITH_FLAG, {}),
    "the chart's own flag": (with_flag(SELECTED, FLAG), SECRET, {}),
    "other operators' pods": (FILTERED, FILTERED, {}),
    "restarted by a failed revision": (NEW_POD, EVERYWHERE, {"failed": [NEW_POD]}),
    "another name": (SECRET.replace(NAME, "other"), SECRET, {}),
}


@pytest.mark.parametrize("row", NO_WRITE)
def test_the_live_webhook_is_otherwise_left_as_it_is(row):
    chart, stored, facts = NO_WRITE[row]
    assert until_restart(chart, stored, **facts) == []


def test_a_failed_revision_whose_flag_never_took_effect_does_not_prevent_the_write():
    assert len(until_restart(SECRET, SECRET, failed=[WITH_FLAG])) == 1
