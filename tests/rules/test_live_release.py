"""What the rules make of a live release. tests/cluster/test_deploy.py runs it through Helm."""

from hashlib import sha256

import pytest

import postrender
from tests.support import pki
from tests.support.live import Upgraded, minted, with_rsa_key, written_by
from tests.support.manifests import (
    CA,
    HOOK,
    PODS,
    Rendered,
    annotations,
    configuration,
    container,
    load,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)

HOST = "heron.marsh.svc"
INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
NOW, OLD = (0, 365), (-30, 335)
RESTART = "postrender/restart-certificate"


def chart(days=NOW, *names, host=HOST, ca=None, checksum=False, issue=minted):
    """One render of a chart that generates a CA and two certificates, valid over `days`."""
    ca = ca or issue(days=days)
    leaf, client = issue(host, ca, days), issue("client", ca, days)
    server = workload(secret="heron-certs")
    if checksum:
        checksums = {"checksum/tls": sha256(leaf.pem).hexdigest()}
        server["spec"]["template"]["metadata"]["annotations"] = checksums
    return [
        configuration(*(webhook(name, bundle=pki.encoded(ca.pem)) for name in names or ["one"])),
        secret(data={"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}),
        secret("client", stringData={"tls.crt": client.pem.decode()}),
        thing("v1", "ConfigMap", "trust", data={"ca.pem": ca.pem.decode()}),
        service(),
        server,
    ]


def pod_annotations(result):
    return annotations(result.one("Deployment")["spec"]["template"])


@pytest.mark.parametrize("checksum", [True, False])
def test_a_helm_generated_certificate_is_kept_whole(checksum):
    old = chart(OLD, checksum=checksum)
    templates = ['{{ lookup "v1" "Namespace" "" "" }}', '{{ genCA "ca" 1 }}']
    result = Upgraded(chart(NOW, "one", "two", checksum=checksum), old, templates=templates)
    assert result.objects[1:-1] == old[1:-1]
    bundle = old[0]["webhooks"][0]["clientConfig"]["caBundle"]
    assert [each["clientConfig"]["caBundle"] for each in result.webhooks] == [bundle] * 2
    assert result.warnings == set()


SIGNED_BY_ANOTHER = [chart(OLD)[0], *chart(OLD)[1:]]
FROM_VALUES, UNREADABLE = chart(OLD), chart(OLD)
UNREADABLE[1]["data"]["tls.crt"] = CA
LOOKS_UP = '{{ lookup "v1" "Secret" "a" "b" | default (genCA "ca" 1) }}'


@pytest.mark.parametrize(
    ("new", "old", "facts", "reason"),
    [
        ({}, chart((-300, 65)), {}, "the live one is near its end"),
        ({}, chart(OLD, ca=pki.issue(days=(-300, 5))), {}, "the live one is near its end"),
        ({}, chart((-300, 65), ca=pki.issue()), {}, "the live one is near its end"),
        ({}, UNREADABLE, {}, "one of the two cannot be read"),
        ({}, chart(OLD, host="other.marsh.svc"), {}, "the chart now asks for other names"),
        ({"days": (0, 3650)}, chart(OLD), {}, "the chart now asks for another lifetime"),
        ({}, chart(OLD, ca=minted(days=(-30, 700))), {}, "the chart now asks for another lifetime"),
        ({"issue": with_rsa_key}, chart(OLD), {}, "the chart now asks for another type of key"),
        (
            {},
            chart(OLD),
            {"replaced_secrets": {"heron-certs"}},
            "it cannot be kept in every object that holds it",
        ),
        ({"days": (-1, 365)}, chart(OLD), {}, "you supplied another"),
        # Made in this very second, but not by Helm.
        ({"issue": pki.issue}, chart(OLD), {}, "you supplied another"),
        ({"ca": pki.issue()}, chart(OLD), {}, "you supplied its CA"),
        ({}, chart(OLD)[:2] + chart(OLD)[3:], {}, "the live Secrets lack a part of it"),
        ({}, SIGNED_BY_ANOTHER, {}, "no CA of the live release has signed the live one"),
        ({}, chart(OLD), {"readable": False}, "the live one could not be read"),
        ({}, chart(OLD), {"options": {"live-release.rotate": True}}, "you asked for that"),
        (
            {},
            FROM_VALUES,
            {"values": FROM_VALUES[1]["data"]["tls.key"]},
            "the live one came from your values",
        ),
        (
            {},
            chart(OLD),
            {"templates": [LOOKS_UP]},
            "the chart uses `lookup` to decide that itself, and has made a new one",
        ),
    ],
)
def test_a_certificate_that_has_to_be_replaced_replaces_the_pods_too(new, old, facts, reason):
    new = chart(**new)
    result = Upgraded(new, old, **facts)
    assert result.objects[:-1] == new[:-1]
    assert f" because {reason}. " in result.message("certificate-replaced")
    assert list(pod_annotations(result)) == [RESTART]


def _ca_of(objects):
    return objects[3]["data"]["ca.pem"]


def _kubeconfig(objects, padding=""):
    return f"{padding}certificate-authority-data: {pki.encoded(_ca_of(objects).encode())}"


OTHER_HOLDERS = {
    "an environment variable": lambda objects: thing(
        "v1",
        "Pod",
        "other",
        spec={"containers": [{"name": "c", "env": [{"name": "CA", "value": _ca_of(objects)}]}]},
    ),
    "a custom resource": lambda objects: thing(
        "example.com/v1", "Provider", "other", spec={"ca": pki.encoded(_ca_of(objects).encode())}
    ),
    "a kubeconfig as text": lambda objects: secret("other", stringData={"a": _kubeconfig(objects)}),
    **{
        f"a kubeconfig in base64, {shift} bytes in": lambda objects, shift=shift: secret(
            "other", data={"a": pki.encoded(_kubeconfig(objects, "#" * shift).encode())}
        )
        for shift in range(3)
    },
    "a ConfigMap with the key": lambda objects: thing(
        "v1", "ConfigMap", "other", data={"key": objects[1]["data"]["tls.key"]}
    ),
}


@pytest.mark.parametrize("holder", OTHER_HOLDERS)
def test_a_certificate_that_cannot_be_kept_everywhere_is_not_kept(holder):
    old, new = chart(OLD), chart(NOW)
    old, new = ([OTHER_HOLDERS[holder](each), *each] for each in (old, new))
    result = Upgraded(new, old)
    assert result.objects[:-1] == new[:-1]
    assert "/other, where postrender cannot" in result.message("certificate-replaced")
    assert list(pod_annotations(result)) == [RESTART]


def with_checksum(days, key, value, **config):
    """A chart whose pod has the checksum annotation `key`. `config` adds a ConfigMap."""
    objects = chart(days)
    objects[-1]["spec"]["template"]["metadata"]["annotations"] = {key: value * 64}
    return [*([thing("v1", "ConfigMap", "settings", data=config)] if config else []), *objects]


@pytest.mark.parametrize(
    ("key", "old", "new", "facts", "expected"),
    [
        ("checksum/webhook", {"a": "1"}, {"a": "1"}, {}, "a"),
        ("checksum/webhook", {"a": "1"}, {"a": "2"}, {}, "b"),
        ("checksum/webhook", {"a": "1", "b": "1"}, {"a": "1"}, {}, "b"),
        ("checksum/webhook", {"a": "1"}, {}, {}, "b"),
        ("checksum/webhook", {}, {"a": "1"}, {}, "b"),
        # These may hash something that the render does not show.
        ("checksum/password", {}, {}, {}, "b"),
        ("checksum/webhook", {}, {}, {"values": "a" * 64}, "b"),
    ],
)
def test_a_checksum_is_put_back_only_if_nothing_else_has_changed(key, old, new, facts, expected):
    deployed, rendered = with_checksum(OLD, key, "a", **old), with_checksum(NOW, key, "b", **new)
    result = Upgraded(rendered, deployed, **facts)
    assert result.objects[-5] == deployed[-5]
    assert pod_annotations(result) == {key: expected * 64}


def test_a_checksum_that_is_proved_to_hash_the_certificate_is_put_back():
    old, new = chart(OLD, checksum=True), chart(NOW, checksum=True)
    for objects in (old, new):
        marks = objects[-1]["spec"]["template"]["metadata"]["annotations"]
        marks["digest"] = marks.pop("checksum/tls")
    assert Upgraded(new, old).objects == old


def test_pods_are_replaced_when_a_failed_deploy_has_left_another_certificate():
    left = chart(OLD)
    result = Upgraded(chart(NOW), chart(OLD), left)
    assert result.objects[:-1] == left[:-1]
    assert list(pod_annotations(result)) == [RESTART]


@pytest.mark.parametrize(
    ("rule", "objects"),
    [("cert-manager", chart(OLD)[:2] + chart(OLD)[4:]), ("safe-rollout", chart(OLD))],
)
def test_a_forgotten_opt_in_rule_stops_the_upgrade(rule, objects):
    deployed = Rendered(*objects, options={f"{rule}.enabled": True}).objects
    with pytest.raises(postrender.RefusalError, match=f"--option {rule}.enabled=true "):
        Upgraded(objects, deployed, made_by="postrender-with-notes")
    for asked in (True, False):
        options = {f"{rule}.enabled": asked, "live-release.reopen": True}
        result = Upgraded(objects, deployed, made_by="postrender-with-notes", options=options)
        assert any(change.rule == rule for change in result.changes) == asked


def test_a_charts_own_pre_stop_delay_is_no_forgotten_rule():
    own = Rendered(*chart(OLD), options={"safe-rollout.enabled": True}).objects
    assert Upgraded(own, own, made_by="postrender-with-notes").objects == own
    assert Upgraded(chart(OLD), own, made_by="helm").warnings == set()


def with_own_probe_and_grace_period(**fields):
    """A chart to which safe-rollout can add only a sleep. `fields` go into its container."""
    objects = chart(OLD)
    pod = objects[-1]["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 10
    pod["containers"][0] |= {"readinessProbe": {"httpGet": {"port": 8081}}, **fields}
    return objects


def test_a_chart_may_drop_its_own_pre_stop_sleep():
    old = with_own_probe_and_grace_period(lifecycle={"preStop": {"sleep": {"seconds": 5}}})
    result = Upgraded(with_own_probe_and_grace_period(), old, made_by="postrender-with-notes")
    assert "lifecycle" not in container(result.objects[-1])


def test_safe_rollout_is_missed_where_it_added_only_the_sleep():
    objects = with_own_probe_and_grace_period()
    deployed = Upgraded(objects, objects, options={"safe-rollout.enabled": True}).objects
    with pytest.raises(postrender.RefusalError, match=r"safe-rollout\.enabled=false once"):
        Upgraded(objects, deployed, made_by="postrender-with-notes")


def test_a_forgotten_self_heal_stops_the_upgrade():
    deployed = Rendered(SPARK, options={"self-heal.enabled": True}).text
    with pytest.raises(postrender.RefusalError, match=r"self-heal\.enabled=false once"):
        spark(stored=deployed, made_by="postrender-with-notes")


@pytest.mark.parametrize("key", ["signing.key", "ca.key"])
def test_no_value_but_the_pair_is_kept_and_its_checksum_then_changes(key):
    def with_value(days, value):
        objects = chart(days, checksum=True)
        objects[1]["data"][key] = pki.encoded(value)
        return objects

    old, new = with_value(OLD, pki.issue().key_pem), with_value(NOW, pki.issue().key_pem)
    result = Upgraded(new, old)
    assert result.objects[1]["data"] == {**old[1]["data"], key: new[1]["data"][key]}
    assert result.objects[-1] == new[-1]


def test_a_render_that_is_only_printed_gets_no_live_key():
    old, new = chart(OLD), chart(NOW)
    data = Upgraded(new, old, is_dry_run=True).objects[1]["data"]
    assert data == {"tls.crt": old[1]["data"]["tls.crt"], "tls.key": "TheLiveKeyIsKept"}


def test_a_certificate_that_never_changed_replaces_no_pod_and_cannot_be_rotated():
    same = chart(OLD)
    assert Upgraded(same, same, pods_have_its_certificate=False).objects == same
    asked = Upgraded(same, same, options={"live-release.rotate": True})
    assert asked.warnings == {"nothing-to-rotate"}


def test_pods_are_replaced_once_after_an_upgrade_that_bypassed_postrender():
    first = Upgraded(chart(NOW), chart(OLD), pods_have_its_certificate=False)
    assert list(pod_annotations(first)) == [RESTART]
    second = Upgraded(chart(NOW), first.objects)
    assert second.objects == first.objects
    assert second.news.gains == []


def test_a_deployed_name_stays_and_moves_only_on_request_with_its_ca():
    plain = [configuration(annotations=INJECT)]
    filled = [configuration(webhook(bundle=CA), annotations=INJECT)]
    assert Upgraded(plain, "").names("Configuration") == ["hooks-marsh"]
    assert Upgraded(plain, plain, filled).names("Configuration") == ["hooks"]
    moved = Upgraded(plain, plain, filled, options={"unique-names.renameExisting": True})
    assert moved.names("Configuration") == ["hooks-marsh"]
    assert moved.webhooks[0]["clientConfig"]["caBundle"] == CA
    other = {"unique-names.pattern": "{namespace}-{name}"}
    assert Upgraded(plain, moved.objects, options=other).names("Configuration") == ["hooks-marsh"]


def test_a_name_that_lenient_gave_stays():
    job = workload(
        "patch",
        "--webhook-name=hooks",
        "--secret-name=s",
        kind="Job",
        annotations={HOOK: "post-upgrade"},
    )
    stored = Rendered(configuration(), job, options={"unique-names.evidence": "lenient"})
    result = Upgraded([configuration(), job], stored.objects, only=["unique-names"])
    assert result.names("Configuration") == ["hooks-marsh"]
    assert result.objects[1] == stored.objects[1]


def test_a_deployed_name_stays_when_an_upgrade_adds_a_doubtful_mention():
    plain = configuration(annotations=INJECT)
    doubt = thing("v1", "ConfigMap", "dashboard", data={"webhookConfigurationNames": "a\nhooks\n"})
    assert Rendered(plain, doubt).names("Configuration") == ["hooks"]
    result = Upgraded([plain, doubt], Rendered(plain).objects)
    assert result.names("Configuration") == ["hooks-marsh"]
    assert result.objects[1] == doubt


@pytest.mark.parametrize(("writer", "expected"), [("helm", None), ("injector", CA)])
def test_a_webhook_with_a_url_may_drop_its_ca(writer, expected):
    def with_url(**fields):
        return configuration(webhook(clientConfig={"url": "https://heron.example", **fields}))

    now = with_url(caBundle=CA)
    claim = {"f:webhooks": {'k:{"name":"w.birds.example"}': {"f:clientConfig": {"f:caBundle": {}}}}}
    now["metadata"]["managedFields"] = [{"manager": writer, "fieldsV1": claim}]
    result = Upgraded([with_url()], [with_url(caBundle=CA)], [now])
    assert result.webhooks[0]["clientConfig"].get("caBundle") == expected


@pytest.mark.parametrize(("server_side", "expected"), [(False, CA), (True, None)])
def test_a_value_is_carried_only_where_helm_would_clear_it(server_side, expected):
    new, filled = [configuration(webhook(bundle="Cg=="))], [configuration(webhook(bundle=CA))]
    result = Upgraded(new, new, filled, server_side=server_side)
    assert result.webhooks[0]["clientConfig"].get("caBundle") == expected
    assert "cleared-on-adoption" not in result.ids


def test_the_clearing_is_announced_where_the_value_cannot_be_kept():
    new = [configuration(webhook(bundle="Cg=="))]
    assert "cleared-on-adoption" in Upgraded(new, new, readable=False).ids
    assert "cleared-on-adoption" in Upgraded(new, new, keeps_values=False).ids


def test_a_controllers_policy_stays_until_the_render_asks_for_another():
    def upgrade(policy, stored):
        live = written_by("istiod", stored, "failurePolicy", "Fail")
        new = [configuration(webhook(failurePolicy=policy))]
        return Upgraded(new, [stored], [live], only=["live-release"])

    kept = upgrade("Ignore", upgrade("Ignore", configuration()).objects[0])
    assert kept.policies == ["Fail"]
    closed = upgrade("Fail", kept.objects[0])
    assert upgrade("Ignore", closed.objects[0]).policies == ["Ignore"]


def test_a_webhook_that_someone_set_to_ignore_is_a_warning():
    closed = configuration(webhook(failurePolicy="Fail"))
    result = Upgraded(
        [closed], [closed], [written_by("kubectl-edit", closed, "failurePolicy", "Ignore")]
    )
    assert result.policies == ["Ignore"]
    assert result.warnings == {"opened-by-another-writer"}


def test_a_platforms_terms_stay_beside_the_charts_as_those_change():
    def selector(*keys):
        return {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}

    def own(key):
        return configuration(webhook(namespaceSelector=selector(key)))

    stored, current = own("a"), selector("a", "aks")
    for key in "abc":
        live = written_by("admissionsenforcer", stored, "namespaceSelector", current)
        (stored,) = Upgraded([own(key)], [stored], [live], only=["live-release"]).objects
        current = stored["webhooks"][0]["namespaceSelector"]
        assert current == selector(key, "aks")


OWN_TERM = {"matchLabels": {"team": "birds"}}
ADDED = {**OWN_TERM, "matchExpressions": [{"key": "aks", "operator": "DoesNotExist"}]}


@pytest.mark.parametrize(
    ("writer", "value", "facts", "stays"),
    [
        ("enforcer", ADDED, {}, True),
        ("enforcer", ADDED, {"forces_conflicts": True}, False),
        ("enforcer", ADDED, {"replaces": True}, False),
        ("kubectl-edit", ADDED, {}, False),
        ("enforcer", {"matchLabels": {"off": "yes"}}, {}, False),
    ],
)
def test_a_selector_that_was_replaced_is_left_to_helm(writer, value, facts, stays):
    own = configuration(webhook(namespaceSelector=OWN_TERM))
    now = written_by(writer, own, "namespaceSelector", value)
    result = Upgraded([own], [own], [now], only=["live-release"], server_side=True, **facts)
    assert result.webhooks[0]["namespaceSelector"] == (value if stays else OWN_TERM)
    assert result.plan.before == []


BROAD = [configuration(webhook(rules=[PODS]))]
NAMED = {"failure-policy.webhooks": "w.birds.example", "failure-policy.policy": "Fail"}


def test_a_forgotten_option_stops_the_upgrade_and_is_named():
    closed = Upgraded(BROAD, "", options=NAMED).objects
    both_ways = (
        r"reopen=true.* --option failure-policy.policy=Fail --option failure-policy.webhooks="
    )
    for made_by, remedy in (("postrender-with-notes", both_ways), ("postrender", "reopen=true")):
        with pytest.raises(postrender.RefusalError, match=remedy):
            Upgraded(BROAD, closed, made_by=made_by)
    for asked in (
        "live-release.reopen=true",
        "failure-policy.policy=Ignore",
        "failure-policy.enabled=false",
    ):
        options = dict([asked.split("=")])
        assert Upgraded(
            BROAD, closed, made_by="postrender-with-notes", options=options
        ).policies == ["Ignore"]


@pytest.mark.parametrize("made_by", ["helm", "postrender-with-notes"])
def test_a_policy_that_the_chart_had_set_may_change(made_by):
    closed = [configuration(webhook(rules=[PODS], failurePolicy="Fail"))]
    assert Upgraded(BROAD, closed, made_by=made_by).policies == ["Ignore"]


SPARK = sample("cert-jobs")
APPLICATIONS = "sparkapplications.sparkoperator.k8s.io"


def spark(new=SPARK, stored=SPARK, **given):
    """Upgrades Spark's operator, in a cluster that has its certificate's Secret."""
    made = secret("spark-webhook-certs", data={"server-cert.pem": CA})
    objects = [*(load(stored) if isinstance(stored, str) else stored), made]
    return Upgraded(new, stored, objects, namespace="spark-operator", **given)


@pytest.mark.parametrize(
    ("old", "new", "is_made_anew"),
    [
        ("", "", False),
        ("    helm.sh/hook-weight:", "    iam.example/role: spark\n    helm.sh/hook-weight:", True),
        ("name: spark-operator\n", "name: renamed\n", True),
        (
            "ServiceAccount\nmetadata:\n",
            "ServiceAccount\nmetadata:\n  labels: {helm.sh/chart: b}\n",
            False,
        ),
    ],
)
def test_a_changed_service_account_runs_its_hook_once_more(old, new, is_made_anew):
    changed = SPARK.replace(old, new).replace(
        "Name: spark-operator\n",
        "Name: renamed\n" if "renamed" in new else "Name: spark-operator\n",
    )
    result = spark(changed, Rendered(SPARK).text)
    assert ("pre-upgrade" in annotations(result.one("ServiceAccount"))[HOOK]) == is_made_anew
    assert ("postrender/restart-account" in pod_annotations(result)) == is_made_anew
    again = spark(changed, result.text)
    assert "pre-upgrade" not in annotations(again.one("ServiceAccount"))[HOOK]
    assert pod_annotations(again) == pod_annotations(result)


def test_a_selector_may_not_leave_out_a_namespace_in_use():
    everywhere = SPARK.replace("-namespace=spark-jobs", "-namespace=")
    given = {"options": {"fail-on-error.namespaceSelector": "spark=on"}}
    labelled = {APPLICATIONS: {"a": {"spark": "on"}}}
    assert (
        "-webhook-fail-on-error=true"
        in spark(everywhere, everywhere, populated=labelled, **given).args
    )
    with pytest.raises(postrender.RefusalError, match="leave out b,"):
        spark(
            everywhere,
            everywhere,
            populated={APPLICATIONS: {"a": {"spark": "on"}, "b": {}}},
            **given,
        )
    another_installs = {APPLICATIONS: {"b": {}}}
    assert "-webhook-fail-on-error=true" in spark(populated=another_installs).args


def test_fail_may_not_exclude_a_namespace_in_use():
    release = [configuration(webhook("w.sparkoperator.k8s.io", PODS)), service(), workload()]
    with pytest.raises(postrender.RefusalError, match="no longer be called for marsh"):
        Upgraded(
            release,
            "",
            options={"failure-policy.policy": "Fail"},
            populated={APPLICATIONS: {"marsh": {}}},
        )


def test_without_kubectl_a_registered_name_is_not_claimed():
    unowned = [each for each in Rendered(SPARK).objects if "Configuration" not in each["kind"]]
    assert spark(stored=unowned, readable=False).all("Configuration") == []
    claimed = spark(stored=unowned)
    assert claimed.one("Configuration")
    assert list(pod_annotations(claimed)) == ["postrender/restart-registration"]
