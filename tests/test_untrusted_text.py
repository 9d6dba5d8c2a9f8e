"""Names from the input stay text, in a terminal, a report and a printed command."""

import shlex

import pytest

import postrender as api
from postrender.cli import console
from postrender.results import Finding, Location, grouped, printable
from tests.support.manifests import configuration, dump, sample, webhook
from tests.support.programs import postrender

FORGED = "a\x1b[8m\x1b]0;title\x07\r\nNo warnings.\x9b\u2028\u202e"
SHOWN = r"a\x1b[8m\x1b]0;title\x07\r\nNo warnings.\x9b\u2028\u202e"
INJECTED = {"cert-manager.io/inject-ca-from": "marsh/heron"}


def named(name, **fields):
    """A render whose webhook configuration has this name."""
    return dump(configuration(webhook(bundle="Cg==", **fields), name=name, annotations=INJECTED))


def is_plain(text):
    """Whether the text has no control character and no forged line."""
    return text.replace("\n", "").isprintable() and "\nNo warnings" not in text


def test_letters_stay_and_controls_are_spelt_out():
    assert printable("é\t名前\xa0a\\b") == "é\t名前\xa0a\\b"
    assert printable(FORGED) == printable(SHOWN) == SHOWN


@pytest.mark.parametrize("command", ["render", "diff", "check"])
def test_a_name_cannot_forge_a_line(command):
    done = postrender(command, stdin=named(FORGED), status=None)
    said = done.stderr if command == "render" else done.stdout + done.stderr
    assert is_plain(said)
    assert f"MutatingWebhookConfiguration/{SHOWN}" in said


def test_an_error_is_one_line():
    said = postrender(stdin=named(FORGED, rules="all"), status=2).stderr
    assert said.count("\n") == 1
    assert SHOWN in said


def test_the_console_passes_only_colours_and_line_breaks(capfd):
    console.say(["\x1b[31mred\x1b[0m\n\x1b[2K\rgone"])
    assert capfd.readouterr().err == "red\n\\x1b[2K\\rgone\n"


@pytest.mark.parametrize("name", ["a; echo b", "$(id)", "it's", "a b*"])
def test_a_shell_reads_each_operand_as_one_word(name):
    finding = Finding("id", "info", "", "kubectl delete", (Location("Kind/name"),))
    (merged,) = grouped([(finding, (f"kind/{name}",)), (finding, ("kind/plain",))])
    assert shlex.split(merged.remedy) == ["kubectl", "delete", f"kind/{name}", "kind/plain"]
    assert merged.remedy.endswith("' kind/plain")


def test_a_collision_names_the_object_printably():
    text = sample("cert-jobs") + named(FORGED)
    messages = [finding.message for finding in api.check(text, text)]
    assert any(SHOWN in message for message in messages)
    assert all(map(str.isprintable, messages))
