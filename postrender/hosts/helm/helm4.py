"""Runs a Helm 4 command. Helm 4 shows a post-renderer the hooks too, so one run is enough."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from postrender.errors import HostError, InputError
from postrender.hosts.helm import chained, relay
from postrender.hosts.helm.arguments import words
from postrender.hosts.helm.invocation import HelmResult, Invocation
from postrender.manifests.stream import Stream

# Helm 4 takes empty output for a failure, even where its input was empty.
_NOTHING = b"# The chart renders nothing.\n"
_ALIAS = re.compile(rb"[\s\[,]\*\w")


def run(invocation: Invocation, wiring: relay.Wiring) -> HelmResult:
    """Runs the command with the user's post-renderer and then the rules as its post-renderer."""
    outcome, received = HelmResult(0), b""

    def post_render(manifest: bytes) -> bytes | None:
        """The manifests for Helm, or None to stop it. Records the rules' result in `outcome`."""
        nonlocal outcome, received
        received = wiring.users_renderer(manifest)
        if not received.strip():
            return _NOTHING
        with _reading(received) as stream:
            rendering = wiring.render(stream)
            stopped = wiring.settings.stops_on(rendering.run.findings)
            outcome = HelmResult(0, rendering.run.changes, rendering.run.findings, stopped=stopped)
            if stopped:
                return None
            wiring.before_apply()
            return b"".join(rendering.pieces())

    done = relay.run(invocation, words(invocation.arguments, without=chained.FLAGS), post_render)
    if done.returncode and not outcome.stopped:
        _explain_lost_anchor(received)
    return outcome._replace(status=done.returncode, helm_stderr=done.stderr)


@contextmanager
def _reading(manifest: bytes) -> Iterator[Stream]:
    """Parses the manifests, and explains the error that Helm 4 causes by splitting a List."""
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
    """Raises the explanation of `_reading`, if a lost YAML anchor is why Helm has failed.

    Helm meets the alias in a document that no rule had to parse, and blames the output.
    """
    with suppress(InputError), _reading(manifest) as stream:
        for document in stream.documents:
            if _ALIAS.search(document.raw()):
                _ = document.data
