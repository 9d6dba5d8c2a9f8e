"""Which writes a deploy plans. tests/cluster/test_writes.py has their own preconditions."""

import pytest

from postrender.analysis.ownership import KEEP, KEPT_FOR_ROLLBACK
from postrender.cluster import builtin
from postrender.cluster.helm_history import History
from postrender.cluster.reader import ObjectRef
from postrender.deploy import plan, retry, rollback_plan
from postrender.deploy.rollback_plan import Rollback
from postrender.deploy.writes import Delete, RemoveKeepPolicy, RemoveWebhooks, RestartPods
from postrender.kube.managers import ReleaseRef
from postrender.kube.webhooks import ServiceRef
from postrender.profiles.matching import Profiles
from tests.support import pki
from tests.support.live import Upgraded, release
from tests.support.manifests import (
    CA,
    Rendered,
    certificate,
    configuration,
    dump,
    load,
    permission,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)

OWNER = ReleaseRef("heron", "marsh")
OURS = {"meta.helm.sh/release-name": "heron", "meta.helm.sh/release-namespace": "marsh"}
INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
ONE, TWO = (pki.encoded(pki.issue().pem) for _ in range(2))
URL = {"url": "https://heron.example"}
ISSUED = [certificate("heron.marsh.svc"), service(), workload(secret="heron-certs")]


def hooks(annotations=None, **fields):
    """A webhook configuration with one webhook, and `annotations` as its annotations."""
    return configuration(webhook(**fields), annotations=annotations)


def live(manager, *path, annotations=None, beside=(), is_helms=True, **fields):
    """As the release's, with one field of its first webhook claimed by that manager."""
    claim = {}
    for step in reversed(path):
        claim = {f"f:{step}": claim}
    made = configuration(webhook(**fields), *beside, annotations=OURS | (annotations or {}))
    claims = {"f:webhooks": {'k:{"name":"w.birds.example"}': claim}}
    entry = {"f:webhooks": {'k:{"name":"w.birds.example"}': {".": {}}}}
    made["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": claims}]
    if is_helms:
        made["metadata"]["managedFields"].append({"manager": "helm", "fieldsV1": entry})
    return made


BUNDLE = "clientConfig", "caBundle"
INJECTED = live("cainjector", *BUNDLE, bundle=CA, annotations=INJECT)
OTHER = webhook("other.birds.example")
RIVALS, HELMS = "another field manager's ownership of", "Helm's ownership of the caBundle"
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
}


def planned(new, stored, objects, **facts):
    """The plan of an upgrade from `stored` to `new`, in words."""
    return " ".join(Upgraded(new, stored, objects, only=["patches"], **facts).plan.lines())


@pytest.mark.parametrize("row", BEFORE_HELM)
def test_a_claim_ends_only_to_deliver_a_change_under_server_side_apply(row):
    new, stored, now, said = BEFORE_HELM[row]
    lines = planned(new, stored, [now], server_side=True)
    assert said in lines if said else lines == ""
    assert planned(new, stored, [now], server_side=False) == ""


def test_an_injection_that_the_render_still_asks_for_goes_on():
    inert = {"cert-manager.io/inject-ca-from": "heron"}
    now = live("x", *BUNDLE, bundle=CA, annotations=inert)
    lines = planned([hooks(inert, bundle=TWO)], [hooks(inert, bundle=ONE)], [now], server_side=True)
    assert RIVALS in lines
    assert "injection" not in lines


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
    (restored,) = write.remembering(found).request(found, now).content["webhooks"]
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
    own = release([configuration(OTHER, webhook())]).webhooks
    said = f"level=WARN msg={DENIED}\nError: UPGRADE FAILED: {failure}\nhelm.go:92: [debug] more\n"
    assert retry.unanswered(said.encode(), own) == (own[1:] if is_tried_again else [])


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
    deletes = plan.left_by_failed_revisions(
        [release(owned)], release(change(owned)), ("spark", "spark-operator")
    )
    assert len(deletes) == is_deleted


