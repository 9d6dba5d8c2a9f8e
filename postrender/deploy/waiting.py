"""Waits for the cluster, with pauses that grow so that the API server is spared."""

import time
from collections.abc import Callable, Iterator

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5.0


def pauses() -> Iterator[float]:
    """The seconds to wait after each failed try. There is no last one."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        yield pause
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


def until(deadline: float, is_done: Callable[[], bool]) -> bool:
    """Asks until the answer is yes, or until the monotonic clock has passed the deadline."""
    upcoming = pauses()
    while not is_done():
        if (left := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(next(upcoming), left))
    return True
