"""YAML as people and their tools really write it, each with an edit in the same document."""

import json
import tempfile

import pytest

import postrender as api
from postrender.manifests import nodes, text
from postrender.manifests.peek import peek
from tests.support.manifests import configuration, dump, load, sample
from tests.support.programs import postrender, program, run

TEXT = sample("cert-jobs")
FIXED = api.render(TEXT).output
HEAD = (
    "apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\n"
    "metadata: {name: egret}\n"
)
FAIL_OPEN = "webhooks:\n- name: w\n  failurePolicy: Ignore\n"
PATCH = {"patches": [{"target": {"name": "*"}, "setAnnotations": {"note": "on"}}]}


def with_fail(source):
    """The render with failurePolicy: Fail on every webhook, and no other change."""
    return api.render(
        source, only=["failure-policy"], options={"failure-policy.webhooks": "*"}
    ).output


@pytest.mark.parametrize(
    "extra",
    [
        "mode: {defaultMode: 0440}\n",
        'flags: [no, "off", =, 1:30]\n',
        "flow: {image: nginx:1.2, args: [--listen=:80, http://host/a], 'b':c}\n",
        "comparisons:\n- =\n",
        f'long: "{"word " * 40}${{ LATER }}"\n',
        "folded: >\n  run \\\n    --on\nkept: |+\n  end\n\n",
        "inner: |\n  ---\n  kind: Job\n  -----BEGIN X-----\n",
        "# Größe 🪶\nname: ü🪶\n",
        'numbers: [9007199254740993, "7e31204", 1.10]\n',
        "dates: [2026-03-04, 2026-13-45]\n",
        "tabs: x\t\nmore:\ty\n",
        "base: &b {a: 1}\nmerged: {<<: *b, c: 2}\n",
    ],
)
def test_only_the_edited_word_changes(extra):
    for source in (HEAD + extra + FAIL_OPEN, HEAD + FAIL_OPEN + extra):
        assert with_fail(source) == source.replace("Ignore", "Fail")
        assert extra in api.render(source, namespace="a", config=PATCH).output


def test_a_kind_that_goes_on_in_the_next_line_needs_a_parse():
    assert peek(b"apiVersion: v1\nkind: Secret\n", [15]) == ("v1", "Secret")
    assert peek(b"apiVersion: v1\nkind: Secret\n\n  more\n", [15]) is None


def test_a_colon_inside_a_flow_scalar_is_part_of_it():
    assert text.load('{a: b:1, "c":[http://d, "e:f"]}') == {"a": "b:1", "c": ["http://d", "e:f"]}


def test_a_new_key_comes_after_a_kept_blank_line():
    source = "apiVersion: v1\nkind: A\nmetadata:\n  annotations:\n    footer: |+\n      end\n\n"
    assert api.render(source, config=PATCH).output == source + '    note: "on"\n'


def test_two_objects_with_one_identity_both_survive():
    account = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: egret\n"
    hook = account + "  annotations: {helm.sh/hook: pre-install}\n"
    assert api.render(hook + account).output == hook + account
    assert [
        len(each["metadata"]["annotations"])
        for each in load(api.render(hook + account, config=PATCH).output)
    ] == [2, 1]


def test_an_anchor_across_list_items_does_not_carry_an_edit():
    item = (
        "- apiVersion: admissionregistration.k8s.io/v1\n  kind: MutatingWebhookConfiguration\n"
        "  metadata: {name: %s}\n  webhooks: [{name: %s, failurePolicy: %s}]\n"
    )
    source = (
        "apiVersion: v1\nkind: List\nitems:\n"
        + item % ("a", "a", "&p Ignore")
        + item % ("b", "b", "*p")
    )
    output = api.render(
        source, only=["failure-policy"], options={"failure-policy.webhooks": "a"}
    ).output
    assert [each["webhooks"][0]["failurePolicy"] for each in load(output)] == ["Fail", "Ignore"]


def test_the_last_duplicate_key_is_edited_and_removal_takes_both():
    twice = (
        HEAD
        + "webhooks:\n- failurePolicy: Fail\n  failurePolicy: Ignore\n"
        + "  clientConfig:\n    caBundle: x\n    url: u\n    caBundle: ''\n"
    )
    assert with_fail(twice) == twice.replace("Ignore", "Fail")
    assert "caBundle:" not in api.render(twice).output


@pytest.mark.parametrize(
    "source", ["", "\n", "---\n# Source: a/b.yaml\n---\n---\n", "# only a comment", "...\n"]
)
def test_empty_documents_pass_through(source):
    assert api.render(source).output == source


def as_json(indent=None):
    """Each object of the sample as JSON text."""
    return [json.dumps(each, indent=indent) for each in load(TEXT)]


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.rstrip("\n"),
        lambda t: t.replace("---\n", "--- # next\n"),
        lambda t: t.replace("\nkind:", '\n"kind":'),
        lambda t: t.replace("replicas: 1\n", "replicas: 1\t\n"),
        lambda t: "Pulled: registry.example/chart:1\nDigest: sha256:abc\n" + t,
        lambda t: "%YAML 1.1\n" + t,
        lambda t: "%YAML 1.2\n" + t,
    ],
)
def test_line_ends_markers_and_preambles_are_kept(form):
    output = api.render(form(TEXT)).output
    assert output.replace("--- # next", "---").replace('"kind"', "kind") == form(FIXED).replace(
        "--- # next", "---"
    ).replace('"kind"', "kind")


