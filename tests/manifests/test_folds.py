"""Reading and editing a CRD or a List in parts gives what a parse of the whole text gives."""

import io
import json
import random
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import postrender
from postrender.config.merge import Overrides, merge
from postrender.hosts import kustomize
from postrender.kube.loading import resources_of
from postrender.manifests import data, document, nodes, split, stream, text
from postrender.manifests.stream import Stream
from tests.support.manifests import load, sample
from tests.support.styles import hostile

HEAD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egrets.example.com
spec:
  group: example.com
"""
VERSIONS = """\
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: "it's [open"
"""
CONVERSION = """\
  conversion:
    webhook:
      clientConfig:
        caBundle: Cg==
        url: https://example.com
"""
SCHEMA = {"description": "two\nlines\n", "enum": ["a b", "it's"], "note": "kept\n\n"}
DEFINITION = yaml.safe_load(HEAD + CONVERSION)
DEFINITION["spec"] |= {
    "versions": [{"name": name, "schema": {"openAPIV3Schema": SCHEMA}} for name in ("v1", "v2")],
    "scope": "Namespaced",
}
seeds = st.integers(0, 2**32).map(random.Random)


def only_document(source):
    return Stream(io.BytesIO(source.encode()), "-").documents[0]


def paths(value, path=()):
    """Every path in plain data, including the empty one."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def shuffled(mapping, rng):
    return dict(rng.sample(list(mapping.items()), len(mapping)))


def some_definition(rng):
    return shuffled({**DEFINITION, "spec": shuffled(DEFINITION["spec"], rng)}, rng)


def some_object(rng):
    """A CRD, or a List that holds some."""
    if rng.random() < 0.5:
        return some_definition(rng)
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": SCHEMA}
    items = [rng.choice([some_definition(rng), shuffled(other, rng)]) for _ in range(3)]
    return shuffled(
        {"apiVersion": "v1", "kind": "List", "items": items, "functionConfig": SCHEMA}, rng
    )


def is_typed(content):
    """Whether an object, and each of its items, has an apiVersion and a kind."""
    if not isinstance(content, dict) or not {"apiVersion", "kind"} <= content.keys():
        return False
    return all(map(is_typed, content.get("items") or ()))


def some_text(rng):
    """Objects that Kubernetes can read, though the damage may have changed their meaning."""
    while True:
        source = hostile(some_object(rng), rng)
        with suppress(text.YamlError):
            if is_typed(text.load(source)) and only_document(source).text() == source:
                return source


def turn_folding_off(monkeypatch):
    monkeypatch.setattr(stream, "finder_for", lambda kind: None)


def outcome(source, config):
    """A render's data, changes and findings, or its error message."""
    try:
        result = postrender.render(source, config=config)
    except postrender.PostrenderError as error:
        return str(error)
    return text.load(result.output), result.changes, result.findings


def test_the_generated_texts_take_both_paths():
    folded = [only_document(some_text(random.Random(seed))).has_folds for seed in range(100)]
    assert 25 < sum(folded) < 90


@given(seeds)
def test_the_parts_hold_the_data_and_lines_of_the_whole(rng):
    source = some_text(rng)
    in_parts, root = only_document(source), text.parse(source)
    assert data.same(in_parts.data, root.value)
    for path in rng.choices(list(paths(root.value)), k=20):
        for asked in (path, (*path, "absent")):
            offset = min(root.offset_of(asked), len(source) - 1)
            assert in_parts.line_of(asked) == 1 + source.count("\n", 0, offset)


@given(seeds)
def test_a_render_in_parts_is_the_render_of_the_whole(rng):
    source = some_text(rng)
    place = rng.choice(["/spec/added", "/added", "/spec/versions/0/added", "/spec/versions/-"])
    operation = rng.choice(
        [
            {"op": "add", "path": place, "value": rng.choice(["a\nb\n", "on", {"a": [1]}])},
            {"op": "remove", "path": rng.choice(["/spec/scope", "/spec/versions", "/metadata"])},
        ]
    )
    target = {"target": {"kind": "CustomResourceDefinition"}, "optional": True}
    patches = [{**target, "jsonPatch": [operation]}, {**target, "setAnnotations": {"a": "' "}}]
    config = rng.choice([None, {"patches": [rng.choice(patches)]}])
    in_parts = outcome(source, config)
    with pytest.MonkeyPatch.context() as monkeypatch:
        turn_folding_off(monkeypatch)
        assert in_parts == outcome(source, config)


