"""Times postrender, with its default rules, beside plain yq and Helm. Prints Markdown tables."""

import argparse
import multiprocessing
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import inputs
from timing import ROOT, Command, Measure, Timer, find

CORPUS = ROOT.parent / "shared" / "corpus"
LARGE_BYTES = 500_000
YQ_EDIT = '(select(.kind | test("WebhookConfiguration$")) | .webhooks[].failurePolicy) = "Fail"'
AGAINST_YQ = ("postrender", "`yq -M`", "Speed, as a multiple of yq's")

HELMS = (("Helm 3", "helm3"), ("Helm 4", "main"))
UPGRADED = (ROOT / "samples/charts/rendered-config", ROOT / "tests/charts/render-time")
Row = tuple[str, ...]


def size(source: Path) -> str:
    count = source.stat().st_size
    return f"{count / 1e6:.1f} MB" if count >= 500_000 else f"{count / 1e3:.0f} kB"


def cost(measure: Measure) -> str:
    return f"{measure.seconds:.2f} s, {measure.megabytes:.0f} MB"


def lines_changed(source: Path, output: Path) -> int:
    with subprocess.Popen(["diff", source, output], stdout=subprocess.PIPE) as process:
        return sum(line[:1] in b"<>" for line in process.stdout)


def postrender(*arguments: str | Path) -> Command:
    return Command(["postrender", *arguments])


def yq(source: Path) -> Command:
    return Command(["yq", "-M", YQ_EDIT, source])


def _write(target: Path, make: Callable[..., str], arguments: tuple[object, ...]) -> None:
    target.write_text(make(*arguments), encoding="utf-8")


class Benchmark:
    """Each public method yields the heading and the rows of one table."""

    def __init__(self, timer: Timer, renders: list[Path], chart: Path) -> None:
        self._timer = timer
        self._renders = sorted(renders, key=lambda render: -render.stat().st_size)
        self._large = [each for each in self._renders if each.stat().st_size >= LARGE_BYTES]
        self._chart = chart

    def _made(self, name: str, make: Callable[..., str], *arguments: object) -> Path:
        # In a process of its own, since a child's peak memory starts at that of its parent.
        target = self._timer.scratch / f"{name}.yaml"
        maker = multiprocessing.Process(target=_write, args=(target, make, arguments))
        maker.start()
        maker.join()
        if maker.exitcode:
            sys.exit(f"cannot make the input {name}")
        return target

    def _against_yq(self, name: str, source: Path) -> Row:
        own, other = self._timer.compare(postrender(source), yq(source))
        speed = other.seconds / own.seconds
        return f"{name}, {size(source)}", cost(own), cost(other), f"{speed:.2f}"

    def charts(self) -> Iterator[Row]:
        yield "Chart", *AGAINST_YQ, "Lines changed, and by yq"
        speeds = []
        for render in self._large:
            own, other = self._timer.compare(postrender(render), yq(render))
            speeds.append(other.seconds / own.seconds)
            lines = " and ".join(f"{lines_changed(render, m.output):,}" for m in (own, other))
            yield (
                f"{title(render)}, {size(render)}",
                cost(own),
                cost(other),
                f"{speeds[-1]:.2f}",
                lines,
            )
        yield "Range", "", "", f"{min(speeds):.2f} to {max(speeds):.2f}", ""

    def copies(self) -> Iterator[Row]:
        largest = self._large[0]
        yield "Input", *AGAINST_YQ
        yield self._against_yq(
            f"Ten copies of {title(largest)}", self._made("ten", inputs.copies, largest, 10)
        )

    def conversions(self) -> Iterator[Row]:
        largest = self._large[0]
        yield "Input", *AGAINST_YQ
        yield self._against_yq(
            f"{title(largest)} with a conversion webhook in each CRD",
            self._made("converted", inputs.with_conversions, largest),
        )
        yield self._against_yq(
            "400 such CRDs", self._made("crds", inputs.definitions, largest, 400)
        )

    def corpus(self) -> Iterator[Row]:
        small = min(self._renders, key=lambda render: abs(render.stat().st_size - 10_300))
        times = {}
        # A few at a time, each beside the small one, since a machine's speed drifts.
        for start in range(0, len(self._renders), 8):
            renders = self._renders[start : start + 8]
            base, *others = self._timer.compare(*map(postrender, [small, *renders]))
            for render, own in zip(renders, others, strict=True):
                times[render] = own.seconds / base.seconds, own
        yield (
            f"Slowest of {len(times)} renders",
            "postrender",
            f"Time, as a multiple of a {size(small)} render's",
        )
        for render in sorted(times, key=lambda render: -times[render][0])[:3]:
            yield (
                f"{title(render)}, {size(render)}",
                cost(times[render][1]),
                f"{times[render][0]:.2f}",
            )

    def resource_list(self) -> Iterator[Row]:
        stream = self._made("stream", inputs.joined, self._large[:2])
        listed = self._made("listed", inputs.as_resource_list, stream, find("kustomize"))
        own, other = self._timer.compare(postrender(listed), postrender("--hooks=inert", stream))
        yield "Input", "As a ResourceList", "As a stream", "Time, as a multiple of the stream's"
        name = " and ".join(map(title, self._large[:2]))
        yield (
            f"{name}, {size(listed)}",
            cost(own),
            cost(other),
            f"{own.seconds / other.seconds:.2f}",
        )

    def diff(self) -> Iterator[Row]:
        counts = (50, 100, 150)
        lists = [self._made(f"list{count}", inputs.operator_list, count) for count in counts]
        measures = self._timer.compare(*(postrender("diff", each) for each in lists))
        yield "Input", "`postrender diff`"
        for count, own in zip(counts, measures, strict=True):
            yield f"A List of {count} small operators", cost(own)

    def helm(self) -> Iterator[Row]:
        words = ["helm", "template", "release", self._chart, "--namespace=operators"]
        yield (
            f"Chart {self._chart.name}",
            "`postrender helm template`",
            "`helm template`",
            "Time, as a multiple of Helm's",
        )
        for name, folder in HELMS:
            programs = ROOT / ".tools" / folder / "bin"
            if not (programs / "helm").exists():
                sys.exit(f"{name} is not in {programs}; run `make tools`")
            own, other = self._timer.compare(
                Command(["postrender", *words], programs), Command(words, programs)
            )
            yield (
                name,
                f"{own.seconds:.2f} s",
                f"{other.seconds:.3f} s",
                f"{own.seconds / other.seconds:.1f}",
            )

    def upgrade(self) -> Iterator[Row]:
        # The tests know how to start an API server.
        sys.path.insert(0, str(ROOT))
        from tests.support.control_plane import ControlPlane

        yield "Unchanged upgrade", "`postrender helm`", "Helm", "Time, as a multiple of Helm's"
        (cluster := self._timer.scratch / "cluster").mkdir()
        with ControlPlane(cluster) as started:
            for (name, folder), chart in product(HELMS, UPGRADED):
                commands = [
                    Command(
                        [*program, "upgrade", "--install", home, chart, "-n", home, *flags],
                        ROOT / ".tools" / folder / "bin",
                    )
                    for program in (["postrender", "helm"], ["helm"])
                    for home in [started.api.new_namespace("bench")]
                    for flags in [[f"--kubeconfig={started.kubeconfig}", "--set=jobNamespace=jobs"]]
                ]
                self._timer._replace(repeat=2).compare(*commands)
                own, other = self._timer.compare(*commands)
                times = f"{own.seconds:.2f} s", f"{other.seconds:.2f} s"
                yield f"{name}, {chart.name}", *times, f"{own.seconds / other.seconds:.1f}"


