"""Every guard on a write to a cluster, each with a row that fails without it."""

import json
from dataclasses import replace

import pytest

from postrender.analysis.ownership import KEPT_FOR_ROLLBACK
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import Response, connect
from postrender.cluster.kubectl import ApiError, Kubectl
from postrender.cluster.reader import LiveResource, ObjectRef
from postrender.deploy.applier import Applier
from postrender.deploy.plan import Plan
from postrender.deploy.writes import (
    Adopt,
    Delete,
    DeletePolicy,
    FailOpenAgain,
    FailUntilRestart,
    FieldAddress,
    OwnedField,
    ReleaseFieldOwnership,
    RemoveKeepPolicy,
    RemoveWebhooks,
    RestartPods,
    Restore,
    RestoreCA,
)
from postrender.kube.host import HELM
from postrender.kube.selectors import equal_to
from postrender.kube.webhooks import ServiceRef
from postrender.profiles.matching import Profiles
from tests.cluster import site as sites
from tests.cluster.site import each_helm, hook, server
from tests.support import pki
from tests.support.control_plane import MUTATING, eventually
from tests.support.manifests import CA, HOOK, configuration, thing
from tests.support.programs import SEARCH_PATH, program, run

new_site = pytest.fixture(sites.new_site)
OWNER, OWN = ("heron", "marsh"), [ServiceRef("marsh", "heron")]
TARGET = ObjectRef(builtin.CONFIGURATIONS[0], "", "old")


def owned_by(name, namespace="marsh"):
    return {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}


def entry(service="heron", namespace="marsh", name="a.heron.example", **client):
    """One webhook, which calls that Service."""
    address = {"service": {"name": service, "namespace": namespace}}
    return hook(name=name, clientConfig={**address, **client})


def old(*webhooks, marks=None, name="old"):
    """A webhook configuration under an old name. With None, it has no webhooks."""
    listed = list(webhooks or [entry()]) if webhooks != (None,) else []
    return {"metadata": {"name": name, "annotations": marks}, "webhooks": listed}


OURS, THEIRS, NAMESAKE = owned_by("heron"), owned_by("other"), owned_by("heron", "fen")
KEEP = {"helm.sh/resource-policy": "keep"}
NEW = old(entry(caBundle=CA), name="new")
NEW_CA = pki.encoded(pki.issue().pem)
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
DUMMY = pki.encoded(b"dummy")
FLUX = {"kustomize.toolkit.fluxcd.io/name": "apps"}
INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
FOREIGN = entry("other", name="b.heron.example")
BY_URL = hook(clientConfig={"url": "https://heron.invalid"})
take_over, let_go = Adopt(TARGET, OWNER, OWN), RemoveKeepPolicy(TARGET, OWNER)
retire, orphan = Delete(TARGET, OWNER, OWN, "new"), Delete(TARGET, OWNER, OWN)
release_ownership = ReleaseFieldOwnership(
    TARGET, OWNER, [OwnedField(FieldAddress("a.heron.example", ("failurePolicy",)), "others")]
)
drop = RemoveWebhooks(TARGET, OWNER, ["a.heron.example"])
restore = Restore(TARGET, OWNER, json.dumps({"webhooks": [entry()]}))
place = FieldAddress("a.heron.example", ("clientConfig", "caBundle"))
restore_ca = RestoreCA(TARGET, OWNER, json.dumps([CA]), [place])

RULELESS = {**entry(name="c.heron.example"), "rules": []}
SECOND = entry(name="c.heron.example")
drop_stubs = replace(drop, names=["a.heron.example", "c.heron.example"], only_without_rules=True)
second_place = FieldAddress("c.heron.example", ("clientConfig", "caBundle"))
restore_both = RestoreCA(TARGET, OWNER, json.dumps([CA, NEW_CA]), [place, second_place], [DUMMY])
TWO_SERVICES = [*OWN, ServiceRef("default", "there")]
BY_HELM = {"app.kubernetes.io/managed-by": "Helm"}
UNCHANGED, DELETED = "unchanged", "deleted"
fail = FailUntilRestart(TARGET, OWNER, OWN[0], equal_to({"team": "a"}), equal_to({"job": "b"}))
TEAM = {"key": "team", "operator": "In", "values": ["a"]}
JOB = {"key": "job", "operator": "In", "values": ["b"]}
UNTIL_RESTART = {"key": "postrender/fails-closed-until-restart", "operator": "DoesNotExist"}