@given(seeds)
def test_any_edit_of_an_outline_means_the_same_edit_of_the_data(rng):
    source = some_text(rng)
    in_parts = only_document(source)
    outline, plain = in_parts.outline, text.load(source)
    for _ in range(rng.randint(1, 3)):
        path = rng.choice(list(paths(outline))[1:])
        value = rng.choice(["a\nb\n", '"', {"a": ["]"]}])
        edit = rng.choice([data.with_value, lambda content, path, _: data.without(content, path)])
        if isinstance(path[-1], int) and rng.random() < 0.5:
            edit = data.with_item
        outline, plain = edit(outline, path, value), edit(plain, path, value)
    assert data.same(text.load(in_parts.rewritten(outline).decode()), plain)


@pytest.mark.parametrize(
    "source",
    [
        HEAD + VERSIONS + '        title: "a\n  scope: Cluster\n  last: b"\n',
        HEAD + VERSIONS + "        title: 'a\n  scope: Cluster\n  last: b'\n",
        HEAD + VERSIONS + "        title: {a: b,\n  scope: Cluster}\n",
        HEAD + VERSIONS + '        title: "a\n# b"\n',
        HEAD + '  note: "a\n  versions:\n  - name: v1\n  last: b"\n',
        HEAD + "  note: |\n    versions:\n    - name: v1\n",
        HEAD + "  a: &x 1\n" + VERSIONS + "        title: &x 2\n  b: *x\n",
        HEAD + VERSIONS + "        title: &x 2\n  b: *x\n",
        HEAD + "  a: &x 1\n" + VERSIONS + "        title: *x\n",
        HEAD + VERSIONS + "  versions: []\n",
        HEAD + VERSIONS + "  <<: {versions: []}\n",
        HEAD + VERSIONS + "        title: a\u2028  scope: Cluster\n",
        HEAD + VERSIONS + "        title: a\r  scope: Cluster\n",
    ],
    ids=range(13),
)
def test_indentation_that_misleads_is_not_trusted(source):
    in_parts = only_document(source)
    assert not in_parts.has_folds
    assert in_parts.data == text.load(source)


def test_a_blank_line_does_not_join_a_block_scalar_that_ends_a_fold():
    source = HEAD + VERSIONS + "        title: |+\n          a\n  scope: Cluster\n\n  last: b\n"
    in_parts = only_document(source)
    result = in_parts.rewritten(data.without(in_parts.outline, ("spec", "scope")))
    assert yaml.safe_load(result) == data.without(yaml.safe_load(source), ("spec", "scope"))


def test_a_fold_that_the_edit_removes_or_that_could_swallow_it_is_not_copied():
    in_parts = only_document(HEAD + VERSIONS)
    for path in (("spec", "versions"), ("spec",)):
        assert yaml.safe_load(
            in_parts.rewritten(data.without(in_parts.outline, path))
        ) == data.without(yaml.safe_load(HEAD + VERSIONS), path)
    unclosed = only_document(HEAD + VERSIONS + '        title: "a\n')
    with pytest.raises(postrender.InputError):
        unclosed.rewritten(data.with_value(unclosed.outline, ("spec", "last"), 'b"'))


def test_a_faulty_writer_gives_an_error_and_never_wrong_text(monkeypatch):
    monkeypatch.setattr(text, "splice", lambda *_: "a: 3\n")
    assert text.rewrite("a: 1\n", text.parse("a: 1\n"), {"a": 2}) == "a: 2\n"
    monkeypatch.setattr(text.emit, "document", lambda *_: "a: 3\n")
    with pytest.raises(text.YamlError, match="cannot be written"):
        text.rewrite("a: 1\n", text.parse("a: 1\n"), {"a": 2})


def test_an_item_that_is_written_afresh_keeps_its_place_in_the_list():
    item = "  - apiVersion: v1\n    kind: ConfigMap\n    metadata: &m {name: NAME}\n    data: *m\n"
    source = "apiVersion: v1\nkind: List\nitems:\n" + item + "  - {apiVersion: v1, kind: Pod}\n"
    patch = {"target": {"kind": "ConfigMap"}, "setAnnotations": {"a": "b"}}
    edited, _ = load(postrender.render(source, config={"patches": [patch]}).output)
    assert edited["metadata"]["annotations"] == {"a": "b"}
    assert edited["data"] == {"name": "NAME"}


@pytest.fixture
def parsed(monkeypatch):
    """Each text that the parser is asked to turn into data."""
    texts, parse = [], nodes.parse
    monkeypatch.setattr(
        nodes, "parse", lambda source, **how: texts.append(source) or parse(source, **how)
    )
    return texts


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("body", [VERSIONS + CONVERSION, CONVERSION + VERSIONS], ids=range(2))
def test_a_schema_is_neither_parsed_nor_changed_to_edit_a_conversion(body, newline, parsed):
    result = postrender.render((HEAD + body).replace("\n", newline))
    assert "Cg==" not in result.output
    assert VERSIONS.replace("\n", newline) in result.output
    assert not [each for each in parsed if "openAPIV3Schema" in each]


