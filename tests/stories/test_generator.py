"""The generator reaches all that it is meant to, and the comparison sees harm where there is."""

import pytest

from tests.stories.charts import CHARTS
from tests.stories.generator import generate, shrink
from tests.stories.life import Outcome
from tests.stories.promises import broken_promises
from tests.stories.story import DEPLOYS, EDITS, FAULTS, FLAGS, OTHERS, SETTINGS, Story, Unsound


def test_a_seed_gives_one_story_and_its_text_gives_it_back():
    for seed in range(50):
        assert Story.parse(str(generate(seed))) == generate(seed)


def test_the_stories_hold_every_chart_applier_step_and_fault():
    words = {word.strip(":;") for seed in range(1000) for word in str(generate(seed)).split()}
    ways = [way for chart in CHARTS.values() for way in chart.rotations + chart.values]
    lists = (CHARTS, FLAGS, *FLAGS.values(), *SETTINGS.values(), DEPLOYS, OTHERS, FAULTS, EDITS)
    assert {word for each in (*lists, ways) for word in each} - words == set()


@pytest.mark.parametrize(
    "text",
    [
        "lookup helm3: deploy",
        "lookup helm3: install; adopt",
        "lookup helm3: install; deploy --force-conflicts",
        "lookup helm3 replace: install",
        "lookup helm3: install; rollback",
        "lookup helm3: install; bypass; uninstall",
        "lookup helm3: install; change",
        "lookup helm3: install; deploy injector-down",
        "lookup helm3: install; dance",
    ],
)
def test_a_story_that_cannot_happen_is_refused(text):
    with pytest.raises(Unsound):
        Story.parse(text)


def test_a_rollback_returns_to_the_last_good_deploy():
    story = Story.parse(
        "lookup helm3: install plain; adopt; add-webhook; deploy hook-fails; rollback; rollback"
    )
    assert [asked.step for asked in story.wishes()] == [0, 1, 2, 3, 2, 1]


def test_shrinking_leaves_what_the_fault_needs():
    story = Story.parse(
        "lookup helm3: install plain --wait; adopt; restart; change image --atomic --force"
    )
    shrunk = shrink(
        story, lambda each: "--force" in each.steps[-1].words and each.steps[1:] and each
    )
    assert str(shrunk) == "lookup helm3: install; deploy --force"


ADMITTED, CALL_FAILED = "widgets are admitted", "failed calling webhook"


@pytest.mark.parametrize(
    ("steps", "check", "seen", "down_without", "down_with", "is_allowed"),
    [
        ("install; outage", ADMITTED, CALL_FAILED, True, True, True),
        ("install; deploy", ADMITTED, CALL_FAILED, False, True, False),
        ("install; deploy", ADMITTED, CALL_FAILED, False, False, False),
        ("install; outage", ADMITTED, "a duplicate volume", True, True, False),
        ("install; outage", "kube-system can start pods", CALL_FAILED, True, True, False),
        ("install; outage", f"second install: {ADMITTED}", CALL_FAILED, True, True, False),
        ("install; leave; outage", ADMITTED, CALL_FAILED, True, True, False),
        ("install plain; adopt pod-never-starts", ADMITTED, CALL_FAILED, True, True, True),
        ("install plain hook-fails; adopt", ADMITTED, CALL_FAILED, True, True, False),
        ("install; bypass", ADMITTED, CALL_FAILED, False, False, True),
        ("install; bypass; deploy", ADMITTED, CALL_FAILED, False, False, False),
        ("install; deploy; rollback", ADMITTED, CALL_FAILED, False, False, True),
        ("install; deploy; rollback wrapped", ADMITTED, CALL_FAILED, False, False, False),
        ("install; deploy; rollback; restart", ADMITTED, CALL_FAILED, False, False, False),
        ("install; leave", ADMITTED, CALL_FAILED, False, False, False),
    ],
)
def test_harm_is_allowed_only_where_an_exception_covers_it(
    steps, check, seen, down_without, down_with, is_allowed
):
    story = Story.parse(f"lookup helm3: {steps}")
    earlier = [Outcome({}, False, False)] * (len(story.steps) - 1)
    was_down = "hook-fails" in steps
    without = Outcome({check: None}, was_down, down_without)
    with_postrender = Outcome({check: seen}, was_down, down_with)
    broken = list(broken_promises(story, [*earlier, without], [*earlier, with_postrender]))
    assert broken == ([] if is_allowed else [(len(earlier), check, seen)])


@pytest.mark.parametrize(
    ("last", "check", "unpruned", "is_allowed"),
    [
        ("rollback", "sparkapplications are admitted", "sparkapplications", True),
        ("rollback", "sparkapplications are admitted", "", False),
        ("rollback", "pods are admitted", "pods sparkapplications", False),
        ("deploy", "sparkapplications are admitted", "sparkapplications", False),
    ],
)
def test_only_a_dropped_webhook_may_wait_for_a_prune(last, check, unpruned, is_allowed):
    story = Story.parse(f"cert-jobs argocd: install; add-webhook; {last}")
    fine = Outcome({check: None}, False, False)
    left = Outcome({check: CALL_FAILED}, False, False, frozenset(unpruned.split()))
    assert any(broken_promises(story, [fine] * 3, [fine, fine, left], True)) != is_allowed
