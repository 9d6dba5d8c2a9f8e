"""Reads a folder of plain manifests, as Argo CD's directory source does."""

import io
import os
import re
from contextlib import closing
from pathlib import Path

from postrender.errors import ConfigError, InputError
from postrender.hosts.argocd import globs
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.repository import read
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream
from postrender.results import printable

_SKIP_MARKER = b"+argocd:skip-file-rendering"


def render(app: App) -> bytes:
    """The manifests in the app's folder as one YAML stream, without postrender's configuration."""
    found = app.folder.rglob("*") if app.switch("recurse") else app.folder.iterdir()
    config = app.config_path()
    files = sorted(path for path in found if path.is_file() and path.resolve() != config)
    return "".join(_manifests_in(path) for path in files if _is_included(app, path)).encode()


def _is_included(app: App, path: Path) -> bool:
    """Whether the file has a manifest's extension and passes `include` and `exclude`."""
    name, include, exclude = os.path.relpath(path), app.string("include"), app.string("exclude")
    return (
        name.endswith((".yaml", ".yml", ".json", ".jsonnet"))
        and not (exclude and globs.matches(exclude, name))
        and (not include or globs.matches(include, name))
    )


def _manifests_in(path: Path) -> str:
    """The file's objects as YAML documents, or "" for a file that is not meant as a manifest."""
    name, content = os.path.relpath(path), read(path)
    # Without its zero bytes, UTF-16 can be searched like UTF-8.
    searchable = content.replace(b"\0", b"")
    if _SKIP_MARKER in searchable:
        return ""
    if name.endswith(".jsonnet"):
        raise ConfigError(f"{name}: this plugin does not render Jsonnet")
    pieces = []
    try:
        with closing(Stream(io.BytesIO(content), name)) as stream:
            for document in stream.documents:
                if document.data is not None and _required_kind(document) != "Postrender":
                    body = re.sub(r"\A(%.*\n)*---[ \t]*\r?\n?", "", document.text())
                    end = "" if body.endswith("\n") else "\n"
                    pieces.append(f"---\n# Source: {printable(name)}\n{body}{end}")
    except InputError:
        if pieces or _is_meant_as_manifest(searchable):
            raise
    return "".join(pieces)


def _required_kind(document: Document) -> str:
    kind = document.data.get("kind") if isinstance(document.data, dict) else None
    if not kind or not isinstance(kind, str):
        raise document.error("not a Kubernetes object: it has no `kind`", document.line_of(()))
    return kind


def _is_meant_as_manifest(content: bytes) -> bool:
    """Whether a file that cannot be read as objects looks like a manifest, and so is an error.

    This is Argo CD's test, widened to a misspelt `kind`, where Argo CD would drop the object in
    silence.
    """
    if all(word in content for word in (b"apiVersion:", b"kind:", b"metadata:")):
        return True
    keys = (rb"""(?m)(?:^|[{,]\s*)["']?%b["']?\s*:""" % key for key in (b"apiVersion", b"metadata"))
    return all(re.search(key, content.lstrip(b"\xef\xbb\xbf\xff\xfe")) for key in keys)
