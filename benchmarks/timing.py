"""Runs whole processes in turns, so that a busy moment costs each of them the same."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/main/bin"), os.environ["PATH"]]
)


def find(name: str, path: str = PATH) -> str:
    return shutil.which(name, path=path) or sys.exit(f"{name} is not installed")


class Command(NamedTuple):
    """`folder` is searched for programs first."""

    words: list[str | Path]
    folder: Path | None = None


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    output: Path


class Timer(NamedTuple):
    scratch: Path
    repeat: int
    clock: str

    def compare(self, *commands: Command) -> list[Measure]:
        """The median time and the peak memory of each."""
        outputs = [self.scratch / f"{index}.out" for index in range(len(commands))]
        rounds = [list(map(self._once, commands, outputs)) for _ in range(self.repeat)]
        return [
            Measure(
                statistics.median(run.seconds for run in runs),
                max(run.megabytes for run in runs),
                runs[0].output,
            )
            for runs in zip(*rounds, strict=True)
        ]

    def _once(self, command: Command, output: Path) -> Measure:
        path = f"{command.folder}{os.pathsep}{PATH}" if command.folder else PATH
        name, *arguments = map(str, command.words)
        program = find(name, path)
        messages = self.scratch / "messages"
        with output.open("wb") as out, messages.open("wb") as err:
            start = time.perf_counter()
            process = subprocess.Popen(
                [program, *arguments], stdout=out, stderr=err, env={**os.environ, "PATH": path}
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"{name} {' '.join(arguments)} failed:\n{messages.read_text()}")
        seconds = wall if self.clock == "wall" else usage.ru_utime + usage.ru_stime
        return Measure(
            seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output
        )
