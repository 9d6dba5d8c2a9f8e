"""A rule's options, a profile's facts and a finding's id are each declared once."""

import re
from typing import Annotated, NamedTuple

import pytest

import postrender
from postrender.engine.catalogue import HAZARDS, SECTIONS
from postrender.profiles.matching import Profiles
from postrender.rules import BY_ID, RULES
from postrender.rules.base import rule
from tests.support.manifests import sample
from tests.support.programs import ROOT, program, run


class Options(NamedTuple):
    retry_count: Annotated[int, "How often.", lambda n: "" if n > 0 else "must be positive"] = 3
    pattern: Annotated[str, "Any text."] = ""


@pytest.fixture
def received_options(monkeypatch):
    """The options that reach a new rule, which was only added to the table of rules."""
    received = []
    new = rule("heron", "Counts.", lambda _, options: received.append(options) or (), (), Options)
    monkeypatch.setitem(BY_ID, new.id, new)
    for module in ("config.merge", "config.schema", "engine.run"):
        monkeypatch.setattr(f"postrender.{module}.RULES", (*RULES, new))
    monkeypatch.setattr("postrender.config.merge.SKIPPABLE", (new.id,))
    return received


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Options()),
        ({"options": {"heron.retryCount": "5", "heron.pattern": "?"}}, Options(5, "?")),
        ({"config": {"rules": {"heron": {"retryCount": 5, "pattern": "?"}}}}, Options(5, "?")),
    ],
)
def test_options_follow_from_their_declaration(received_options, given, expected):
    postrender.render(sample("cert-jobs"), **given)
    assert received_options == [expected]


@pytest.mark.parametrize(("value", "message"), [("x", "whole number"), (0, "must be positive")])
def test_a_wrong_option_is_named(received_options, value, message):
    for given in (
        {"options": {"heron.retryCount": value}},
        {"config": {"rules": {"heron": {"retryCount": value}}}},
    ):
        with pytest.raises(postrender.ConfigError, match=f"retryCount: .*{message}"):
            postrender.render("", **given)


def test_every_finding_has_a_cause_a_check_and_a_repair():
    assert [h.id for h in HAZARDS.values() if not (h.cause and h.check and h.repair)] == []


def test_a_stated_fact_overrules_an_earlier_one_and_a_default_does_not():
    own = {"name": "own", "webhooks": ["*.volcano.sh"], "fixedNames": False}
    profile = Profiles([own]).for_webhooks(["validatejob.volcano.sh"])
    assert profile.fixed_names is False
    assert profile.harmful_hooks is True


def test_mypy_catches_a_misspelt_fact_or_option():
    code = (
        "from postrender.profiles.facts import Profile, Registration\n"
        "from postrender.rules.fail_closed.choice import FlagOptions\n"
        "Profile('').fixed_name, Registration('').ca_fle_flag, FlagOptions().owm"
    )
    assert (
        run(
            program("mypy"),
            "--config-file=",
            "--follow-imports=silent",
            "-c",
            code,
            cwd=ROOT,
            status=1,
        ).stdout.count("attr-defined")
        == 3
    )


def test_the_table_has_every_kind_of_finding_once():
    sources = (path.read_text() for path in (ROOT / "postrender").rglob("*.py"))
    declared = [id for text in sources for id in re.findall(r'= Hazard\(\s*"([^"]+)"', text)]
    listed = [hazard.id for section in SECTIONS.values() for hazard in section]
    assert sorted(listed) == sorted(set(declared)) == sorted(declared)
