"""Which writes a deploy plans. tests/cluster/test_writes.py has their own preconditions."""

import pytest

from postrender.cluster.helm_history import History
from postrender.deploy import blocking, plan
from postrender.deploy.rolling_back import Move
from postrender.profiles import Profiles
from tests.support import pki
from tests.support.live import Upgraded, release
from tests.support.manifests import (
    CA,
    Rendered,
    certificate,
    configuration,
    dump,
    load,
    sample,
    service,
    webhook,
    workload,
)

OURS = {"meta.helm.sh/release-name": "heron", "meta.helm.sh/release-namespace": "marsh"}
INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
ONE, TWO = (pki.encoded(pki.issue().pem) for _ in range(2))
URL = {"url": "https://heron.example"}
ISSUED = [certificate("heron.marsh.svc"), service(), workload(secret="heron-certs")]


def hooks(marks=None, **fields):
    return configuration(webhook(**fields), annotations=marks)


def live(manager, *path, marks=None, beside=(), is_helms=True, **fields):
    """As the release's, with one field of its first webhook claimed by that manager."""
    claim = {}
    for step in reversed(path):
        claim = {f"f:{step}": claim}
    made = configuration(webhook(**fields), *beside, annotations=OURS | (marks or {}))
    claims = {"f:webhooks": {'k:{"name":"w.birds.example"}': claim}}
    entry = {"f:webhooks": {'k:{"name":"w.birds.example"}': {".": {}}}}
    made["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": claims}]
    made["metadata"]["managedFields"] += [{"manager": "helm", "fieldsV1": entry}] * is_helms
    return made


BUNDLE = "clientConfig", "caBundle"
INJECTED = live("cainjector", *BUNDLE, bundle=CA, marks=INJECT)
OTHER = webhook("other.birds.example")
RIVALS, HELMS = "another writer's claim on", "Helm's claim on the CA"
# The render, the stored one, the live object, and what the plan says.
BEFORE_HELM = {
    "a changed CA": (
        [hooks(bundle=TWO)],
        [hooks(bundle=ONE)],
        live("x", *BUNDLE, bundle=CA),
        RIVALS,
    ),
    "an unchanged CA": (
        [hooks(bundle=ONE)],
        [hooks(bundle=ONE)],
        live("x", *BUNDLE, bundle=CA),
        "",
    ),
    "a new throwaway CA": (
        [hooks(INJECT, bundle=TWO), *ISSUED],
        [hooks(INJECT, bundle=ONE)],
        INJECTED,
        "",
    ),
    "a CA that is taken back": ([hooks(bundle=ONE)], [hooks(INJECT)], INJECTED, "injection"),
    "a CA that is handed over": (
        [hooks(INJECT)],
        [hooks(bundle=ONE)],
        live("helm", *BUNDLE, bundle=ONE),
        HELMS,
    ),
    "a URL's CA that is dropped": (
        [hooks(clientConfig=URL)],
        [hooks(clientConfig=URL | {"caBundle": ONE})],
        live("helm", *BUNDLE, clientConfig=URL | {"caBundle": ONE}),
        "",
    ),
    "a webhook that another has added": (
        [configuration(OTHER)],
        [configuration(OTHER)],
        live("x", *BUNDLE, bundle=CA, beside=[OTHER], is_helms=False),
        "",
    ),
    **{
        f"a dropped webhook of {manager}": (
            [configuration(OTHER)],
            [configuration(webhook(), OTHER)],
            live(manager, *BUNDLE, bundle=CA, beside=[OTHER]),
            said,
        )
        for manager, said in (("cainjector", "remove w.birds.example"), ("helm", ""))
    },
}


def planned(new, stored, objects, **facts):
    return " ".join(Upgraded(new, stored, objects, only=["patches"], **facts).plan.lines())


@pytest.mark.parametrize("row", BEFORE_HELM)
def test_a_claim_ends_only_to_deliver_a_change_under_server_side_apply(row):
    new, stored, now, said = BEFORE_HELM[row]
    lines = planned(new, stored, [now], server_side=True)
    assert said in lines if said else lines == ""
    assert planned(new, stored, [now], server_side=False) == ""


