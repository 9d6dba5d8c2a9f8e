"""Helm 4 shows a post-renderer everything, so one run is enough."""

import io
from contextlib import closing

from postrender.engine.rendering import Rendering
from postrender.engine.settings import Settings
from postrender.errors import HostError, InputError
from postrender.hosts.helm import chained, relay
from postrender.hosts.helm.arguments import words
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.manifests.stream import Stream

# Helm 4 takes empty output for a failure, even where its input was empty.
_NOTHING = b"# The chart renders nothing.\n"


def run(invocation: Invocation, settings: Settings) -> Outcome:
    users_renderer = chained.users_renderer(invocation)
    outcome = Outcome(0)

    def answer(manifest: bytes) -> bytes | None:
        nonlocal outcome
        manifest = users_renderer(manifest)
        if not manifest.strip():
            return _NOTHING
        with closing(Stream(io.BytesIO(manifest), "<helm>")) as stream:
            rendering = _rendering(stream, settings)
            stopped = settings.stops_on(rendering.findings)
            outcome = Outcome(0, rendering.changes, rendering.findings, stopped=stopped)
            return None if stopped else b"".join(rendering.pieces())

    done = relay.run(invocation, words(invocation.arguments, without=chained.FLAGS), answer)
    return outcome._replace(status=done.returncode)


def _rendering(stream: Stream, settings: Settings) -> Rendering:
    try:
        return Rendering(stream, settings)
    except InputError as error:
        if "alias" not in str(error):
            raise
        raise HostError(
            f"{error}; Helm 4 splits a List for any post-renderer, which parts an alias from its "
            "anchor in another item; use Helm 3, or pipe `helm template` into postrender"
        ) from None
