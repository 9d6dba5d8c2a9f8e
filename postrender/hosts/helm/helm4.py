"""Helm 4 shows a post-renderer everything, so one run is enough."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from postrender.errors import HostError, InputError
from postrender.hosts.helm import chained, relay
from postrender.hosts.helm.arguments import words
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.result import HelmResult
from postrender.manifests.stream import Stream

# Helm 4 takes empty output for a failure, even where its input was empty.
_NOTHING = b"# The chart renders nothing.\n"
_ALIAS = re.compile(rb"[\s\[,]\*\w")


def run(invocation: Invocation, wiring: relay.Wiring) -> HelmResult:
    outcome, seen = HelmResult(0), b""

    def answer(manifest: bytes) -> bytes | None:
        nonlocal outcome, seen
        seen = wiring.feed(manifest)
        if not seen.strip():
            return _NOTHING
        with _reading(seen) as stream:
            rendering = wiring.render(stream)
            stopped = wiring.settings.stops_on(rendering.run.findings)
            outcome = HelmResult(0, rendering.run.changes, rendering.run.findings, stopped=stopped)
            if stopped:
                return None
            wiring.prepare()
            return b"".join(rendering.pieces())

    done = relay.run(invocation, words(invocation.arguments, without=chained.FLAGS), answer)
    if done.returncode and not outcome.stopped:
        _explain_lost_anchor(seen)
    return outcome._replace(status=done.returncode, helm_stderr=done.stderr)


@contextmanager
def _reading(manifest: bytes) -> Iterator[Stream]:
    try:
        with closing(Stream(io.BytesIO(manifest), "<helm>")) as stream:
            yield stream
    except InputError as error:
        if "an alias has no anchor" not in str(error):
            raise
        raise HostError(
            f"{error}; the chart is valid, but Helm 4 splits a List for any post-renderer, which "
            "parts an alias from its anchor; use Helm 3, or pipe `helm template` into postrender"
        ) from None


def _explain_lost_anchor(manifest: bytes) -> None:
    """Helm meets the alias in a document that no rule had to parse, and blames the output."""
    with suppress(InputError), _reading(manifest) as stream:
        for document in stream.documents:
            if _ALIAS.search(document.raw()):
                _ = document.data
