"""Every guard on a write to a cluster, each with a row that fails without it."""

import json
from dataclasses import replace

import pytest

from postrender.analysis.ownership import KEPT_FOR_ROLLBACK
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import connect
from postrender.cluster.kubectl import Kubectl, Unreadable
from postrender.deploy.carrying import Carrier
from postrender.deploy.reading import Target
from postrender.deploy.writes import (
    Claim,
    Delete,
    DropWebhooks,
    EndClaims,
    LetGo,
    Place,
    Restore,
    RestoreCA,
    TakeOver,
)
from postrender.kube.host import HELM
from postrender.kube.webhooks import ServiceRef
from postrender.profiles import Profiles
from tests.cluster import site as sites
from tests.cluster.site import each_helm, hook, server
from tests.support import pki
from tests.support.control_plane import MUTATING
from tests.support.manifests import CA, HOOK, configuration, thing
from tests.support.programs import SEARCH_PATH, program, run

new_site = pytest.fixture(sites.new_site)
OWNER, OWN = ("heron", "marsh"), [ServiceRef("marsh", "heron")]
TARGET = Target(builtin.CONFIGURATIONS[0], "", "old")


def owned_by(name, namespace="marsh"):
    return {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}


def entry(service="heron", namespace="marsh", name="a.heron.example", **client):
    address = {"service": {"name": service, "namespace": namespace}}
    return hook(name=name, clientConfig={**address, **client})


def old(*webhooks, marks=None, name="old"):
    listed = list(webhooks or [entry()]) if webhooks != (None,) else []
    return {"metadata": {"name": name, "annotations": marks}, "webhooks": listed}


OURS, THEIRS, NAMESAKE = owned_by("heron"), owned_by("other"), owned_by("heron", "fen")
KEEP = {"helm.sh/resource-policy": "keep"}
NEW = old(entry(caBundle=CA), name="new")
NEW_CA = pki.encoded(pki.issue().pem)
FOREIGN = entry("other", name="b.heron.example")
BY_URL = hook(clientConfig={"url": "https://heron.invalid"})
take_over, let_go = TakeOver(TARGET, OWNER, OWN), LetGo(TARGET, OWNER)
retire, orphan = Delete(TARGET, OWNER, OWN, "new"), Delete(TARGET, OWNER, OWN)
end_claims = EndClaims(
    TARGET, OWNER, [Claim(Place("a.heron.example", ("failurePolicy",)), "others")]
)
drop = DropWebhooks(TARGET, OWNER, ["a.heron.example"])
restore = Restore(TARGET, OWNER, json.dumps({"webhooks": [entry()]}))
place = Place("a.heron.example", ("clientConfig", "caBundle"))
restore_ca = RestoreCA(TARGET, OWNER, json.dumps([CA]), [place])

