"""What `diff` shows of Secrets and of Lists."""

import json

import pytest

from tests.support.manifests import configuration, dump, load, sample, secret, thing, webhook
from tests.support.programs import postrender

KEY = "a2V5a2V5"


def diff(text, tmp_path, *patches):
    """The lines of `postrender diff` with these patches. Asserts that KEY is shown nowhere."""
    (tmp_path / "c.json").write_text(json.dumps({"patches": patches}))
    done = postrender("diff", "--only=patches", "-c", tmp_path / "c.json", stdin=text)
    assert KEY not in done.stdout + done.stderr
    return done.stdout.splitlines()


def listed(*items, kind="List"):
    """The YAML of a List with these items."""
    return dump({"apiVersion": "v1", "kind": kind, "items": list(items)})


@pytest.mark.parametrize("form", ["document", "List", "SecretList"])
def test_only_the_annotations_that_were_written_are_shown(form, tmp_path):
    copy = json.dumps({"data": {"k": KEY}})
    content = secret(annotations={"tool.example/original": copy, "note": f"was {KEY}"})
    content["metadata"]["labels"] = {"copy": KEY}
    content["data"] = {"k": KEY}
    if form == "SecretList":
        del content["kind"], content["apiVersion"]
    text = dump(content) if form == "document" else listed(content, kind=form)
    lines = diff(text, tmp_path, {"target": {"kind": "Secret"}, "setAnnotations": {"team": "data"}})
    assert '     tool.example/original: "(hidden value 1)"' in lines
    assert [line for line in lines if line.startswith(("+ ", "- "))] == ["+    team: data"]


def test_a_value_that_a_patch_copies_stays_hidden(tmp_path):
    copy = {"op": "copy", "from": "/data/k", "path": "/metadata/annotations/copy"}
    text = dump(secret(annotations={"a": ""}, data={"k": KEY}))
    lines = diff(text, tmp_path, {"target": {"kind": "Secret"}, "jsonPatch": [copy]})
    assert '+    copy: "(hidden value 1)"' in lines


def test_each_changed_item_of_a_list_has_its_own_section_and_reasons(tmp_path):
    items = [thing("v1", "ConfigMap", "same"), thing("v1", "ConfigMap", "same")]
    for item, name in zip(items, "ab", strict=True):
        item["metadata"] |= {"namespace": name, "labels": {"in": name}}
    patches = [
        {"target": {"labels": {"in": name}}, "setAnnotations": {"by": name}} for name in "ab"
    ]
    text = listed(items[0], secret(data={"k": KEY}), configuration(webhook()), items[1])
    lines = diff(text, tmp_path, *patches)
    assert [line for line in lines if line.startswith(("---", "#", "+    by"))] == [
        line
        for index, name in enumerate("ab")
        for line in (
            "--- ConfigMap/same (<stdin>)",
            f"# patches: patches[{index}] of the configuration asks for it",
            f"+    by: {name}",
        )
    ]


@pytest.mark.parametrize("write", [dump, listed])
def test_a_rules_edit_of_a_secret_shows_with_its_reason(write):
    objects = load(sample("empty-secret"))
    (empty_secret,) = [each for each in objects if each["kind"] == "Secret"]
    empty_secret["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/last-applied-configuration": KEY
    }
    shown = postrender("diff", "--only=ignore-differences", stdin=write(*objects)).stdout
    assert "# ignore-differences: " in shown
    assert "+      - /data" in shown
    assert KEY not in shown
