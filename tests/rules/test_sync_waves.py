import pytest

from tests.support.manifests import (
    BIRDS,
    HOOK,
    Rendered,
    annotations,
    configuration,
    permission,
    service,
    thing,
    webhook,
    workload,
)

WAVE = "argocd.argoproj.io/sync-wave"


def run(*others, own=None, server=None, hooks="argocd", **fields):
    release = [
        configuration(webhook(**{"failurePolicy": "Fail", **fields})),
        service(),
        workload(annotations=server),
        thing("birds.example/v1", "Nest", "first", own),
    ]
    return Rendered(*release, *others, hooks=hooks, only=["sync-waves"])


@pytest.mark.parametrize(
    ("given", "wave"),
    [({}, "1"), ({"server": {WAVE: "4"}}, "5"), ({"own": {WAVE: "-1"}}, "-1")],
)
def test_an_intercepted_object_follows_the_server_unless_it_has_a_wave(given, wave):
    result = run(**given)
    assert annotations(result.one("Nest"))[WAVE] == wave
    assert "first-install-blocked" not in result.ids


@pytest.mark.parametrize(
    "given",
    [
        {"hooks": "helm"},
        {"failurePolicy": "Ignore"},
        {"own": {HOOK: "post-install"}},
        {"rule": {**BIRDS, "apiGroups": ["*"]}},
    ],
)
def test_nothing_else_moves(given):
    assert run(**given).unchanged


def test_nothing_moves_where_the_first_wave_would_wait_for_the_second():
    assert run(workload(kind="Job", annotations={HOOK: "post-install"}), *permission()).unchanged
    consumer = workload(name="consumer", secret="made-of-the-nest")
    consumer["spec"]["template"]["metadata"]["labels"] = {"app": "consumer"}
    assert run(consumer).unchanged
