"""Release histories on the real API server. promises.py says what has to hold."""

import pytest

from tests.stories.generator import generate
from tests.stories.life import StoryRun
from tests.stories.promises import first_find
from tests.stories.story import Story

# Each of these once did harm. Paste what `make soak` finds here, when it is mended.
REGRESSIONS = [
    "certgen helm3: install plain; adopt --atomic hook-fails; deploy; rollback first",
    "certgen argocd: install plain; adopt renaming self-heal; restart",
    "controller helm4: install plain; adopt --atomic pod-never-starts; deploy; rollback first",
    "render-time argocd: install; add-webhook self-heal; restart",
    "empty-secret helm3: install; deploy --force",
    "lookup helm4: install; rotate by-switch",
    "second-secret helm4: install; change signing-key",
    "url helm3: install; rotate to-public",
    "cert-jobs helm3: install; leave; uninstall",
    "cert-jobs helm4: install plain; adopt; bypass; deploy; rollback first; restart; uninstall",
    "empty-secret helm4: install; bypass; deploy; restart; uninstall",
    "all-namespaces helm3: install plain; adopt; outage; change image; rollback first; uninstall",
    "empty-secret argocd replace: install; deploy; restart; leave; uninstall",
    "cert-jobs argocd replace: install cert-hooks.generator=job; deploy; restart; change image",
    "controller argocd no-prune: install plain; adopt; rollback first; restart; uninstall",
    "wide-checksum argocd respect-ignored: install; leave",
    "conversion argocd respect-ignored: install; leave; deploy",
    "certgen argocd respect-ignored: install plain; adopt; deploy; leave; deploy self-heal",
    "render-time argocd respect-ignored: install plain; adopt cert-manager.enabled=true; leave",
    "cert-jobs flux: install plain; adopt; uninstall",
    "cert-jobs flux: install; rotate by-deleting",
    "hook-secret argocd: install; rotate by-deleting",
    "all-namespaces helm4: install plain; adopt --wait pod-never-starts; deploy",
    "client-has-ca helm4: install; edit sets-policy; deploy; rollback wrapped",
    "all-namespaces flux: install; uninstall",
    "all-namespaces-own-ca argocd: install plain; adopt fail-on-error.select=pods; leave",
    "cert-jobs helm3: install; add-webhook hook-fails; drop-webhook",
    "cert-jobs helm4: install; add-webhook interrupted; drop-webhook interrupted; rollback wrapped",
    "certgen helm4: install plain; adopt cert-manager.enabled=true; rollback",
    "render-time helm4: install plain; adopt cert-manager.enabled=true; rollback wrapped",
    "certgen helm4: install plain interrupted; adopt; deploy; deploy",
    "no-checksum helm3: install plain; deploy; adopt --atomic hook-fails; rollback first wrapped",
    "empty-secret helm4: install plain; adopt; turn-off; uninstall",
    "placeholder-ca helm3: install plain; adopt; rollback wrapped unnumbered",
    "wide-checksum helm4: install; change say; change days",
    "client-has-ca helm3: install plain; adopt",
    "own-objects helm4: install; race during --atomic; uninstall wrapped --keep-history",
    "conversion helm3: install; deploy --force; rotate by-deleting; rollback",
    *(
        f"{start}: install plain; adopt cert-manager.enabled=true; add-webhook; rollback wrapped;"
        " deploy cert-manager.enabled=false live-release.reopen=true; restart;"
        " deploy cert-manager.enabled=true; uninstall"
        for start in ("certgen helm3", "render-time helm3", "render-time helm4", "cert-jobs helm4")
    ),
]
# These do harm that the exceptions for a bypass and for adoption cover.
EXCUSED = [
    "empty-secret argocd: install plain; adopt; rollback first; deploy",
    "empty-secret helm4: install; deploy; rollback --force",
    "conversion argocd replace changed-only: install plain; adopt",
    "certgen argocd replace: install plain; adopt self-heal; deploy",
    "conversion argocd no-prune: install; bypass; deploy",
    "all-namespaces-own-ca argocd respect-ignored: install; deploy; leave; deploy",
    "hook-secret argocd: install plain; adopt interrupted; deploy pod-never-starts",
    "render-time helm4: install plain; adopt cert-manager.enabled=true; rollback",
    "certgen helm4: install cert-manager.enabled=true; add-webhook; rollback; deploy",
    "certgen argocd: install plain; adopt interrupted-early cert-manager.enabled=true;"
    " add-webhook pod-never-starts",
]
# With postrender every check holds in these, whatever the chart does without it.
FLAWLESS = [
    "empty-secret helm4: install plain; adopt; deploy; add-webhook; restart; uninstall",
    "render-time helm3: install plain; adopt; deploy; deploy; deploy; add-webhook; uninstall",
    "throwaway-ca helm3: install; deploy; deploy --force",
    "cert-jobs helm3: install; second-install namesake; restart; deploy; uninstall wrapped",
    "own-objects helm3: install; deploy; uninstall wrapped",
    "cert-jobs argocd: install; deploy; later; add-webhook self-heal; restart; uninstall",
]
# An option or a step that users are warned of, and the check that it breaks.
HARMFUL = {
    "certgen argocd: install plain; adopt renaming self-heal unique-names.evidence=lenient": (
        "widgets are admitted"
    ),
    "render-time argocd: install ignore-differences.renderTime=true cert-manager.enabled=false;"
    " add-webhook self-heal": "widgets are reviewed once",
    "controller argocd no-prune: install plain; adopt renaming": "pods are reviewed once",
}


def assert_never_worse(story, stage, is_strict=False):
    """Fails the test, with the log of both runs, if postrender does harm in the story."""
    if find := first_find(story, stage, is_strict=is_strict):
        pytest.fail(f"{find}\n{find.log}", pytrace=False)


@pytest.mark.parametrize("seed", range(8))
def test_a_generated_story(stage, seed):
    assert_never_worse(generate(seed), stage)


@pytest.mark.parametrize("text", REGRESSIONS, ids=str)
def test_a_story_that_once_did_harm(stage, text):
    assert_never_worse(Story.parse(text), stage, is_strict=True)


@pytest.mark.parametrize("text", EXCUSED)
def test_a_story_that_an_exception_covers(stage, text):
    assert_never_worse(Story.parse(text), stage)


@pytest.mark.short
@pytest.mark.parametrize("text", FLAWLESS)
def test_a_story_in_which_everything_works(stage, text):
    life = StoryRun(stage, Story.parse(text), with_postrender=True)
    broken = [check for each in life.live() for check, seen in each.checks.items() if seen]
    assert broken == [], "\n".join(life.log)


@pytest.mark.short
@pytest.mark.parametrize("text", HARMFUL)
def test_the_comparison_sees_harm(stage, text):
    assert first_find(Story.parse(text), stage, is_strict=True).check == HARMFUL[text]
