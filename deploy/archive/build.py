"""Builds an archive of postrender that needs no Python: python deploy/archive/build.py FOLDER"""

import platform
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import PyInstaller.__main__

from postrender.version import __version__

ROOT = Path(__file__).resolve().parents[2]


def freeze(work):
    arguments = [
        str(Path(__file__).with_name("entry.py")),
        "--name=postrender",
        f"--paths={ROOT}",
        f"--distpath={work / 'dist'}",
        f"--workpath={work / 'build'}",
        f"--specpath={work}",
        # Commands and rules are imported by name, where PyInstaller cannot see it.
        "--collect-submodules=postrender",
        "--collect-data=postrender",
        # Only the C parser imports ruamel's other modules, and nothing shows that either.
        "--collect-submodules=ruamel.yaml",
        # Pulled in by libraries' build and prompt code, which never runs here.
        "--exclude-module=setuptools",
        "--exclude-module=readline",
        # An empty environment names no locale.
        "--python-option=X utf8=1",
        "--log-level=WARN",
    ]
    PyInstaller.__main__.run(arguments)
    return work / "dist" / "postrender"


def owned_by_root(member):
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    # Argo CD's user must be able to read it, whatever the builder's umask.
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def main(target):
    target.mkdir(parents=True, exist_ok=True)
    system = f"{platform.system().lower()}-{platform.machine()}"
    archive = target / f"postrender-{__version__}-{system}.tar.gz"
    with tempfile.TemporaryDirectory() as work:
        folder = freeze(Path(work))
        # Not a symlink: the program tells the two apart by the name of its own file.
        (folder / "postrender-helm").hardlink_to(folder / "postrender")
        shutil.copytree(ROOT / "deploy/argocd/native", folder / "argocd")
        shutil.copy(ROOT / "LICENSE", folder)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(folder, "postrender", filter=owned_by_root)
    print(archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