def test_an_injection_that_the_render_still_asks_for_goes_on():
    inert = {"cert-manager.io/inject-ca-from": "heron"}
    now = live("x", *BUNDLE, bundle=CA, marks=inert)
    lines = planned([hooks(inert, bundle=TWO)], [hooks(inert, bundle=ONE)], [now], server_side=True)
    assert (RIVALS in lines, "injection" in lines) == (True, False)


@pytest.mark.parametrize("replaces", [True, False])
@pytest.mark.parametrize("keeps_values", [True, False])
def test_a_ca_is_put_back_only_after_a_replace_that_keeps_values(replaces, keeps_values):
    now = [hooks(OURS, bundle=CA)]
    lines = planned([hooks()], [hooks()], now, replaces=replaces, keeps_values=keeps_values)
    assert ("would put back" in lines) == (replaces and keeps_values)


def test_a_placeholder_does_not_take_the_place_of_the_ca_that_was_seen():
    seen, blanked = (hooks(OURS, bundle=each) for each in (CA, "Cg=="))
    (write,) = Upgraded([hooks()], [hooks()], [seen], only=["patches"], replaces=True).plan.during
    now = release([blanked])
    (found,) = now.configurations
    (restored,) = write.seeing(found).request(found, now).content["webhooks"]
    assert restored["clientConfig"]["caBundle"] == CA


RENAMED = configuration(name="new", annotations={"postrender/original-name": "hooks"})


@pytest.mark.parametrize(
    ("new", "is_deleted"),
    [
        ([RENAMED, service()], True),
        # The Service may be another install's.
        ([RENAMED], False),
        ([configuration(), RENAMED, service()], False),
    ],
)
def test_an_old_name_goes_only_if_the_release_has_given_it_up(new, is_deleted):
    assert ("would delete" in planned(new, "", [configuration()])) == is_deleted


SILENT = 'failed calling webhook "w.birds.example": Post "https://heron.marsh.svc:443/": refused'
DENIED = 'admission webhook "w.birds.example" denied the request'


@pytest.mark.parametrize(
    ("failure", "is_tried_again"),
    [
        (SILENT, True),
        (f"failed to create resource: 2 errors occurred:\n\t* {SILENT}\n\t* {SILENT}", True),
        (DENIED, False),
        (f"{SILENT} && {DENIED}", False),
        (SILENT.replace("marsh", "fen"), False),
        (f"pre-upgrade hooks failed: {SILENT}", False),
    ],
)
def test_only_a_failure_that_is_blamed_on_its_own_silent_webhook_is_tried_again(
    failure, is_tried_again
):
    own = blocking.Closed(("", ""), "w.birds.example", "heron.marsh.svc")
    assert blocking.silent(failure, [own]) == [own] * is_tried_again


@pytest.mark.parametrize(
    ("change", "is_deleted"),
    [
        (lambda owned: "", True),
        (lambda owned: owned, False),
        # Its operator still runs, though the release no longer owns what that registers.
        (lambda owned: dump(*(e for e in load(owned) if "Configuration" not in e["kind"])), False),
        # The operator has gone, and the chart now renders that configuration itself.
        (lambda owned: dump(*(e for e in load(owned) if "Configuration" in e["kind"])), False),
    ],
)
def test_a_registration_of_a_failed_revision_goes_once_no_operator_wants_it(change, is_deleted):
    owned = Rendered(sample("cert-jobs")).text
    deletes = plan.forgotten([release(owned)], release(change(owned)), ("spark", "spark-operator"))
    assert len(deletes) == is_deleted


def test_only_the_revisions_after_the_deployed_one_count_as_failed():
    statuses = enumerate(("superseded", "deployed", "failed", "pending-upgrade"), 1)
    history = History(
        ("heron", "marsh"),
        {number: {"status": status} for number, status in statuses},
        lambda number: {"manifest": dump(configuration(name=f"r{number}"))},
        Profiles(),
    )
    assert [c.name for each in history.failed_since() for c in each.configurations] == ["r3", "r4"]


def test_a_rollback_sees_a_certificate_that_is_for_another_service():
    target = release(sample("cert-jobs"))
    moved = release(sample("cert-jobs").replace("svc-name=spark-webhook", "svc-name=other"))
    assert Move(moved, target, moved, adopts=True).misnamed() == ["spark-webhook-certs"]
    assert Move(target, target, target, adopts=True).misnamed() == []
