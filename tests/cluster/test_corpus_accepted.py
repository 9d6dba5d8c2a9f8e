"""What the API server accepts in a dry run, it still accepts after postrender."""

import pytest

import postrender
from tests.support.manifests import corpus_files, dump, load, needs_corpus
from tests.support.programs import program, run


@needs_corpus
@pytest.mark.parametrize("path", corpus_files(), ids=lambda path: path.stem)
def test_a_dry_run_still_passes(api, path):
    text = path.read_text()
    before = load(text)
    # An object that is as it was gets the answer that it got, so only the others are sent.
    changed = [each for each in load(postrender.render(text).output) if each not in before]
    for name in {each["metadata"].get("namespace") for each in changed} - {None}:
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    if changed:
        done = run(program("kubectl"), "create", "--dry-run=server", "-f-", stdin=dump(*changed))
        assert done.stdout.count("created") == len(changed)
    else:
        assert path.stem in ("argo-cd", "grafana", "kyverno")