def selecting(policy, namespaces=(), pods=(), webhook=None):
    """A webhook with that failurePolicy, and these terms beside a label in its selectors."""
    return (webhook or entry()) | {
        "failurePolicy": policy,
        "namespaceSelector": {"matchLabels": {"c": "d"}, "matchExpressions": list(namespaces)},
        "objectSelector": {"matchExpressions": list(pods)},
    }


FAILS_OPEN = selecting("Ignore", pods=[JOB])
FAILS_FOR_NOW = selecting("Fail", [TEAM], [JOB, JOB, UNTIL_RESTART])
FAILS_BY_FLAG = selecting("Fail", [TEAM], [JOB], SECOND)


def with_labels(content, labels):
    return {**content, "metadata": {**content["metadata"], "labels": labels}}


def with_ca(name, bundle):
    return entry(name=f"{name}.heron.example", caBundle=bundle)


# The write, what is in the cluster, and the whole of the configuration `old` afterwards.
# Whoever creates an object here is another field manager than Helm.
ROWS = {
    "adopt": (take_over, [old()], with_labels(old(marks=OURS | KEPT_FOR_ROLLBACK), BY_HELM)),
    "adopt what the user keeps": (
        take_over,
        [old(entry(), SECOND, marks=KEEP)],
        with_labels(old(entry(), SECOND, marks=OURS | KEEP), BY_HELM),
    ),
    "adopt another release's": (take_over, [old(marks=THEIRS)], UNCHANGED),
    "adopt half of another release's marks": (
        take_over,
        [old(marks={"meta.helm.sh/release-name": "other"})],
        UNCHANGED,
    ),
    "adopt for another Service": (take_over, [old(entry(), FOREIGN)], UNCHANGED),
    "adopt for another namespace": (take_over, [old(entry(namespace="fen"))], UNCHANGED),
    "adopt a URL": (take_over, [old(BY_URL)], UNCHANGED),
    "adopt what is gone": (take_over, [], UNCHANGED),
    "remove keep": (let_go, [old(marks=OURS | KEPT_FOR_ROLLBACK)], old(marks=OURS)),
    "remove the user's keep": (let_go, [old(marks=OURS | KEEP)], UNCHANGED),
    "remove another release's keep": (let_go, [old(marks=THEIRS | KEPT_FOR_ROLLBACK)], UNCHANGED),
    "retire": (retire, [old(), NEW], DELETED),
    "retire our own": (retire, [old(marks=OURS), NEW], DELETED),
    "retire what is marked to stay": (retire, [old(marks=KEEP), NEW], DELETED),
    "retire another release's": (retire, [old(marks=THEIRS), NEW], UNCHANGED),
    "retire a namesake's": (retire, [old(marks=NAMESAKE), NEW], UNCHANGED),
    "retire for another Service": (retire, [old(entry(), FOREIGN), NEW], UNCHANGED),
    "retire an empty one": (retire, [old(None), NEW], UNCHANGED),
    "retire with no successor": (retire, [old()], UNCHANGED),
    "retire for an empty successor": (retire, [old(), old(None, name="new")], UNCHANGED),
    "retire for a successor with only one of its CAs": (
        retire,
        [old(), old(with_ca("a", CA), SECOND, name="new")],
        UNCHANGED,
    ),
    "orphan": (orphan, [old(entry(), SECOND)], DELETED),
    "orphan that postrender had kept": (orphan, [old(marks=KEPT_FOR_ROLLBACK)], DELETED),
    "orphan marked to stay": (orphan, [old(marks=KEEP)], UNCHANGED),
    **{
        f"orphan with {option}": (orphan, [old(marks={SYNC_OPTIONS: f"A=b,{option}"})], UNCHANGED)
        for option in ("Delete=false", "Prune=false")
    },
    "orphan of another release": (orphan, [old(marks=THEIRS)], UNCHANGED),
    "orphan of Flux's": (orphan, [with_labels(old(), FLUX)], UNCHANGED),
    "orphan of ours that Flux once deployed": (
        orphan,
        [with_labels(old(marks=OURS), FLUX)],
        DELETED,
    ),
    "orphan with one of two Services left": (
        replace(orphan, services=TWO_SERVICES),
        [old(entry(), entry("there", "default", "b.heron.example"))],
        UNCHANGED,
    ),
    "make anew": (replace(orphan, services=TWO_SERVICES, reason="anew"), [old()], DELETED),
    "make another's anew": (replace(orphan, reason="anew"), [old(FOREIGN)], UNCHANGED),
    "release ownership in another release's": (release_ownership, [old(marks=THEIRS)], UNCHANGED),
    "release ownership of another webhook": (
        release_ownership,
        [old(FOREIGN, marks=OURS)],
        UNCHANGED,
    ),
    "stop injection": (
        replace(release_ownership, stops_injection=True),
        [old(marks=OURS | INJECT)],
        old(marks=OURS),
    ),
    "release ownership and leave the injection": (
        release_ownership,
        [old(marks=OURS | INJECT)],
        old(marks=OURS | INJECT),
    ),
    "drop": (drop, [old(FOREIGN, entry(), SECOND, marks=OURS)], old(FOREIGN, SECOND, marks=OURS)),
    "drop from another release's": (drop, [old(marks=THEIRS)], UNCHANGED),
    "drop another webhook": (drop, [old(FOREIGN, marks=OURS)], UNCHANGED),
    "drop a stub": (drop_stubs, [old(entry(), RULELESS, marks=OURS)], old(marks=OURS)),
    "drop a stub that has rules again": (drop_stubs, [old(entry(), SECOND, marks=OURS)], UNCHANGED),
    "restore": (restore, [old(None, marks=OURS)], old(marks=OURS)),
    "restore over a new registration": (restore, [old(FOREIGN, marks=OURS)], UNCHANGED),
    "restore another release's": (restore, [old(None, marks=THEIRS)], UNCHANGED),
    "restore nothing": (replace(restore, remembered=""), [old(None, marks=OURS)], UNCHANGED),
    "restore each CA to its webhook": (
        restore_both,
        [old(with_ca("c", DUMMY), FOREIGN, entry(), marks=OURS)],
        old(with_ca("c", NEW_CA), FOREIGN, with_ca("a", CA), marks=OURS),
    ),
    "restore a CA beside a new one": (
        restore_both,
        [old(with_ca("a", NEW_CA), SECOND, marks=OURS)],
        old(with_ca("a", NEW_CA), with_ca("c", NEW_CA), marks=OURS),
    ),
    "restore a CA over a new one": (restore_ca, [old(with_ca("a", NEW_CA), marks=OURS)], UNCHANGED),
    "restore another release's CA": (restore_ca, [old(marks=THEIRS)], UNCHANGED),
    "restore another webhook's CA": (restore_ca, [old(FOREIGN, marks=OURS)], UNCHANGED),
    "fail until a restart": (
        fail,
        [old(FAILS_BY_FLAG, FAILS_OPEN, marks=OURS)],
        old(FAILS_BY_FLAG, FAILS_FOR_NOW, marks=OURS),
    ),
    "fail until a restart twice": (fail, [old(FAILS_FOR_NOW, marks=OURS)], UNCHANGED),
    "fail another release's": (fail, [old(FAILS_OPEN, marks=THEIRS)], UNCHANGED),
    "fail beside another Service": (fail, [old(FAILS_OPEN, FOREIGN, marks=OURS)], UNCHANGED),
    "fail open again": (
        FailOpenAgain(fail),
        [old(FAILS_BY_FLAG, FAILS_FOR_NOW, marks=OURS)],
        old(FAILS_BY_FLAG, FAILS_OPEN, marks=OURS),
    ),
    "fail open after a restart": (FailOpenAgain(fail), [old(FAILS_BY_FLAG, marks=OURS)], UNCHANGED),
    "fail open in another release's": (
        FailOpenAgain(fail),
        [old(FAILS_FOR_NOW, marks=THEIRS)],
        UNCHANGED,
    ),
    # The guards are the same for any kind of object.
    "delete a policy": (DeletePolicy(TARGET, OWNER), [old(marks=OURS)], DELETED),
    "delete a namesake's policy": (DeletePolicy(TARGET, OWNER), [old(marks=NAMESAKE)], UNCHANGED),
    "delete a kept policy": (DeletePolicy(TARGET, OWNER), [old(marks=OURS | KEEP)], UNCHANGED),
    "restore no CA": (replace(restore_ca, remembered=""), [old(marks=OURS)], UNCHANGED),
}


