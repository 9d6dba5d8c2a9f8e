"""The real API server calls real servers, and the probe has to say how that went."""

import re

import pytest

from postrender.analysis.release import Release
from postrender.cluster import builtin, counters, minimal
from postrender.cluster.connection import Connection, connect
from postrender.cluster.kubectl import Kubectl
from postrender.cluster.probe import probe as probe_webhooks
from postrender.cluster.reader import LiveResource
from postrender.kube.host import Host
from postrender.profiles.matching import Profiles
from tests.support import pki
from tests.support.control_plane import eventually
from tests.support.live_site import live_site, rule
from tests.support.programs import postrender

site = pytest.fixture(live_site)


def probed(wanted, kubeconfig=None):
    """The probe's results for the webhooks of these (kind, name) webhook configurations."""
    with connect(Kubectl(kubeconfig=kubeconfig)) as connection:
        listed = [item for kind in builtin.CONFIGURATIONS for item in connection.each(kind)]
        release = Release(list(map(LiveResource, listed)), "", Host(), Profiles())
        chosen = [w for each in wanted for w in release.webhooks_of[release.find(*each)[0]]]
        return list(probe_webhooks(connection, chosen, release.webhooks).values())


def probe(*wanted, kubeconfig=None):
    """The probe's results by the first label of each webhook's name."""
    results = probed(wanted, kubeconfig)
    assert all(result.detail and "\n" not in result.detail for result in results)
    return {result.webhook.partition(".")[0]: result for result in results}


def states(*wanted, **options):
    """Like `probe`, but only each result's state."""
    return {name: result.state for name, result in probe(*wanted, **options).items()}


@pytest.mark.parametrize("kind", ["Mutating", "Validating"])
@pytest.mark.parametrize("policy", ["Fail", "Ignore"])
def test_a_failed_call_is_told_from_a_denial(site, kind, policy):
    good = site.serve()
    wanted = site.register(
        site.webhook("allows", good, policy),
        site.webhook("denies", site.serve(allows=False), policy),
        site.webhook("down", None, policy),
        site.webhook("untrusted", good, policy, bundle=pki.issue().pem),
        kind=kind,
    )
    assert states(wanted) == {
        "allows": "passed",
        "denies": "passed",
        "down": "failed",
        "untrusted": "failed",
    }
    assert [request["dryRun"] for request in good.requests] == [True]
    assert site.api.get(f"{site.core}/pods")["items"] == []


def test_old_failures_are_no_fault(site):
    webhook = site.webhook("late", None, "Ignore")
    wanted = site.register(webhook)
    assert states(wanted) == {"late": "failed"}
    site.serve(port=webhook["clientConfig"]["service"]["port"])
    assert states(wanted) == {"late": "passed"}


def test_every_built_in_object_reaches_a_validating_webhook(site):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    site.api.must("PATCH", site.core, {"metadata": {"labels": labels}})
    server = site.serve()
    webhooks = [
        site.webhook(each.plural, server, "Ignore", [rule(each.plural, each.group)])
        for each in minimal.BUILT_IN
    ]
    found = states(site.register(*webhooks, kind="Validating"))
    assert found == {each.plural: "passed" for each in minimal.BUILT_IN}


def test_the_object_fits_both_selectors(site):
    jobs = site.api.new_namespace("jobs")
    site.api.must("PATCH", f"/api/v1/namespaces/{jobs}", {"metadata": {"labels": {jobs: "on"}}})
    terms = [
        {"key": "a", "operator": "In", "values": ["1", "2"]},
        {"key": "a", "operator": "NotIn", "values": ["1"]},
        {"key": "b", "operator": "Exists"},
        {"key": "c", "operator": "DoesNotExist"},
    ]
    server = site.serve()
    selectors = {
        "namespaceSelector": {"matchLabels": {jobs: "on"}},
        "objectSelector": {"matchExpressions": terms},
    }
    assert states(site.register(site.webhook("w", server, **selectors))) == {"w": "passed"}
    assert [request["namespace"] for request in server.requests] == [jobs]


