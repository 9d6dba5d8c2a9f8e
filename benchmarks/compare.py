"""Times whole processes side by side: postrender with its default rules, and one edit by others.

yq colours its output when that goes to /dev/null, and takes twice as long. `yq -C` is that case,
and plain `yq` is what a pipeline gets. The speed targets are judged against both, and the exit
status follows `yq -C`.

Usage: compare.py [LARGE_RENDER [SMALL_RENDER]]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from inputs import SAMPLES, operators

ROOT = Path(__file__).parents[1]
CORPUS = ROOT.parent / "shared" / "corpus"
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/main/bin"), os.environ["PATH"]]
)
YQ_EDIT = '(select(.kind | test("WebhookConfiguration$")) | .webhooks[].failurePolicy) = "Fail"'
KUSTOMIZATION = """resources: [input.yaml]
patches:
  - target: {kind: .*WebhookConfiguration}
    patch: '[{"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]'
"""


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    lines_changed: int


def once(command: list[str], output: Path) -> tuple[float, float]:
    program = shutil.which(command[0], path=PATH) or sys.exit(f"{command[0]} is not installed")
    with output.open("wb") as out:
        start = time.perf_counter()
        process = subprocess.Popen([program, *command[1:]], stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = status
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def lines_changed(source: Path, output: Path) -> int:
    with subprocess.Popen(["diff", source, output], stdout=subprocess.PIPE) as process:
        return sum(line[:1] in b"<>" for line in process.stdout)


def compare(commands: dict[str, list[str]], source: Path, runs: int) -> dict[str, Measure]:
    """The commands take turns, so that a busy moment costs each the same."""
    outputs = {name: source.with_name(f"{index}.out") for index, name in enumerate(commands)}
    rounds = [{name: once(commands[name], outputs[name]) for name in commands} for _ in range(runs)]
    return {
        name: Measure(
            statistics.median(each[name][0] for each in rounds),
            max(each[name][1] for each in rounds),
            lines_changed(source, outputs[name]) if name not in ("imports", "yq -C") else 0,
        )
        for name in commands
    }


def show(title: str, source: Path, runs: int, *others: str) -> dict[str, Measure]:
    known = {
        "postrender": ["postrender", str(source)],
        "yq": ["yq", YQ_EDIT, str(source)],
        "yq -C": ["yq", "-C", YQ_EDIT, str(source)],
        "kustomize": ["kustomize", "build", str(source.parent)],
        "imports": [sys.executable, "-c", "import click, ruamel.yaml"],
    }
    results = compare({name: known[name] for name in ("postrender", *others)}, source, runs)
    print(f"\n{title}, {source.stat().st_size / 1e6:.2f} MB, median of {runs}")
    for name, (seconds, megabytes, lines) in results.items():
        ratio = seconds / results["postrender"].seconds
        changed = f" {lines:7} lines changed" if lines else ""
        print(f"  {name:<11}{seconds:8.3f} s {ratio:6.2f}x {megabytes:5.0f} MB{changed}")
    return results


def target(what: str, value: float, is_met: bool) -> bool:
    print(f"  target, {what}: {value:.2f}, {'met' if is_met else 'MISSED'}")
    return is_met


def faster_than_yq(results: dict[str, Measure], times: int) -> bool:
    met = {}
    for name in ("yq", "yq -C"):
        speed = results[name].seconds / results["postrender"].seconds
        met[name] = target(f"at least {times} times faster than {name}", speed, speed >= times)
    return met["yq -C"]


def large_chart(chart: Path, source: Path) -> list[bool]:
    shutil.copyfile(chart, source)
    one = show(chart.name, source, 7, "yq", "yq -C", "kustomize")
    met = [faster_than_yq(one, 5)]
    with source.open("wb") as out:
        for _ in range(10):
            with chart.open("rb") as file:
                shutil.copyfileobj(file, out)
    # kustomize refuses two objects with one name.
    ten = show("ten copies", source, 3, "yq", "yq -C")
    memory = ten["postrender"].megabytes
    return [*met, faster_than_yq(ten, 15), target("under 64 MB", memory, memory < 64)]


def small_chart(chart: Path, source: Path) -> bool:
    shutil.copyfile(chart, source)
    small = show(chart.name, source, 41, "yq", "imports")
    cost = small["postrender"].seconds / small["imports"].seconds
    return target("at most 1.5 times the imports", cost, cost <= 1.5)


def growth(source: Path) -> bool:
    seconds = []
    for count in (200, 2000):
        source.write_text(operators(count))
        seconds.append(show(f"{count} operators", source, 3, "yq")["postrender"].seconds)
    factor = seconds[1] / seconds[0]
    return target("at most 12 times as long", factor, factor <= 12)


def main() -> int:
    given = [Path(argument) for argument in sys.argv[1:]]
    large, small = [
        *given,
        *(CORPUS / "charts/kube-prometheus-stack.yaml", CORPUS / "spark/1.1.26.yaml")[len(given) :],
    ]
    # Installed packages have their bytecode; an editable one may not.
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "postrender"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.yaml")
        Path(folder, "kustomization.yaml").write_text(KUSTOMIZATION)
        met = large_chart(large, source) if large.exists() else []
        if not met:
            print("No large render: name one with `make bench CHART=FILE`.")
        met += [
            small_chart(small if small.exists() else SAMPLES / "cert-jobs.yaml", source),
            growth(source),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
