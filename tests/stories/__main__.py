"""Runs generated or given stories, and prints each harm that it finds in its shortest form."""

import argparse
import itertools
import secrets
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.stories.generator import generate, shrink
from tests.stories.promises import first_find
from tests.stories.stage import staged
from tests.stories.story import Story
from tests.support.control_plane import ControlPlane


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.stories", description=__doc__)
    parser.add_argument("stories", nargs="*", type=Story.parse, help="not shrunk")
    parser.add_argument("--minutes", type=float, default=10, help="start no story after this")
    parser.add_argument("--count", type=int, help="this many stories, however long they take")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first")
    parser.add_argument("--matching", default="", help="only stories that have all these words")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--log", action="store_true", help="print the commands behind each find")
    return parser.parse_args()


def _generated_stories(arguments):
    """The stories that match the arguments, each with its seed, until the count or time is up."""
    words = set(arguments.matching.split())
    stories = ((f"seed {seed}", generate(seed)) for seed in itertools.count(arguments.seed))
    wanted = (
        (name, story)
        for name, story in stories
        if words <= {word.strip(":;") for word in str(story).split()}
    )
    if arguments.count is not None:
        return itertools.islice(wanted, arguments.count)
    end = time.monotonic() + 60 * arguments.minutes
    return itertools.takewhile(lambda _: time.monotonic() < end, wanted)


def _shortest(find, stage):
    """The find for the shortest story that still breaks the same check."""
    finds = {find.story: find}

    def failing_part(story):
        if again := first_find(story, stage, only=find.check):
            finds[again.story] = again
        return again and again.story

    return finds[shrink(find.story, failing_part)]


def _soak(arguments, stage):
    """Runs the stories and prints a summary. Returns whether any did harm or could not be run."""
    counts, finds = Counter(), []
    explicit = [("given", story) for story in arguments.stories]
    for name, story in explicit or _generated_stories(arguments):
        print(f"{name}: {story}", flush=True)
        try:
            find = first_find(story, stage)
            is_new = find and not any(find.is_like(each.story, each.check) for each in finds)
            if is_new and not (explicit or arguments.no_shrink):
                find = _shortest(find, stage)
            counts["found" if find else "clean"] += 1
            if find and (explicit or is_new):
                finds.append(find)
                print(f"FOUND {find}", flush=True)
                if arguments.log:
                    print(find.log, flush=True)
        except Exception:
            counts["broken"] += 1
            traceback.print_exc(file=sys.stdout)
    print(
        f"\n{counts['clean'] + counts['found']} histories: {counts['clean']} clean, "
        f"{counts['found']} with a find. The stand-ins failed in {counts['broken']}.",
        *finds,
        sep="\n",
    )
    return bool(counts["found"] or counts["broken"])


def main():
    arguments = _arguments()
    # So that the API server is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(Path(folder)) as control_plane,
        staged(control_plane, Path(folder)) as stage,
    ):
        return _soak(arguments, stage)


if __name__ == "__main__":
    sys.exit(main())