@pytest.mark.parametrize(
    ("statuses", "failed"),
    [
        (["failed", "superseded", "deployed", "failed", "pending-upgrade"], ["r4", "r5"]),
        (["failed", "failed", "failed"], ["r1", "r2"]),
        (["superseded", "superseded", "uninstalling"], []),
        ([], []),
    ],
)
def test_the_failed_revisions_that_helm_does_not_upgrade_from(statuses, failed):
    history = History(
        ("heron", "marsh"),
        {number: {"status": status} for number, status in enumerate(statuses, 1)},
        lambda number: {"manifest": dump(configuration(name=f"r{number}"))},
        Profiles(),
    )
    assert [c.name for each in history.failed_since() for c in each.configurations] == failed


def test_a_rollback_sees_a_certificate_that_is_for_another_service():
    target = release(sample("cert-jobs"))
    moved = release(sample("cert-jobs").replace("svc-name=spark-webhook", "svc-name=other"))
    for current, expected in ((moved, ["spark-webhook-certs"]), (target, [])):
        rollback = Rollback(current, target, current, OWNER, helm_adopts=True)
        assert rollback.secrets_for_another_service() == expected


@pytest.mark.parametrize(
    ("revisions", "expected"),
    [
        ("superseded superseded deployed", 2),
        ("superseded failed deployed", 1),
        ("superseded deployed failed failed", 2),
        ("superseded was-failed pending-upgrade deployed", 1),
        ("failed deployed", 0),
    ],
)
def test_the_last_successful_revision(revisions, expected):
    states = dict(enumerate(revisions.split(), 1))
    history = History(
        OWNER,
        {n: {"status": state.replace("was-failed", "superseded")} for n, state in states.items()},
        lambda n: {
            "info": {"description": 'Upgrade "a" failed: b' if "failed" in states[n] else ""}
        },
        Profiles(),
    )
    assert history.last_successful() == expected


def mutating(name):
    return ObjectRef(builtin.CONFIGURATIONS[0], "", name)


def test_dropped_webhooks_become_stubs_that_go_after_helm():
    entries = [webhook(f"{name}.birds.example", bundle=CA) for name in "abcd"]
    now = configuration(*entries, annotations=OURS)
    owned = {name: f'k:{{"name":"{name}.birds.example"}}' for name in "abcd"}
    now["metadata"]["managedFields"] = [
        {"manager": manager, "fieldsV1": {"f:webhooks": {owned[n]: {".": {}} for n in names}}}
        for manager, names in (("helm", "abcd"), ("cainjector", "abd"))
    ]
    given = [configuration(entries[0])], [configuration(*entries)], [now]
    result = Upgraded(*given, only=["live-release"], server_side=True)
    assert [(each["name"][0], "rules" in each) for each in result.webhooks] == [
        ("a", True),
        ("b", False),
        ("d", False),
    ]
    names = ["b.birds.example", "d.birds.example"]
    removal = RemoveWebhooks(mutating("hooks"), OWNER, names, only_without_rules=True)
    assert result.plan == plan.Plan([], [], [removal], [])
    assert Upgraded(*given, only=["live-release"]).plan == plan.Plan([], [], [], [])


def adopted(name, annotations=OURS):
    """A webhook configuration that postrender has adopted and given the keep policy."""
    return configuration(name=name, annotations=annotations | KEPT_FOR_ROLLBACK)


def test_the_keep_policy_goes_from_each_object_that_leaves_the_render():
    account = thing("v1", "ServiceAccount", "heron", annotations=OURS | KEPT_FOR_ROLLBACK)
    deployed = [configuration(name=name) for name in ("stays", "goes", "kept-by-user")]
    user_keeps = configuration(name="kept-by-user", annotations=OURS | {KEEP: "keep"})
    in_cluster = [adopted("stays"), adopted("goes"), user_keeps, account]
    result = Upgraded(deployed[:1], [*deployed, account], in_cluster, only=["patches"])
    assert result.plan.before == [
        RemoveKeepPolicy(ObjectRef(builtin.ACCOUNTS, "marsh", "heron"), OWNER),
        RemoveKeepPolicy(mutating("goes"), OWNER),
    ]
    assert result.plan.after == []


def test_what_an_earlier_upgrade_left_for_its_keep_policy_is_deleted():
    theirs = adopted("theirs", OURS | {"meta.helm.sh/release-name": "other"})
    unmarked = configuration(name="unmarked", annotations=OURS)
    in_cluster = [theirs, adopted("left"), unmarked]
    result = Upgraded([service()], [service()], in_cluster, only=["patches"])
    called = [ServiceRef("marsh", "heron")]
    assert result.plan.after == [
        Delete(mutating("left"), OWNER, called, reason="the release has dropped")
    ]


