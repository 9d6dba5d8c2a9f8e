"""Ends a run that nears its memory limit, while there is still room to say so."""

import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
# Several times what a run allocates in small objects between two checks.
_ROOM_BYTES = 4 << 20
_CPU_SECONDS_BETWEEN_CHECKS = 0.002


def _check_later() -> None:
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS_BETWEEN_CHECKS)


def _check_room(number: int, frame: FrameType | None) -> None:
    # Raises MemoryError at most once, so the clean-up that follows is not cut short.
    bytes(_ROOM_BYTES)
    _check_later()


@contextmanager
def keeping_room() -> Iterator[None]:
    """With no byte left, CPython loses a MemoryError, aborts or loops while it unwinds."""
    if all(resource.getrlimit(limit)[0] == resource.RLIM_INFINITY for limit in _LIMITS):
        yield
        return
    signal.signal(signal.SIGVTALRM, _check_room)
    _check_later()
    try:
        yield
    finally:
        # Python removes handlers at exit, and the last tick would then end the process.
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
