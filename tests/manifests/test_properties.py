"""Properties of splitting, parsing and splicing. HYPOTHESIS_PROFILE=long runs 100 times more."""

import io
import random
from contextlib import suppress
from itertools import pairwise

import yaml
from hypothesis import example, given
from hypothesis import strategies as st

import postrender
from postrender.manifests import data, text
from postrender.manifests.peek import peek
from postrender.manifests.split import split
from postrender.manifests.stream import Stream
from tests.support.manifests import load, sample
from tests.support.styles import styled

WORDS = [
    "on",
    "no",
    "123",
    "0440",
    "a: b",
    "",
    " ",
    "-flag=x",
    "two\nlines\n",
    "kept\n\n",
    "é🪶",
    "#",
    "---",
    "=",
    "'",
    '"',
    "a,b",
    "plain-word",
]
scalars = st.one_of(st.sampled_from([*WORDS, None, True, False, 0, 1, 1.5]))
keys = st.sampled_from(["name", "kind", "args", "on", "a/b.c", "x y", "é", "1"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=14,
)
documents = st.dictionaries(keys, values, min_size=1, max_size=4)
seeds = st.integers(0, 2**32).map(random.Random)
CHARTS = [load(sample(name)) for name in ("cert-jobs", "empty-secret", "rendered-config")]
EXPECTED = [
    load(postrender.render(sample(name)).output)
    for name in ("cert-jobs", "empty-secret", "rendered-config")
]
FRAGMENTS = [
    "---",
    "--- ",
    "...",
    "\n",
    "\n",
    "\n",
    "\r\n",
    " ",
    "  ",
    "#",
    "kind: Secret",
    "kind: Pod",
    "apiVersion: v1",
    "a: ",
    "b:",
    "- ",
    "|",
    '"',
    "'",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&x ",
    "*x",
    "<<: ",
    "? ",
    "%YAML 1.1",
    "\t",
    "é",
    "!!str ",
]
noise = st.lists(st.sampled_from(FRAGMENTS), max_size=24).map("".join)


def paths(value, path=()):
    """Every path in plain data, including the empty one."""
    yield path
    for key in (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield from paths(value[key], (*path, key))


def chunks_of(raw, size):
    return (raw[at : at + size] for at in range(0, len(raw), size))


def edited(content, value, rng):
    """The content after one random removal, insertion or change."""
    path = rng.choice(list(paths(content)))
    target, action = data.get(content, path), rng.randrange(3)
    if action == 0 and path:
        return data.without(content, path)
    if action == 1 and isinstance(target, list):
        return data.with_item(content, (*path, rng.randint(0, len(target))), value)
    return data.with_value(content, (*path, "added") if isinstance(target, dict) else path, value)


@given(documents, st.lists(values, min_size=1, max_size=3), seeds)
def test_a_splice_means_the_edit_on_plain_data(content, new_values, rng):
    source = styled(content, rng)
    root = text.parse(source)
    assert data.same(root.value, content)
    for value in new_values:
        content = edited(content, value, rng)
    assert data.same(yaml.load(text.rewrite(source, root, content), yaml.CSafeLoader), content)


@given(documents, values, seeds)
def test_adding_a_key_keeps_every_other_character(content, value, rng):
    source = styled(content, rng)
    remaining = iter(text.rewrite(source, text.parse(source), {**content, "added": value}))
    assert all(character in remaining for character in source)


@given(st.sampled_from(range(3)), seeds)
def test_any_style_gives_the_same_objects_and_a_second_run_changes_nothing(chart, rng):
    parts = [styled(each, rng) for each in CHARTS[chart]]
    result = postrender.render("".join(parts))
    assert load(result.output) == EXPECTED[chart]
    assert postrender.render(result.output).output == result.output
    touched = {change.resource for change in result.changes}
    for part, each in zip(parts, CHARTS[chart], strict=True):
        assert part in result.output or f"{each['kind']}/{each['metadata']['name']}" in touched


@given(noise, st.integers(1, 9))
@example("a:\n...\n...\nb:\n", 1)
def test_the_split_loses_nothing_and_ignores_chunk_size(source, size):
    raw = source.encode()
    whole = [piece.raw for piece in split([raw])]
    assert b"".join(whole) == raw
    assert [piece.raw for piece in split(chunks_of(raw, size))] == whole


@given(noise, st.sampled_from([0, 1, 62, 63, 64, 200]), noise, st.sampled_from([1, 2, 7, 4096]))
def test_the_split_misses_no_unindented_line(before, lines, after, size):
    raw = (before + "\nkey:" * lines + after + "\n---\nlast:\n").encode()
    for piece in split(chunks_of(raw, size)):
        pairs = enumerate(pairwise(piece.raw), 1)
        expected = [
            at for at, (previous, byte) in pairs if previous == ord("\n") and byte not in b" \n"
        ]
        assert list(piece.unindented_lines()) == expected


@given(st.lists(documents, max_size=4), seeds)
def test_the_split_finds_each_document(contents, rng):
    stream = Stream(io.BytesIO("".join(styled(each, rng) for each in contents).encode()), "-")
    assert data.same([each.data for each in stream.documents], contents)


@given(noise, noise, noise)
def test_a_peek_never_contradicts_a_parse(first, second, third):
    source = f"{first}\napiVersion: v1\n{second}\nkind: Secret\n{third}"
    for piece in split([source.encode()]):
        with suppress(text.YamlError):
            if (
                (seen := peek(piece.raw, piece.unindented_lines()))
                and isinstance(content := text.load(piece.raw.decode()), dict)
                and "kind" in content
            ):
                assert seen.kind == content["kind"]


@given(st.sampled_from(["cert-jobs", "empty-secret", "rendered-config"]), noise, seeds)
def test_damaged_input_gives_a_result_or_a_clear_error(name, damage, rng):
    source = sample(name)
    at = rng.randrange(len(source))
    try:
        output = postrender.render(source[:at] + damage + source[at + rng.randrange(30) :]).output
    except postrender.PostrenderError as error:
        assert "\n" not in str(error)
    else:
        assert output.count("kind:") >= source.count("kind:") - 2


@given(st.sampled_from(range(3)), values, seeds)
def test_a_wrong_type_anywhere_gives_a_result_or_a_clear_error(chart, value, rng):
    objects = data.with_value(CHARTS[chart], rng.choice(list(paths(CHARTS[chart]))[1:]), value)
    source = yaml.safe_dump_all(objects)
    try:
        postrender.check(source)
        assert postrender.render(
            source, options={"self-heal.enabled": True, "unique-names.scope": "cluster"}
        ).output
    except postrender.InputError as error:
        assert "document" in str(error)
