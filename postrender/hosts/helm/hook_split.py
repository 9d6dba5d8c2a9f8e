"""Renders a manifest together with the hooks that Helm 3 keeps from post-renderers."""

import io
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from postrender.hosts.helm.relay import Wiring
from postrender.kube.hooks import HOOK
from postrender.manifests.stream import Stream
from postrender.results import Change, Finding


class Rendered(NamedTuple):
    """A document as Helm rendered it, and the template that it came from."""

    source: str
    text: str


class Split(NamedTuple):
    """The result of the rules, with the hooks apart from the other manifests.

    `hooks` has each hook's new text, which is empty if it is gone or no longer a hook.
    """

    manifest: bytes
    hooks: list[str]
    changes: list[Change]
    findings: list[Finding]


def documents(output: bytes) -> list[Rendered]:
    """The documents in Helm's output that name their template."""
    with closing(Stream(io.BytesIO(output), "<helm>")) as stream:
        return [
            Rendered(each.source, _body(each.text())) for each in stream.documents if each.source
        ]


def _body(text: str) -> str:
    """A document's text without the separator and the `# Source:` line that Helm puts first."""
    return text.partition("# Source: ")[2].partition("\n")[2].strip()


def render(manifest: bytes, hooks: Sequence[Rendered], wiring: Wiring) -> Split:
    """Runs the rules on the manifests and the hooks as one stream, then parts them again."""
    manifest = wiring.users_renderer(manifest)
    head = manifest if manifest.endswith(b"\n") or not manifest else manifest + b"\n"
    tail = "".join(f"---\n# Source: {hook.source}\n{hook.text}\n" for hook in hooks)
    first_hook_line = head.count(b"\n") + 1
    with closing(Stream(io.BytesIO(head + tail.encode()), "<helm>")) as stream:
        rendering = wiring.render(stream)
        ordinary, edited = [], []
        for document in stream.documents:
            new = rendering.replacements.get(document)
            text = document.text() if new is None else new.decode()
            if document.line < first_hook_line:
                ordinary.append(text)
            elif document not in rendering.contents:
                edited += [_body(text)] if text.startswith("---") else []
            else:
                content, added = rendering.contents[document]
                if content is None or not any(
                    r.annotation(HOOK) for r in rendering.touched[document] if not r.anchor
                ):
                    edited.append("")
                    ordinary.append(text)
                else:
                    # What was added beside a hook is no hook, so the two are written apart.
                    hook_alone = stream.replacement(document, content, []) if added else text
                    edited.append(_body(hook_alone))
                    ordinary.append(stream.replacement(document, None, added))
        return Split(
            "".join(ordinary).encode(), edited, rendering.run.changes, rendering.run.findings
        )