def role_with(*verbs):
    """A server whose role has these verbs on webhook configurations."""
    server = workload()
    server["metadata"]["namespace"] = "marsh"
    return [*permission(verbs=list(verbs)), server]


FLUX = {"kustomize.toolkit.fluxcd.io/name": "apps"}
TERRAFORM = {"managedFields": [{"manager": "Terraform"}]}


@pytest.mark.parametrize(
    ("beside", "metadata", "is_deleted"),
    [
        (role_with("create"), {}, True),
        ([configuration(annotations={"helm.sh/hook": "post-install"})], {}, True),
        ([], {"annotations": OURS}, True),
        ([], {}, False),
        (role_with("get", "update"), {}, False),
        (role_with("create"), {"labels": FLUX}, False),
        (role_with("create"), TERRAFORM, False),
    ],
)
def test_uninstall_deletes_only_what_the_release_could_have_made(beside, metadata, is_deleted):
    own = service()
    own["metadata"]["namespace"] = "marsh"
    found, unrelated = configuration(), configuration(webhook(clientConfig=URL), name="unrelated")
    found["metadata"] |= metadata
    leftovers = plan.for_uninstall(release([own, *beside]), release([unrelated, found]), OWNER)
    expected = [Delete(mutating("hooks"), OWNER, [ServiceRef("marsh", "heron")])]
    assert leftovers == ((expected, []) if is_deleted else ([], expected))


def rolled_back(current, target, in_cluster, **how):
    """The plan of a rollback from `current` to `target`."""
    rollback = Rollback(*map(release, (current, target, in_cluster)), OWNER, helm_adopts=True)
    return rollback.plan(**{"replaces": False, "server_side": False, "time": "now", **how})


def serving(certificate, **changes):
    """A render whose server mounts this certificate."""
    objects = [hooks(bundle=CA), secret(data={"tls.crt": certificate}), service()]
    server = workload(secret="heron-certs")
    server["spec"]["template"]["metadata"] |= changes
    return dump(*objects, server).replace("marsh", "spark-operator")


def test_a_rollback_restarts_a_server_only_if_nothing_else_would_load_the_certificate():
    server = ObjectRef(builtin.collection("apps/v1", "Deployment"), "spark-operator", "heron")
    swapped = rolled_back(serving(TWO), serving(ONE), serving(TWO))
    assert swapped == plan.Plan([], [], [RestartPods(server, OWNER, "now")])
    rolling = serving(TWO, annotations={"checksum": "b"})
    assert rolled_back(rolling, serving(ONE), rolling).after == []
    assert rolled_back(serving(ONE), serving(ONE), serving(ONE)).after == []


@pytest.mark.parametrize(
    ("current", "target", "replaces", "is_restored"),
    [
        ({}, {"bundle": "Cg=="}, False, True),
        ({"bundle": CA}, {}, False, True),
        ({}, {}, True, True),
        ({}, {}, False, False),
        ({}, {"bundle": ONE}, True, False),
    ],
)
def test_a_rollback_puts_back_a_ca_that_it_would_clear(current, target, replaces, is_restored):
    revisions = [hooks(**current)], [hooks(**target)], [hooks(OURS, bundle=CA)]
    during = rolled_back(*revisions, replaces=replaces).during
    assert [each.remembered for each in during] == ([f'["{CA}"]'] if is_restored else [])


def test_a_rollback_names_each_webhook_that_it_returns_to_ignore():
    def revision(*policies):
        pairs = zip("abc", policies, strict=True)
        return release([configuration(*(webhook(n, failurePolicy=p) for n, p in pairs))])

    current, target = revision("Fail", "Fail", "Ignore"), revision("Fail", "Ignore", "Ignore")
    assert rollback_plan.reopened(current, target) == ["b"]


def test_a_rollback_lets_helm_delete_only_what_the_target_does_not_use():
    plain = sample("cert-jobs")
    owned = Rendered(plain, options={"unique-names.enabled": False}, hooks="argocd").text
    (name,) = (each.name for each in release(owned).configurations)
    assert rolled_back(owned, plain, [adopted(name)]).before == []
    assert rolled_back(owned, [service()], [adopted(name)]).before == [
        RemoveKeepPolicy(mutating(name), OWNER)
    ]
