"""postrender warns of an object in its webhook server's sync wave, and never moves it."""

import pytest

from tests.support.manifests import HOOK, Rendered, configuration, service, thing, webhook, workload

WAVE = "argocd.argoproj.io/sync-wave"


def run(own=None, server=None, hooks="argocd", policy="Fail", **options):
    """Renders a webhook, its server and an object that it intercepts.

    `own` are that object's annotations, and `server` are the server's.
    """
    release = [
        configuration(webhook(failurePolicy=policy)),
        service(),
        workload(annotations=server),
        thing("birds.example/v1", "Nest", "first", own),
    ]
    return Rendered(*release, hooks=hooks, **options)


@pytest.mark.parametrize("given", [{}, {"server": {WAVE: "4"}, "own": {WAVE: "2"}}])
def test_an_intercepted_object_gets_a_warning_and_keeps_its_wave(given):
    result = run(**given)
    assert result.one("Nest") == thing("birds.example/v1", "Nest", "first", given.get("own"))
    assert result.warnings == {"synced-with-its-webhook"}
    assert "syncPolicy.retry" in result.message("synced-with-its-webhook")


@pytest.mark.parametrize(
    "given",
    [
        {"policy": "Ignore"},
        {"own": {HOOK: "post-install"}},
        {"own": {WAVE: "1"}},
        {"own": {WAVE: "-1"}},
    ],
)
def test_an_object_that_is_applied_at_another_time_gets_none(given):
    assert run(**given).warnings == set()


def test_under_helm_a_post_install_hook_needs_wait():
    result = run({HOOK: "post-install"}, hooks="helm")
    assert result.message("first-install-blocked").endswith("Install with --wait.")
    assert run({HOOK: "post-upgrade"}, hooks="helm").warnings == set()


@pytest.mark.parametrize(
    "stored",
    [
        {"skip": ["sync-waves"]},
        {"options": {"sync-waves.enabled": "true"}},
        {"config": {"rules": {"sync-waves": False}, "skip": ["sync-waves"]}},
        {"config": {"rules": {"sync-waves": {"enabled": True}}}},
    ],
)
def test_settings_that_name_the_retired_rule_stay_valid(stored):
    assert run(**stored).text == run().text


def test_an_annotation_or_only_may_name_the_retired_rule():
    assert run({"postrender/skip": "sync-waves"}, only=["sync-waves"]).unchanged
