"""A copy of the project as a new user would clone it."""

import shutil

from tests.support.programs import ROOT, program, run

_SHIPPED = (
    "postrender",
    "deploy",
    "scripts",
    "samples",
    "pyproject.toml",
    "plugin.yaml",
    "README.md",
    "LICENSE",
    ".gitignore",
)


def fresh_checkout(folder):
    """Creates a Git repository in `folder` with the files that users need, and returns it."""
    folder.mkdir()
    for name in _SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run(program("git"), *command, cwd=folder)
    return folder
