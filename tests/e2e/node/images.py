"""Makes container images with no container engine and no download."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# What the image `base` holds. They come from the system's folders, where they need no virtualenv.
BASE_PROGRAMS = ("python3", "sh", "bash", "cat", "env", "ls", "sleep", "curl", "openssl")


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def system_program(name):
    return shutil.which(name, path="/usr/bin:/bin")


class Images:
    """A folder of OCI images. A pod finds one by the last part of its image's name."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "blobs").mkdir(parents=True, exist_ok=True)

    def find(self, name, reference):
        """The file of that digest, or else the manifest of NAME:TAG, or else that of NAME."""
        places = (f"blobs/{reference}", f"{name}:{reference}", name)
        return next((path for p in places if (path := self.folder / p).is_file()), None)

    def add(self, name, files=None, *, on="base", entrypoint=(), user=""):
        """Makes the image NAME, which answers to any tag, or NAME:TAG.

        `files` maps paths in the image to files or folders here. They form a layer on top of the
        image `on`, which may be None. The kubelet keeps what it pulled, so give new content a new
        tag.
        """
        layers = json.loads((self.folder / on).read_text())["layers"] if on else []
        if files:
            layers.append(self._store("layer.v1.tar", _archive(files)))
        config = {
            "architecture": ARCHITECTURES[platform.machine()],
            "os": "linux",
            "config": {"Env": [f"PATH={SYSTEM_PATH}"], "Entrypoint": entrypoint, "User": user},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        stored_config = self._store("config.v1+json", json.dumps(config).encode())
        manifest = json.dumps({"schemaVersion": 2, "config": stored_config, "layers": layers})
        self._store("manifest.v1+json", manifest.encode())
        (self.folder / name).write_text(manifest)

    def add_base(self, scratch):
        """Makes `base` from this machine's programs, unless an earlier run made the same."""
        files = _base_files()
        name = "base:" + hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12]
        if not (self.folder / name).exists():
            (scratch / "tmp").mkdir()
            (scratch / "tmp").chmod(0o1777)
            self.add(name, {**files, "/tmp": scratch / "tmp"}, on=None)
        self.add("base", on=name)

    def _store(self, kind, content):
        digest = digest_of(content)
        (self.folder / "blobs" / digest).write_bytes(content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest, "size": len(content)}


def _archive(files):
    def as_root(entry):
        # A node in a user namespace can make no device file, and knows only a range of users.
        entry.uid = entry.gid = 0
        return None if entry.isdev() else entry

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as layer:
        for target, source in files.items():
            layer.add(os.path.realpath(source), target.lstrip("/") or ".", filter=as_root)
    return content.getvalue()


def _base_files():
    """BASE_PROGRAMS, Python's standard library, and the shared libraries that they load."""
    programs = {name: system_program(name) for name in BASE_PROGRAMS}
    where = "import os; print(os.path.dirname(os.__file__))"
    stdlib = Path(subprocess.check_output([programs["python3"], "-c", where], text=True).strip())
    binaries = [*programs.values(), *stdlib.glob("lib-dynload/*.so")]
    loaded = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    libraries = re.findall(r"(/\S+) \(0x", loaded)
    modules = [
        str(path)
        for path in stdlib.iterdir()
        if not path.name.startswith(("config-", "test", "site-packages", "sitecustomize"))
    ]
    return {
        **{f"/bin/{name}": programs[name] for name in ("sh", "bash")},
        **{f"/usr/bin/{name}": path for name, path in programs.items()},
        **{path: path for path in (*libraries, *modules)},
    }
