"""Renders a manifest together with the hooks that Helm 3 keeps from post-renderers."""

import io
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from postrender.hosts.helm.relay import Wiring
from postrender.kube.hooks import HOOK
from postrender.manifests.stream import Stream
from postrender.manifests.text import helm_body
from postrender.results import Change, Finding


class HelmDocument(NamedTuple):
    """A document as Helm rendered it, and the template that it came from."""

    source: str
    text: str


class ManifestAndHooks(NamedTuple):
    """The result of the rules, with the hooks apart from the other manifests.

    `hooks` has each hook's new text, which is empty if it is gone or no longer a hook.
    """

    manifest: bytes
    hooks: list[str]
    changes: list[Change]
    findings: list[Finding]


def documents(output: bytes) -> list[HelmDocument]:
    """The documents in Helm's output that name their template."""
    with closing(Stream(io.BytesIO(output), "<helm>")) as stream:
        return [
            HelmDocument(each.source, helm_body(each.text()))
            for each in stream.documents
            if each.source
        ]


def render(manifest: bytes, hooks: Sequence[HelmDocument], wiring: Wiring) -> ManifestAndHooks:
    """Runs the rules on the manifests and the hooks as one stream, then parts them again.

    `wiring` has the user's own post-renderer, which runs first and on the manifests alone, and the
    function that runs the rules. A hook that is no longer one, and any object added beside a hook,
    moves to the manifests.
    """
    manifest = wiring.users_renderer(manifest)
    head = manifest if manifest.endswith(b"\n") or not manifest else manifest + b"\n"
    tail = "".join(f"---\n# Source: {hook.source}\n{hook.text}\n" for hook in hooks)
    first_hook_line = head.count(b"\n") + 1
    with closing(Stream(io.BytesIO(head + tail.encode()), "<helm>")) as stream:
        rendering = wiring.render(stream)
        ordinary, hook_texts = [], []
        for document in stream.documents:
            new = rendering.replacements.get(document)
            text = document.text() if new is None else new.decode()
            if document.line < first_hook_line:
                ordinary.append(text)
            elif document not in rendering.contents:
                # Each hook was given a `---` above, so any other document is no hook.
                if text.startswith("---"):
                    hook_texts.append(helm_body(text))
            else:
                content, added = rendering.contents[document]
                edited = (each for each in rendering.touched[document] if not each.added_before)
                if content is None or not all(each.annotation(HOOK) for each in edited):
                    hook_texts.append("")
                    ordinary.append(text)
                else:
                    # What was added beside a hook is no hook, so the two are written apart.
                    hook_alone = stream.replacement(document, content, []) if added else text
                    hook_texts.append(helm_body(hook_alone))
                    ordinary.append(stream.replacement(document, None, added))
        return ManifestAndHooks(
            "".join(ordinary).encode(), hook_texts, rendering.run.changes, rendering.run.findings
        )
