"""The one place that writes to a cluster. It reports only what the API server has confirmed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from threading import Event, Thread
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import Unreadable
from postrender.deploy.reading import live_view
from postrender.deploy.writes import Delete, Restore, Write
from postrender.errors import HostError

_TRIES = 5
_PAUSE_SECONDS = 0.5
_WATCH_SECONDS = 0.05


def until(deadline: float, is_done: Callable[[], bool]) -> bool:
    while not is_done():
        if time.monotonic() + _PAUSE_SECONDS > deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    return True


class Carrier(NamedTuple):
    """`like` lends its profiles to what is read. `announce` is told of each write at once."""

    connection: Connection
    like: Release
    announce: Callable[[str], None]

    def carry_out(self, write: Write) -> bool:
        """Whether it was made. It holds only for the version of the object that was judged."""
        for _ in range(_TRIES):
            reads = [write.target, *(write.reads if isinstance(write, Delete) else ())]
            own, *others = (target.fetch(self.connection) for target in reads)
            now = live_view([each for found in others for each in found], self.like)
            if not own or (request := write.request(own[0], now)) is None:
                return False
            seen = {key: own[0].word("metadata", key) for key in ("uid", "resourceVersion")}
            content = {**request.content, "metadata": request.content.get("metadata", {}) | seen}
            answer = self.connection.write(
                request.method,
                write.target.collection.path(*write.target[1:]),
                {"preconditions": seen} if request.method == "DELETE" else content,
            )
            if answer.succeeded:
                self.announce(f"{write.verbs[1]} {write.subject}")
                return True
            if answer.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                break
        raise answer.error

    def before_helm(self, writes: Sequence[Write]) -> None:
        for write in writes:
            try:
                self.carry_out(write)
            except Unreadable as error:
                raise HostError(f"cannot {write.verbs[0]} {write.subject}: {error}") from None

    @contextmanager
    def during_helm(self, writes: Sequence[Restore]) -> Iterator[None]:
        """Looks once more when Helm has ended, however it ended."""
        ended, watched = Event(), list(writes)

        def look() -> None:
            for index, write in enumerate(watched):
                for found in write.target.fetch(self.connection):
                    watched[index] = write.seeing(found)
                    if watched[index].request(found, self.like):
                        self.carry_out(watched[index])

        def watch() -> None:
            while watched and not ended.wait(_WATCH_SECONDS):
                with suppress(Unreadable):
                    look()

        watcher = Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            try:
                look()
            except Unreadable as error:
                self.announce(
                    f"warning: could not put back {watched[0].subject} ({error}); if it is empty, "
                    "restart the webhook's pods"
                )