def test_fields_parse_a_schema_only_when_they_enter_it(parsed):
    [definition] = resources_of(Stream(io.BytesIO((HEAD + VERSIONS).encode()), "-"))
    [version] = (definition / "spec" / "versions").items()
    assert definition.name == "egrets.example.com"
    assert (version / "name").text() == "v1"
    assert definition.at(("spec", "versions", 0, "name")).value == "v1"
    assert not [each for each in parsed if "openAPIV3Schema" in each]
    expected = yaml.safe_load(HEAD + VERSIONS)
    assert (definition / "spec").value == expected["spec"]
    assert json.loads(json.dumps(definition.data)) == expected
    with pytest.raises(postrender.InputError, match=r"-:11: .*description must be a list"):
        (version / "schema" / "openAPIV3Schema" / "description").items()
    with pytest.raises(postrender.InputError, match=r"-:7: .*must be a mapping, not a list"):
        definition / "spec" / "versions" / "name"


def test_a_list_of_strings_is_read_without_parsing_the_schema(parsed):
    source = HEAD + "  names:\n    shortNames: [eg, 7]\n" + VERSIONS
    [definition] = resources_of(Stream(io.BytesIO(source.encode()), "-"))
    names = definition / "spec" / "names"
    assert names.as_str_list("shortNames") == ["eg", "7"]
    assert names.as_str_list("categories") == []
    assert not [each for each in parsed if "openAPIV3Schema" in each]


def as_list(items):
    return "apiVersion: v1\nkind: List\n" + yaml.dump({"items": items}, Dumper=yaml.CSafeDumper)


def filler(size):
    """An object of about this size that no rule needs to parse."""
    return {"apiVersion": "v1", "kind": "Filler", "metadata": {"name": "a"}, "bulk": "x" * size}


@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret", "rendered-config"])
def test_a_list_is_edited_item_by_item_to_the_same_bytes(name, parsed, monkeypatch):
    source = as_list([filler(9), *load(sample(name))])
    in_parts = postrender.render(source)
    assert not [each for each in parsed if "Filler" in each]
    turn_folding_off(monkeypatch)
    assert in_parts == postrender.render(source)


@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret", "rendered-config"])
def test_items_in_flow_style_beside_a_folded_one_give_the_same_result(name, monkeypatch):
    source = as_list([filler(9)]) + "".join(
        f"- {json.dumps(item)}\n" for item in load(sample(name))
    )
    assert only_document(source).has_folds
    in_parts = postrender.render(source)
    assert in_parts.changes
    turn_folding_off(monkeypatch)
    assert in_parts == postrender.render(source)


def test_a_function_parses_neither_its_other_items_nor_the_whole_list(parsed, monkeypatch):
    def output():
        resource_list = Stream(io.BytesIO(source.encode()), "-")
        config = kustomize.function_config(kustomize.resource_list(resource_list))
        assert config.data["namespace"] == "on"
        settings = merge(Overrides(), config)
        return b"".join(kustomize.render_function(resource_list, settings).pieces())

    source = as_list([filler(9), *load(sample("cert-jobs"))]).replace(
        "v1\nkind: List", "config.kubernetes.io/v1\nkind: ResourceList", 1
    )
    source += "functionConfig:\n  apiVersion: postrender/v1\n  kind: Postrender\n  namespace: on\n"
    in_parts = output()
    assert yaml.safe_load(in_parts)["results"]
    assert not [each for each in parsed if "Filler" in each]
    turn_folding_off(monkeypatch)
    assert in_parts == output()


@pytest.fixture
def small_limit(monkeypatch):
    """Lowers the size limit of a document to 1 MiB."""
    for module in (document, split, stream):
        monkeypatch.setattr(module, "MAX_DOCUMENT_BYTES", 2**20)


@pytest.mark.usefixtures("small_limit")
def test_the_size_limit_is_for_each_item():
    items = [*(filler(700_000) for _ in range(5)), *load(sample("cert-jobs"))]
    assert "Fail" in postrender.render(as_list(items)).output
    for size in (1_100_000, 3_000_000):
        with pytest.raises(postrender.InputError, match="larger than 1 MiB"):
            postrender.render(as_list([filler(9), filler(size), filler(9)]))
    with pytest.raises(postrender.InputError, match="larger than 1 MiB"):
        postrender.render(as_list([filler(9)]) + f"other: {'x' * 1_100_000}\n")
