"""Runs doctor, and does what its remedies say."""

import json
import re

from tests.support.programs import postrender, run


def findings(*arguments, **options):
    """Runs doctor and returns its findings. Checks its exit status, and that it shows no key."""
    done = postrender("doctor", "--format=json", *arguments, status=None, **options)
    assert "PRIVATE KEY" not in done.stdout + done.stderr
    assert "LS0tLS1" not in done.stdout + done.stderr
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)["findings"]
    assert done.returncode == any(finding["severity"] != "info" for finding in found)
    assert all(finding["remedy"] for finding in found)
    return found


def doctor(*arguments, **options):
    """Runs doctor and returns the ids of its findings."""
    return {finding["id"] for finding in findings(*arguments, **options)}


def remedies(*arguments, **options):
    """Runs doctor and returns each finding's remedy, by id."""
    return {finding["id"]: finding["remedy"] for finding in findings(*arguments, **options)}


def follow(remedy, deploy=None, after_each=lambda: None):
    """Carries out a remedy: runs its kubectl commands, and calls `deploy` where it says to."""
    deploying = r"[Dd]eploy the release (?:again )?through postrender(?: with `(.*?)`)?"
    steps = re.findall(rf"[Rr]un `(kubectl [^`]*)`|[Rr]un: (kubectl .*)|{deploying}", remedy)
    assert steps, remedy
    for quoted, bare, options in steps:
        if quoted or bare:
            run("sh", "-c", quoted or bare)
        else:
            deploy(*options.split())
        after_each()