def title(render: Path) -> str:
    """A file that is named for a version takes the name of its folder too."""
    return f"{render.parent.name} {render.stem}" if render.stem[0].isdigit() else render.stem


NEED_NO_RENDER = ("diff", "helm", "upgrade")
ROWS = ("charts", "corpus", "copies", "conversions", "resource-list", *NEED_NO_RENDER)


def parser() -> argparse.ArgumentParser:
    own = argparse.ArgumentParser(description=__doc__)
    own.add_argument("renders", nargs="*", type=Path, help="rendered charts (default: the corpus)")
    own.add_argument("--only", action="append", choices=ROWS, help="run these rows; repeatable")
    own.add_argument("--repeat", type=int, default=5, help="runs of each command (default: 5)")
    own.add_argument(
        "--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine"
    )
    own.add_argument(
        "--chart",
        type=Path,
        default=inputs.SAMPLES / "charts/cert-jobs",
        help="the chart for the helm row",
    )
    return own


def main() -> None:
    options = parser().parse_args()
    renders = options.renders or list(CORPUS.glob("*/*.yaml"))
    names = options.only or ROWS
    if not any(render.stat().st_size >= LARGE_BYTES for render in renders):
        print("Some rows are left out: name a render of 0.5 MB or more.", file=sys.stderr)
        names = [name for name in names if name in NEED_NO_RENDER]
    # pip writes bytecode. An editable install or uv may not, and then compiling is what is timed.
    folders = [ROOT / "postrender", sysconfig.get_path("purelib")]
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders], check=False)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(
            Timer(Path(scratch), options.repeat, options.clock), renders, options.chart
        )
        last_heading: Row = ()
        for name in names:
            heading, *rows = getattr(benchmark, name.replace("-", "_"))()
            if heading != last_heading:
                print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
            last_heading = heading


if __name__ == "__main__":
    main()