def test_custom_resources_are_made_from_the_schema_or_copied(site):
    def schema(**properties):
        spec = {"type": "object", "required": list(properties), "properties": properties}
        return {"type": "object", "properties": {"spec": spec}}

    site.define(
        "Nest",
        schema(
            size={"type": "integer", "minimum": 3, "exclusiveMinimum": True},
            shape={"type": "string", "enum": ["cup"]},
            lined={"type": "boolean"},
            port={"x-kubernetes-int-or-string": True},
            twigs={"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 9}},
        ),
    )
    eggs = site.define("Egg", schema(ring={"type": "string", "pattern": "^R[0-9]+$"}))
    server = site.serve()
    wanted = site.register(
        site.webhook("nest", server, rules=[rule("nests", site.group)]),
        site.webhook("egg", server, rules=[rule("eggs", site.group)]),
        site.webhook("update", server, rules=[rule("*", site.group, "UPDATE")]),
        kind="Validating",
    )
    assert states(wanted) == {"nest": "passed", "egg": "unchecked", "update": "unchecked"}
    metadata = {"name": "one", "labels": {"for": "update"}}
    egg = {"apiVersion": f"{site.group}/v1", "kind": "Egg", "spec": {"ring": "R1"}}
    stored = site.api.must("POST", eggs, {**egg, "metadata": metadata})
    eventually(lambda: set(states(wanted).values()), {"passed"})
    assert site.api.get(eggs)["items"] == [stored]


def test_what_cannot_be_probed_never_passes(site):
    server = site.serve()
    never = [{"name": "never", "expression": "false"}]
    wanted = site.register(
        site.webhook("deletes", server, rules=[rule("pods", operation="DELETE")]),
        site.webhook("status", server, rules=[rule("pods/status")]),
        site.webhook("nowhere", server, namespaceSelector={"matchLabels": {"no": "such"}}),
        site.webhook("conditional", server, matchConditions=never),
        site.webhook("first", None),
        site.webhook("behind", server, objectSelector={"matchLabels": {"for": "first"}}),
    )
    found = probe(wanted)
    assert found.pop("first").state == "failed"
    assert {result.state for result in found.values()} == {"unchecked"}
    assert server.requests == []
    assert "no namespace" in found["nowhere"].detail


@pytest.mark.parametrize(
    ("policy", "apart", "expected"),
    [
        ("Ignore", True, ["passed", "failed"]),
        ("Fail", True, ["passed", "failed"]),
        ("Ignore", False, ["unchecked", "unchecked"]),
        ("Fail", False, ["unchecked", "failed"]),
    ],
)
def test_one_install_is_not_blamed_for_its_namesake(site, policy, apart, expected):
    other = {"matchLabels": {"for": "other" if apart else "w"}}
    wanted = [
        site.register(site.webhook("w", site.serve(), policy), name="a"),
        site.register(site.webhook("w", None, policy, objectSelector=other), name="b"),
    ]
    assert [r.state for r in probed(wanted)] == expected


def test_namesakes_share_a_reading_of_the_counters(site, monkeypatch):
    server, readings, read = site.serve(), [], counters.read
    monkeypatch.setattr(counters, "read", lambda connection: readings.append(1) or read(connection))

    def install(name, own):
        apart = {"matchLabels": {"for": name}}
        return site.register(site.webhook("w", own, "Ignore", objectSelector=apart), name=name)

    wanted = [install(name, server) for name in "abcd"]
    assert {r.state for r in probed(wanted)} == {"passed"}
    assert len(readings) == 2
    wanted.insert(1, install("e", None))
    found = [r.state for r in probed(wanted)]
    assert found == ["passed", "failed", "passed", "passed", "passed"]


def test_an_api_server_before_1_24_cannot_judge_a_webhook_that_fails_open(site, monkeypatch):
    read = Connection.read

    def older(self, path, **options):
        answer = read(self, path, **options)
        return answer._replace(
            body=re.sub(rb'git_version="v1\.\d+', b'git_version="v1.23', answer.body)
        )

    monkeypatch.setattr(Connection, "read", older)
    found = probe(
        site.register(site.webhook("open", None, "Ignore"), site.webhook("closed", site.serve()))
    )
    assert (found["open"].state, found["closed"].state) == ("unchecked", "passed")
    assert "from 1.24" in found["open"].detail


def test_without_the_counters_only_fail_closed_webhooks_are_judged(site, tmp_path):
    server = site.serve()
    wanted = site.register(
        site.webhook("closed", server),
        site.webhook("down", None),
        site.webhook("open", None, "Ignore"),
        site.webhook("forbidden", server, rules=[rule("configmaps")]),
    )
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]},
    ]
    results = probe(wanted, kubeconfig=site.account(tmp_path / "prober", rules))
    assert {name: (r.state, r.lacks_permission) for name, r in results.items()} == {
        "closed": ("passed", False),
        "down": ("failed", False),
        "open": ("unchecked", True),
        "forbidden": ("unchecked", True),
    }
    assert "connection refused" in results["down"].detail


def test_a_temporary_folder_too_deep_for_a_socket_is_named(api, tmp_path):
    deep = tmp_path / ("x" * 100)
    deep.mkdir()
    assert "TMPDIR" in postrender("doctor", env={"TMPDIR": str(deep)}, status=2).stderr
