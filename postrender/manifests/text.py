"""Reads and rewrites the text of one document. No rewrite leaves here unverified."""

import json
import re
from typing import Any

from postrender.manifests import emit, nodes
from postrender.manifests.data import same
from postrender.manifests.nodes import Node, YamlError
from postrender.manifests.splice import splice, style_of

_JSON_ESCAPE = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\."
_ONLY_END = r"(?:[ \t]*(?:#[^\n]*+)?\r?\n)*+\.\.\.(?:\s+#.*)?\s*"
_MARK_INSIDE = (
    "a byte-order mark starts this line, as when files are joined, and hides the document that "
    "follows; save the files as UTF-8 without the mark"
)
_PREAMBLE = r"(?:[ \t]*(?:---[ \t]*)?(?:#[^\n]*)?\r?\n|%[^\n]*\n)*"


def parse(text: str, *, with_places: bool = True) -> Node | None:
    """Parses YAML into nodes, also text that Kubernetes accepts and the library does not."""
    if "..." in text and re.fullmatch(_ONLY_END, text):
        return None
    try:
        return nodes.parse(_for_parser(text), with_places=with_places)
    except YamlError as error:
        mark = re.search(r"(?m)^\ufeff(?:---|%)", text)
        if mark and mark.start() <= error.offset:
            raise YamlError(_MARK_INSIDE, mark.start()) from None
        raise


def load(text: str) -> Any:
    """The plain data of one document."""
    root = parse(text, with_places=False)
    return root.value if root else None


def _for_parser(text: str) -> str:
    """Respells what Kubernetes accepts and the parser does not, keeping every offset."""
    if "\ufeff" in text:
        text = re.sub(r"(?m)^\ufeff", "\n", text)
    if ("\\ud" in text or "\\uD" in text) and is_json(text):
        text = re.sub(_JSON_ESCAPE, _join_surrogates, text)
    return text


def _join_surrogates(escape: re.Match[str]) -> str:
    """Respells a JSON surrogate pair as a YAML escape of the same length."""
    if len(escape[0]) == 2:
        return escape[0]
    character = json.loads('"' + escape[0] + '"')
    return f"\\\n\\U{ord(character):08x}"


def is_json(text: str) -> bool:
    if not text.lstrip().startswith("{"):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def style(text: str, root: Node) -> emit.Style:
    """The indentation, line ends and format of a parsed document."""
    return style_of(text, root, is_json=bool(root.style) and is_json(text[root.start : root.end]))


def edit_in_place(text: str, root: Node, new: Any) -> str | None:
    """Text that means `new` and differs only where it has to, or None if splicing fails."""
    layout = style(text, root)
    # Deeply indented blank lines or comments can run into a new block scalar; quotes are immune.
    for literals in (True, False):
        spliced = splice(text, root, new, layout if literals else layout._replace(literals=False))
        if spliced is not None and _means(spliced, new):
            return spliced
    return None


def rewrite(text: str, root: Node, new: Any) -> str:
    """Text that means `new`: spliced where that works, and otherwise written afresh."""
    if (spliced := edit_in_place(text, root, new)) is not None:
        return spliced
    layout = style(text, root)
    preamble = re.match(_PREAMBLE, text)
    head = preamble[0] if preamble else ""
    if text.startswith("---", len(head)):
        head += "---" + layout.newline
    afresh = head + emit.document(new, layout) + end_marker(text)
    if not _means(afresh, new):
        raise YamlError("the edit cannot be written without changing other values", root.start)
    return afresh


def helm_body(text: str) -> str:
    """A document's text without the separator and the `# Source:` line that Helm puts first.

    Outer white space is trimmed too. It is "" for a document with no such line.
    """
    _, _, from_source = text.partition("# Source: ")
    _, _, body = from_source.partition("\n")
    return body.strip()


def end_marker(text: str) -> str:
    """The closing `...` line, which the next document may rely on."""
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    return last_line if re.match(r"\.\.\.(\s|$)", last_line) else ""


def _means(text: str, expected: Any) -> bool:
    """Whether the text parses to the expected data."""
    try:
        return same(load(text), expected)
    except YamlError:
        return False
