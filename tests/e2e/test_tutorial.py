"""The tutorial's commands work as they are written, and print what it says."""

import re

from tests.support.programs import ROOT, run, with_helm

STEP = r"```sh\n((?:.*\n)*?)```\n(?:(?:(?!```|## ).*\n)*?```text\n((?:.*\n)*?)```)?"
END_OF_STEP = "=== next step ==="


def test_each_step_prints_what_the_tutorial_says(api):
    steps = re.findall(STEP, (ROOT / "docs/tutorial.md").read_text())
    # A reader takes a moment between two commands, and the API server needs one.
    script = "".join(
        commands.replace("\nnew_pod\n", "\nsleep 1; new_pod\n") + f"echo '{END_OF_STEP}'\n"
        for commands, _ in steps
    )
    printed = run("bash", "-c", f"exec 2>&1\n{script}", cwd=ROOT, env=with_helm(4)).stdout
    print(printed)
    for (_, expected), output in zip(steps, printed.split(END_OF_STEP)[:-1], strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in expected.split("..."))
        assert re.search(pattern, output, re.DOTALL), output
    assert api.get("/api/v1/namespaces/labeler") is None
