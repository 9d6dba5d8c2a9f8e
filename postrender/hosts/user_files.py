"""Finds and edits the files that users keep in Git: Applications, ApplicationSets and HelmReleases.

An edit changes the values that it was given and no other byte, or else it is refused.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from postrender.errors import InputError, PostrenderError
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field
from postrender.manifests import data, nodes, text
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream

# A field of the file, and its new value.
FieldEdit = tuple[Field, Any]

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_COMMENT = re.compile(r"(?<![^\s\ufeff])#[^\r\n]*")
_ANCHOR = re.compile(r"(?<![^\s\[{,])&\S")


def manifest_files_under(
    folder: str, on_error: Callable[[OSError], object] | None = None
) -> Iterator[str]:
    """The YAML and JSON files at any depth, in order of name. Hidden folders are not entered.

    A folder that cannot be listed is skipped, unless `on_error` raises.
    """
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith((".yaml", ".yml", ".json")):
                yield os.path.join(parent, name)


def edited(stream: Stream, edits: Sequence[FieldEdit]) -> bytes:
    """The whole file with these fields replaced. Raises `InputError` if that would harm it."""
    contents: dict[Document, Any] = {}
    for field, value in edits:
        document = field.resource.document
        path = field.resource.path + field.path
        contents[document] = data.with_value(contents.get(document, document.data), path, value)
    changed = {doc: new for doc, new in contents.items() if not data.same(doc.data, new)}
    if changed:
        _refuse_sops(stream)
    return b"".join(stream.pieces({doc: _edited_text(doc, new) for doc, new in changed.items()}))


def kinds_in(stream: Stream) -> str:
    """The end of a "not found" message: the file's kinds, so that a misspelt one shows.

    Raises if the file is encrypted with SOPS, since that is then the likely cause.
    """
    _refuse_sops(stream)
    kinds = dict.fromkeys(
        f"{resource.kind} ({resource.api_version})" for resource in resources_of(stream)
    )
    return f"; it holds {', '.join(kinds) or 'no object'}"


def replace(name: str, content: bytes) -> None:
    """Replaces a file in one step, so that a full disk or a crash leaves the old one whole.

    It keeps its owner, group and mode. A symbolic link is followed.
    """
    path = Path(name).resolve()
    try:
        # A rename needs no permission on the file itself, so ask for that first.
        with path.open("r+b") as old:
            status = os.fstat(old.fileno())
        handle, draft = tempfile.mkstemp(prefix=".postrender-", dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(content)
                file.flush()
                _copy_owner(name, handle, status)
                shutil.copymode(path, draft)
                os.fsync(handle)
            os.replace(draft, path)
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
    except OSError as error:
        raise PostrenderError(f"cannot write {name}: {error.strerror}") from None


def _copy_owner(name: str, handle: int, wanted: os.stat_result) -> None:
    """Gives the open file the owner and group of the file that it will replace."""
    current = os.fstat(handle)
    if (current.st_uid, current.st_gid) == (wanted.st_uid, wanted.st_gid):
        return
    try:
        os.fchown(handle, wanted.st_uid, wanted.st_gid)
    except PermissionError:
        raise PostrenderError(
            f"cannot write {name} and keep its owner and group; run this as its owner"
        ) from None


def _refuse_sops(stream: Stream) -> None:
    """Raises if the file is encrypted with SOPS.

    SOPS signs all of a file's values, also those that it leaves unencrypted.
    """
    for document in stream.documents:
        if b"sops" in document.raw() and data.get(document.data, ("sops", "mac")):
            raise InputError(
                f"{stream.file} is encrypted with SOPS, and would not decrypt after an edit; "
                "decrypt it, run this command, and encrypt it again"
            )


def _edited_text(document: Document, new: Any) -> str:
    """The document's text, edited in place to hold `new`. Raises if other lines would change."""
    old, line_end = document.text(), "\n"
    if "\r" in old and "\n" not in old:
        # YAML allows a bare CR as a line break. This swap moves no offset.
        old, line_end = old.replace("\r", "\n"), "\r"
    result = text.edit_in_place(old, document.root, new)
    if result is not None:
        return _with_lost_comments(old, result).replace("\n", line_end)
    if _ANCHOR.search(_without_scalars(old)):
        cause = "a part that has to change has a YAML anchor or a merge key; write out its aliases"
    elif not old.endswith("\n"):
        cause = "the edit would change the last value; end the file with a line break"
    else:
        cause = "the edit cannot be made without rewriting other lines; use plain block style"
    raise document.error(cause, document.line)


def _with_lost_comments(old: str, new: str) -> str:
    """Puts the comments of the parts that were removed back, above the first changed line."""
    if "#" not in old:
        return new
    masked = _without_scalars(new)
    before, after = (Counter(_COMMENT.findall(each)) for each in (_without_scalars(old), masked))
    lost = list((before - after).elements())
    if not lost:
        return new
    # The line breaks inside scalars are masked, so this line starts outside any.
    start = masked.rfind("\n", 0, _first_difference(old, new)) + 1
    line = new[start:]
    margin = line[: len(line) - len(line.lstrip(" "))]
    newline = "\r\n" if "\r\n" in old else "\n"
    return new[:start] + "".join(margin + comment + newline for comment in lost) + line


def _first_difference(old: str, new: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _without_scalars(source: str) -> str:
    """The text with each scalar masked, so that a `#` or `&` which remains is YAML's own."""
    pieces, position = [], 0
    for scalar in _scalars(text.parse(source)):
        written = source[scalar.start : scalar.end].rstrip()
        kept = ""
        if scalar.style in ("|", ">"):
            # A comment may follow the indicator. "\r" ends it, and starts no line to insert at.
            kept = written.partition("\n")[0] + "\r"
        elif written.startswith("&"):
            kept = "&"
        pieces += [source[position : scalar.start], kept.ljust(len(written), "x")[: len(written)]]
        position = scalar.start + len(written)
    return "".join([*pieces, source[position:]])


def _scalars(node: nodes.Node | None) -> Iterator[nodes.Node]:
    if node and node.kind == nodes.SCALAR:
        yield node
    elif node:
        for child in node.children:
            yield from _scalars(child)
