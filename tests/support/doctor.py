"""Runs doctor, and does what its remedies say."""

import json
import re

from tests.support.programs import postrender, run


def findings(*arguments, **options):
    done = postrender("doctor", "--format=json", *arguments, status=None, **options)
    assert "PRIVATE KEY" not in done.stdout + done.stderr
    assert "LS0tLS1" not in done.stdout + done.stderr
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)["findings"]
    assert done.returncode == any(finding["severity"] != "info" for finding in found)
    assert all(finding["remedy"] for finding in found)
    return found


def doctor(*arguments, **options):
    return {finding["id"] for finding in findings(*arguments, **options)}


def remedies(*arguments, **options):
    return {finding["id"]: finding["remedy"] for finding in findings(*arguments, **options)}


def follow(remedy, deploy=None, after_each=lambda: None):
    """Pastes each command into a shell, and calls `deploy` with its options where it says to."""
    deploying = r"[Dd]eploy the release (?:again )?through postrender(?: with `(.*?)`)?"
    steps = re.findall(rf"[Rr]un `(kubectl [^`]*)`|[Rr]un: (kubectl .*)|{deploying}", remedy)
    assert steps, remedy
    for quoted, bare, options in steps:
        if quoted or bare:
            run("sh", "-c", quoted or bare)
        else:
            deploy(*options.split())
        after_each()
