"""What `argocd adopt --write` and `export --into` do to the file that they edit."""

import os
import stat

import pytest

from tests.support.manifests import load, sample
from tests.support.programs import postrender, program, run

APPLICATION = """apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: spark}
spec:
  source:
    chart: spark # why this one
    helm:
      valuesObject:
        # pinned
        tag: 1.10
        script: |
          echo # no comment
"""
RELEASE = """apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: spark, namespace: spark-operator}
spec:
  interval: 5m # why five
  values:
    # pinned
    tag: 1.10
    script: |
      echo # no comment
"""


class Edit:
    """A file, and the command that edits it."""

    def __init__(self, folder, text):
        self.text, self.file = text, folder / "app.yaml"
        self.file.write_text(text)

    def __call__(self, *before, status=0):
        command = ["argocd", "adopt", "--write"]
        if self.text == RELEASE:
            command = ["export", "--format=flux", "--into"]
        command = [*before, program("postrender"), *command, self.file]
        return run(*command, stdin=sample("rendered-config"), status=status).stderr


@pytest.fixture(params=[APPLICATION, RELEASE], ids=["adopt", "export"])
def edit(request, tmp_path):
    return Edit(tmp_path, request.param)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_block_of_text_may_end_the_file_without_a_line_break(edit, newline):
    edit()
    with_break = edit.file.read_text()
    given = edit.text.rstrip("\n").replace("\n", newline).encode()
    edit.file.write_bytes(given)
    edit()
    written = edit.file.read_bytes()
    old_lines = given.splitlines(keepends=True)
    assert [line for line in written.splitlines(keepends=True) if line in old_lines] == old_lines
    # The strip indicator gives the text the value that it has without a final line break.
    assert load(written.decode()) == load(with_break.replace("script: |", "script: |-"))


def test_a_sops_file_is_refused(edit):
    given = edit.text + "sops:\n  mac: ENC[AES256_GCM,data:bWFj,type:str]\n"
    edit.file.write_text(given)
    assert "is encrypted with SOPS" in edit(status=2)
    assert edit.file.read_text() == given


def test_a_misspelt_kind_is_shown(edit):
    (content,) = load(edit.text)
    edit.file.write_text(edit.text.replace(content["kind"], content["kind"].lower()))
    assert f"; it holds {content['kind'].lower()} ({content['apiVersion']})" in edit(status=2)


def test_a_write_that_fails_leaves_the_old_file(edit):
    limit = f"--fsize={len(edit.text)}"
    assert "cannot write" in edit(program("prlimit"), limit, status=2)
    assert edit.file.read_text() == edit.text
    assert list(edit.file.parent.glob(".postrender*")) == []


def test_the_owner_the_mode_and_a_link_stay(edit):
    real = edit.file.rename(edit.file.with_name("real.yaml"))
    edit.file.symlink_to(real.name)
    real.chmod(0o640)
    owner = (1234, 2345) if os.geteuid() == 0 else (real.stat().st_uid, real.stat().st_gid)
    os.chown(real, *owner)
    edit()
    after = real.stat()
    assert (after.st_uid, after.st_gid, stat.S_IMODE(after.st_mode)) == (*owner, 0o640)
    assert edit.file.is_symlink() and "postrender" in real.read_text()


def test_an_edit_that_an_alias_would_share_is_refused():
    given = APPLICATION.replace("helm:", "helm: &shared") + "  info: *shared\n"
    done = postrender("argocd", "adopt", "-", stdin=given, status=2)
    assert "YAML anchor" in done.stderr and not done.stdout


def test_the_comments_of_a_block_that_is_replaced_stay():
    given = APPLICATION.replace("script: |", "script: | # a header")
    printed = postrender("argocd", "adopt", "-", "--via=plugin", stdin=given).stdout
    assert "spark # why this one\n    # pinned\n    # a header\n    plugin:\n" in printed