@pytest.fixture(scope="module")
def connection(control_plane):
    control_plane.api.request(
        "POST",
        "/api/v1/namespaces/default/services",
        {
            "metadata": {"name": "there"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        },
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", SEARCH_PATH)
        with connect(Kubectl(kubeconfig=str(control_plane.kubeconfig))) as made:
            yield made


def applier(connection, said):
    return Applier(connection, Release([], "marsh", HELM, Profiles()), said.append)


def contents(found):
    """An object without the metadata that the API server keeps."""
    metadata = {key: found["metadata"].get(key) for key in ("name", "labels", "annotations")}
    return metadata, found.get("webhooks")


@pytest.mark.parametrize("row", ROWS)
def test_a_write_is_made_and_told_only_where_its_guards_hold(api, connection, row):
    write, objects, expected = ROWS[row]
    if isinstance(expected, dict):
        # With the API server's defaults.
        expected = [contents(api.must("POST", f"{MUTATING}?dryRun=All", expected))]
    for each in objects:
        api.must("POST", MUTATING, each)
    before, said = api.items(MUTATING), []
    applied = applier(connection, said).apply(write)
    if expected == UNCHANGED:
        assert applied is None
        assert said == []
        assert api.items(MUTATING) == before
    else:
        others = [contents(each) for each in before if each["metadata"]["name"] != "old"]
        assert list(map(contents, api.items(MUTATING))) == others + (
            [] if expected == DELETED else expected
        )
        assert said == [f"{write.verbs.past} {write.subject}"]
        assert "None" not in said[0] + Plan([write]).lines()[0]


@pytest.mark.parametrize(
    ("managers", "manager", "is_released"),
    [
        ("others", "x", True),
        ("others", "helm", False),
        ("helm", "helm", True),
        ("helm", "x", False),
    ],
)
def test_only_the_named_fields_of_the_named_managers_are_released(
    api, connection, managers, manager, is_released
):
    api.must("POST", f"{MUTATING}?fieldManager={manager}", old(entry(), SECOND, marks=OURS))
    expected = api.get(f"{MUTATING}/old")
    fields = [("a.heron.example", "failurePolicy"), ("c.heron.example", "sideEffects")]
    owned = [OwnedField(FieldAddress(name, (key,)), managers) for name, key in fields]
    applier(connection, []).apply(ReleaseFieldOwnership(TARGET, OWNER, owned))
    entries = expected["metadata"]["managedFields"][0]["fieldsV1"]["f:webhooks"]
    for name, key in fields if is_released else ():
        del entries[f'k:{{"name":"{name}"}}'][f"f:{key}"]
    found = api.get(f"{MUTATING}/old")
    assert found["metadata"]["managedFields"] == expected["metadata"]["managedFields"]
    assert contents(found) == contents(expected)


@pytest.mark.parametrize(("marks", "expected"), [(OURS, {RESTARTED_AT: "now"}), (THEIRS, None)])
def test_only_the_releases_own_pods_are_restarted(api, connection, marks, expected):
    namespace, (_, made) = api.new_namespace("restart"), server()
    made["metadata"] = {"name": "heron", "annotations": marks}
    target = ObjectRef(builtin.collection("apps/v1", "Deployment"), namespace, "heron")
    before = api.must("POST", target.collection.path(namespace), made)["spec"]
    applier(connection, []).apply(RestartPods(target, OWNER, "now"))
    after = api.get(target.path)["spec"]
    assert after["template"]["metadata"].pop("annotations", None) == expected
    assert after == before


BEFORE_HELM = {
    "a keep policy": let_go,
    "a webhook": drop,
    "an injection": replace(release_ownership, stops_injection=True),
    "a configuration": replace(orphan, reason="anew"),
}


@pytest.mark.parametrize("name", BEFORE_HELM)
@pytest.mark.parametrize("helm", ["succeeds", "fails before the object", "fails after it"])
def test_a_write_is_taken_back_if_helm_fails_before_it_gets_to_the_object(
    api, connection, name, helm
):
    marks = OURS | INJECT | KEPT_FOR_ROLLBACK
    before = api.must("POST", MUTATING, old(entry(), SECOND, marks=marks))
    writes = Plan(before=[BEFORE_HELM[name]])
    with applier(connection, []).around_helm(writes, lambda: helm == "succeeds"):
        assert api.get(f"{MUTATING}/old") != before
        if helm == "fails after it":
            api.request("POST", MUTATING, old(FOREIGN))
            api.must("PATCH", f"{MUTATING}/old", {"metadata": {"labels": {"by": "helm"}}})
        expected = [before] if helm == "fails before the object" else api.items(MUTATING)
    assert list(map(contents, api.items(MUTATING))) == list(map(contents, expected))


@pytest.mark.parametrize(("succeeds", "expected"), [(True, FAILS_FOR_NOW), (False, FAILS_OPEN)])
def test_a_fail_until_restart_goes_if_helm_fails_even_after_the_object(
    api, connection, succeeds, expected
):
    api.must("POST", MUTATING, old(FAILS_OPEN, marks=OURS))
    with applier(connection, []).around_helm(Plan(until_restart=[fail]), lambda: succeeds):
        assert api.get(f"{MUTATING}/old")["webhooks"][0]["failurePolicy"] == "Fail"
        api.must("PATCH", f"{MUTATING}/old", {"metadata": {"labels": {"by": "helm"}}})
    defaulted = api.must("POST", f"{MUTATING}?dryRun=All", old(expected, name="new"))
    assert api.get(f"{MUTATING}/old")["webhooks"] == defaulted["webhooks"]


def test_helm_runs_even_if_a_fail_until_restart_is_refused(api, connection, monkeypatch):
    api.must("POST", MUTATING, old(FAILS_OPEN, marks=OURS))
    monkeypatch.setattr(connection, "write", lambda *_: Response(403, b"no"))
    said = []
    with applier(connection, said).around_helm(Plan(until_restart=[fail]), lambda: True):
        assert said == [f"warning: could not set {fail.subject} (no)."]


def test_a_write_that_cannot_be_taken_back_or_made_is_a_warning(api, connection, monkeypatch):
    api.must("POST", MUTATING, old(entry(), SECOND, marks=OURS))
    said = []
    with applier(connection, said).around_helm(Plan(before=[drop]), lambda: False):
        monkeypatch.setattr(connection, "write", lambda *_: Response(403, b"no"))
    applier(connection, said).apply_or_warn(orphan)
    assert said[1:] == [
        "warning: could not put MutatingWebhookConfiguration/old back as it was (no)",
        "warning: could not delete MutatingWebhookConfiguration/old, which called only the removed "
        "release (no). Run: kubectl delete mutatingwebhookconfiguration old",
    ]


def test_a_registration_is_put_back_with_its_keep_policy_for_a_user_who_may_not_watch(
    api, connection, monkeypatch
):
    def forbidden(*_):
        raise ApiError("no")

    monkeypatch.setattr(connection, "watch", forbidden)
    before = api.must("POST", MUTATING, old(entry(), SECOND, marks=OURS | KEPT_FOR_ROLLBACK))
    write = Restore(TARGET, OWNER).remembering(LiveResource(before))
    assert "heron.example" not in repr(write)
    with applier(connection, []).around_helm(Plan(during=[write]), lambda: True):
        emptied = old(None, marks=OURS)
        emptied["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"]
        api.must("PUT", f"{MUTATING}/old", emptied)
        eventually(lambda: contents(api.get(f"{MUTATING}/old")), contents(before))


def test_a_field_is_addressed_by_its_webhooks_name():
    found = LiveResource({"kind": "MutatingWebhookConfiguration", **old(SECOND, entry())})
    assert FieldAddress.of(found.at(("webhooks", 1, "clientConfig", "caBundle"))) == place
    assert FieldAddress.of(found.at(("spec", "caBundle"))) == ("", ("spec", "caBundle"))


def test_an_adoption_stays_when_helm_fails(api, connection):
    api.must("POST", MUTATING, old())
    with applier(connection, []).around_helm(Plan(before=[take_over]), lambda: False):
        adopted = api.items(MUTATING)
    assert api.items(MUTATING) == adopted


def test_the_latest_registration_is_put_back_while_helm_runs(api, connection):
    api.must("POST", MUTATING, old(marks=OURS))
    said = []
    with applier(connection, said).around_helm(Plan(during=[restore]), lambda: True):
        for webhooks in ([], [SECOND, FOREIGN], []):
            api.must("PATCH", f"{MUTATING}/old", {"webhooks": webhooks})
            eventually(lambda: "webhooks" in api.get(f"{MUTATING}/old"), True)
    names = [each["name"] for each in api.get(f"{MUTATING}/old")["webhooks"]]
    assert names == ["c.heron.example", "b.heron.example"]


def test_another_installs_binding_is_not_taken_over(api, connection):
    bindings = builtin.collection("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
    for home, is_made in (("fen", False), ("marsh", True)):
        name = api.new_namespace("binding")
        subject = {"kind": "ServiceAccount", "name": "heron", "namespace": home}
        content = {"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [subject]}
        api.must("POST", bindings.path(), {"metadata": {"name": name}, **content})
        applied = applier(connection, []).apply(Adopt(ObjectRef(bindings, "", name), OWNER))
        assert bool(applied) == is_made


@pytest.mark.parametrize("write", [take_over, orphan])
def test_an_object_that_changes_hands_at_the_last_moment_is_left(
    api, connection, monkeypatch, write
):
    api.must("POST", MUTATING, old())
    send, said = connection.write, []

    def too_late(*request):
        api.must("PATCH", f"{MUTATING}/old", {"metadata": {"annotations": THEIRS}})
        return send(*request)

    monkeypatch.setattr(connection, "write", too_late)
    assert not applier(connection, said).apply(write)
    assert api.get(f"{MUTATING}/old")["metadata"]["annotations"] == THEIRS
    assert said == []


def test_a_write_that_the_api_server_refuses_is_not_told(api, connection):
    api.must("POST", MUTATING, old(None, marks=OURS))
    said = []
    with pytest.raises(ApiError, match="is invalid"):
        applier(connection, said).apply(
            replace(restore, remembered='{"webhooks": [{"name": "?"}]}')
        )
    assert said == []


@each_helm
def test_nothing_is_deleted_by_a_dry_run_or_a_failed_helm(new_site, major):
    site = new_site(major)
    release = [configuration(hook(bundle=CA)), *server()]
    site.deploy(site.chart_of(*release), plain=True, runs=False)
    stale = old(entry(namespace=site.namespace), marks={"postrender/original-name": "hooks"})
    site.api.must("POST", MUTATING, stale)
    assert (
        "would delete MutatingWebhookConfiguration/old"
        in site.deploy(site.chart_of(*release), "--dry-run=server", runs=False).stderr
    )
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "post-upgrade"})
    site.deploy(site.chart_of(*release, failing), status=1, runs=False)
    assert "old" in site.configurations()
    assert (
        "deleted MutatingWebhookConfiguration/old"
        in site.deploy(site.chart_of(*release), runs=False).stderr
    )
    assert list(site.configurations()) == ["hooks"]


def test_helm_4_drops_a_webhook_whose_ca_an_injector_has_applied(new_site):
    site = new_site(4)
    inject = {"cert-manager.io/inject-ca-from": "marsh/heron"}

    def chart(*names, beside=()):
        webhooks = (hook(name=f"{name}.heron.example") for name in names)
        return site.chart_of(configuration(*webhooks, annotations=inject), *beside)

    site.deploy(chart("one", "two"), plain=True, runs=False)
    filled = [{"name": each["name"], "clientConfig": {"caBundle": CA}} for each in site.webhooks()]
    applied = {**configuration(), "metadata": {"name": "hooks"}, "webhooks": filled}
    run(
        program("kubectl"),
        "apply",
        "--server-side",
        "--field-manager=cainjector",
        "-f-",
        stdin=json.dumps(applied),
    )
    assert (
        "sideEffects: Required"
        in site.deploy(chart("one"), plain=True, status=1, runs=False).stderr
    )
    before = site.webhooks()
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "pre-upgrade"})
    site.deploy(chart("one", beside=[failing]), status=1, runs=False)
    assert site.webhooks() == before
    site.deploy(chart("one"), runs=False)
    assert [(w["name"], w["clientConfig"]["caBundle"]) for w in site.webhooks()] == [
        ("one.heron.example", CA)
    ]
