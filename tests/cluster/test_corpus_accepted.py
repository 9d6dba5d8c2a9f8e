"""What the API server accepts in a dry run, it still accepts after postrender."""

import pytest

import postrender
from tests.support.manifests import corpus_files, dump, load, needs_corpus
from tests.support.programs import program, run


def rejected(objects):
    """How many of the objects the API server rejects in a dry run."""
    command = (program("kubectl"), "create", "--dry-run=server", "-f-")
    done = run(*command, stdin=dump(*objects), status=None)
    return len(objects) - done.stdout.count("created")


@needs_corpus
@pytest.mark.short
@pytest.mark.parametrize("path", corpus_files(), ids=lambda path: path.stem)
def test_a_dry_run_still_passes(api, path):
    text = path.read_text()
    result = postrender.render(text)
    # An object that is as it was gets the answer that it got, so only the others are sent.
    before, after = (set(each.split("\n---\n")) for each in (text, result.output))
    old, new = (load("\n---\n".join(parts)) for parts in (before - after, after - before))
    assert bool(new) == bool(result.changes)
    for name in {each["metadata"].get("namespace") for each in new} - {None}:
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    if new and (count := rejected(new)):
        assert count <= rejected(old)