# The write, what is in the cluster, and whether it is made. Any field manager but Helm is a rival.
ROWS = {
    "take over": (take_over, [old()], True),
    "take over another release's": (take_over, [old(marks=THEIRS)], False),
    "take over for another Service": (take_over, [old(entry(), FOREIGN)], False),
    "take over for another namespace": (take_over, [old(entry(namespace="fen"))], False),
    "take over a URL": (take_over, [old(BY_URL)], False),
    "take over what is gone": (take_over, [], False),
    "let go": (let_go, [old(marks=OURS | KEPT_FOR_ROLLBACK)], True),
    "let go what the user keeps": (let_go, [old(marks=OURS | KEEP)], False),
    "let go another release's": (let_go, [old(marks=THEIRS | KEPT_FOR_ROLLBACK)], False),
    "retire": (retire, [old(), NEW], True),
    "retire our own": (retire, [old(marks=OURS), NEW], True),
    "retire another release's": (retire, [old(marks=THEIRS), NEW], False),
    "retire a namesake's": (retire, [old(marks=NAMESAKE), NEW], False),
    "retire for another Service": (retire, [old(entry(), FOREIGN), NEW], False),
    "retire an empty one": (retire, [old(None), NEW], False),
    "retire with no successor": (retire, [old()], False),
    "retire for an empty successor": (retire, [old(), old(None, name="new")], False),
    "retire for a successor with no CA": (retire, [old(), old(name="new")], False),
    "orphan": (orphan, [old()], True),
    "orphan that postrender had kept": (orphan, [old(marks=KEPT_FOR_ROLLBACK)], True),
    "orphan marked to stay": (orphan, [old(marks=KEEP)], False),
    "orphan that Argo CD keeps": (
        orphan,
        [old(marks={"argocd.argoproj.io/sync-options": "Delete=false"})],
        False,
    ),
    "orphan of another release": (orphan, [old(marks=THEIRS)], False),
    "orphan whose Service is there": (
        replace(orphan, services=[ServiceRef("default", "there")]),
        [old(entry("there", "default"))],
        False,
    ),
    "make anew": (replace(orphan, reason="Helm makes anew"), [old()], True),
    "make another's anew": (replace(orphan, reason="Helm makes anew"), [old(FOREIGN)], False),
    "end claims": (end_claims, [old(marks=OURS)], True),
    "end claims in another release's": (end_claims, [old(marks=THEIRS)], False),
    "end claims on another webhook": (end_claims, [old(FOREIGN, marks=OURS)], False),
    "drop": (drop, [old(entry(), FOREIGN, marks=OURS)], True),
    "drop from another release's": (drop, [old(marks=THEIRS)], False),
    "drop another webhook": (drop, [old(FOREIGN, marks=OURS)], False),
    "restore": (restore, [old(None, marks=OURS)], True),
    "restore over a new registration": (restore, [old(FOREIGN, marks=OURS)], False),
    "restore another release's": (restore, [old(None, marks=THEIRS)], False),
    "restore a CA": (restore_ca, [old(marks=OURS)], True),
    "restore a CA over a new one": (restore_ca, [old(entry(caBundle=NEW_CA), marks=OURS)], False),
    "restore another release's CA": (restore_ca, [old(marks=THEIRS)], False),
    "restore another webhook's CA": (restore_ca, [old(FOREIGN, marks=OURS)], False),
    "restore no CA": (replace(restore_ca, patch=""), [old(marks=OURS)], False),
    "restore nothing": (replace(restore, patch=""), [old(None, marks=OURS)], False),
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


def carrier(connection, said):
    return Carrier(connection, Release([], "marsh", HELM, Profiles()), said.append)


@pytest.mark.parametrize("row", ROWS)
def test_a_write_is_made_and_told_only_where_its_guards_hold(api, connection, row):
    write, objects, is_made = ROWS[row]
    for each in objects:
        api.must("POST", MUTATING, each)
    before, said = api.items(MUTATING), []
    assert carrier(connection, said).carry_out(write) == is_made
    assert (api.items(MUTATING) != before, len(said)) == (is_made, is_made)


def test_another_installs_binding_is_not_taken_over(api, connection):
    bindings = builtin.collection("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
    for home, is_made in (("fen", False), ("marsh", True)):
        name = api.new_namespace("binding")
        subject = {"kind": "ServiceAccount", "name": "heron", "namespace": home}
        content = {"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [subject]}
        api.must("POST", bindings.path(), {"metadata": {"name": name}, **content})
        assert (
            carrier(connection, []).carry_out(TakeOver(Target(bindings, "", name), OWNER))
            == is_made
        )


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
    assert not carrier(connection, said).carry_out(write)
    assert (api.get(f"{MUTATING}/old")["metadata"]["annotations"], said) == (THEIRS, [])


def test_a_write_that_the_api_server_refuses_is_not_told(api, connection):
    api.must("POST", MUTATING, old(None, marks=OURS))
    said = []
    with pytest.raises(Unreadable, match="is invalid"):
        carrier(connection, said).carry_out(replace(restore, patch='{"webhooks": [{"name": "?"}]}'))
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

    def chart(*names):
        return site.chart_of(
            configuration(*(hook(name=f"{n}.heron.example") for n in names), annotations=inject)
        )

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
    site.deploy(chart("one"), runs=False)
    assert [(w["name"], w["clientConfig"]["caBundle"]) for w in site.webhooks()] == [
        ("one.heron.example", CA)
    ]