@pytest.mark.parametrize(
    "source",
    [
        TEXT.replace("\n---\n", "\n...\n---\n"),
        TEXT.replace("\n---\n", "\n...\n%YAML 1.1\n---\n"),
        TEXT.replace(
            "  name: spark-operator\nspec", "  name: spark-operator\n  annotations:\nspec"
        ),
        "".join(line if line.startswith("---") else "   " + line for line in TEXT.splitlines(True)),
        "\n---\n".join(as_json(2)),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": load(TEXT)}, indent="\t").replace(
            "/", "\\/"
        ),
    ],
    ids=range(6),
)
def test_any_spelling_of_the_input_gives_the_same_objects(source):
    assert load(api.render(source).output) == load(FIXED)


def test_json_stays_json():
    output = api.render("\n".join(as_json())).output
    decoder, found = json.JSONDecoder(), []
    while output := output.lstrip():
        content, end = decoder.raw_decode(output)
        found, output = [*found, content], output[end:]
    assert found == load(FIXED)
    one = json.dumps(configuration(annotations={"bird": "🪶"}))
    assert with_fail(one) == one.replace("Ignore", "Fail")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark_is_refused(encoding):
    done = postrender(stdin=TEXT.encode(encoding), status=2)
    assert done.stdout == b""
    assert b"without a byte-order mark" in done.stderr


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
def test_encodings_come_back_as_they_came_in_a_c_locale(encoding, mark):
    def saved(source):
        return (mark + "# 🪶\n" + source).replace("\n", "\r\n").encode(encoding)

    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert postrender(stdin=saved(TEXT), env=plain).stdout == saved(FIXED)


@pytest.mark.parametrize("start", ["---\n", "--- # next\r\n", "%YAML 1.1\n---\n", "# a\n---\n"])
def test_a_byte_order_mark_between_joined_files_is_named_or_harmless(start):
    source = HEAD + FAIL_OPEN + "\ufeff" + start + HEAD + FAIL_OPEN
    if start.startswith("#"):
        assert with_fail(source) == source.replace("Ignore", "Fail")
    else:
        with pytest.raises(api.InputError, match=r":7: .*byte-order mark"):
            with_fail(source)


def test_null_args_can_be_patched():
    source = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: c\n    args:\n"
    patch = {"target": {"kind": "Pod"}, "container": "c", "setFlags": {"a": "b"}}
    assert api.render(source, config={"patches": [patch]}).output == source + "    - --a=b\n"


def test_scalars_resolve_as_kubectl_resolves_them():
    words = (
        "0440 0o17 089 0x1F 0b11 1_000 +1 -0 1e3 1.5e-3 1. .5 1:30 2026-03-04 2026-13-45 = y N "
        "on Off yEs ~ Null 1.2.3 7e31204 9007199254740993 0_7 1__0 _1 -.5 +.5 0. 1e +"
    )
    source = "apiVersion: x/v1\nkind: A\nmetadata: {name: a}\nspec:\n" + "".join(
        f"  k{i}: {w}\n" for i, w in enumerate(words.split())
    )
    seen = run(program("kubectl"), "label", "--local", "-f-", "a=b", "-ojson", stdin=source).stdout
    assert text.load(source)["spec"] == json.loads(seen)["spec"]


ALIAS_BOMB = "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]\n" for i in range(12)
)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("deep: " + "[" * 100_000, "nested deeper than 200"),
        ("deep:\n" + "- " * 100_000, "nested deeper than 200"),
        (ALIAS_BOMB, "aliases expand past"),
        ("big: " + "x" * nodes.MAX_DOCUMENT_BYTES, "larger than 32 MiB"),
        ("many: [" + "a," * 3_000_000 + "]", "more than 1,000,000 lines and commas"),
    ],
    ids=["flow", "block", "aliases", "size", "values"],
)
def test_limits_are_refused_clearly(extra, message):
    done = postrender(stdin=HEAD + FAIL_OPEN + extra, status=2)
    assert done.stdout == ""
    assert message in done.stderr


def test_nesting_up_to_the_limit_can_be_edited():
    source = HEAD + FAIL_OPEN + "deep: " + "[" * 198 + "]" * 198 + "\n"
    assert with_fail(source) == source.replace("Ignore", "Fail")
    assert 'note: "on"' in api.render(dump(configuration()) + "---\n" + source, config=PATCH).output


def test_the_spool_never_falls_back_to_the_working_directory(monkeypatch, tmp_path):
    # What tempfile settles on when none of the usual folders can be written.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "working-directory"))
    monkeypatch.delenv("TMPDIR", raising=False)
    source = f"# {'x' * 9 * 2**20}\n"
    assert api.render(source).output == source
