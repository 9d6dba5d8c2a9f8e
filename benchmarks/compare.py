"""Times postrender, with its default rules, beside plain yq and Helm. Prints a Markdown table."""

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
HEADING = ("Input", "postrender", "Compared with", "Its cost", "postrender's time, as a multiple")

HELMS = (("Helm 3", "helm3"), ("Helm 4", "main"))
UPGRADED = (ROOT / "samples/charts/rendered-config", ROOT / "tests/charts/render-time")
READING_A_RENDER = (
    "render",
    "diff",
    "check --fail-on=never",
    "export --format=flux",
    "argocd ignore-differences",
)
API_CALL = "import postrender, sys; postrender.render(open(sys.argv[1]).read())"
Row = tuple[str, ...]


def size(source: Path) -> str:
    count = source.stat().st_size
    return f"{count / 1e6:.1f} MB" if count >= 500_000 else f"{count / 1e3:.0f} kB"


def cost(measure: Measure) -> str:
    return f"{measure.seconds:.2f} s, {measure.megabytes:.0f} MB"


def postrender(*arguments: str | Path) -> Command:
    return Command(["postrender", *arguments])


def yq(source: Path) -> Command:
    return Command(["yq", "-M", YQ_EDIT, source])


def _write(target: Path, make: Callable[..., str], arguments: tuple[object, ...]) -> None:
    target.write_text(make(*arguments), encoding="utf-8")


class Benchmark:
    """Each public method yields some rows of the table."""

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

    def _row(self, name: str, ours_command: Command, rival: str, other: Command) -> Row:
        ours, theirs = self._timer.compare(ours_command, other)
        return name, cost(ours), rival, cost(theirs), f"{ours.seconds / theirs.seconds:.2f}"

    def _against_yq(self, name: str, source: Path) -> Row:
        return self._row(f"{name}, {size(source)}", postrender(source), "yq", yq(source))

    def charts(self) -> Iterator[Row]:
        for render in self._large:
            yield self._against_yq(title(render), render)

    def copies(self) -> Iterator[Row]:
        largest = self._large[0]
        yield self._against_yq(
            f"Ten copies of {title(largest)}", self._made("ten", inputs.copies, largest, 10)
        )

    def conversions(self) -> Iterator[Row]:
        definitions = self._made("crds", inputs.definitions, self._large[0], 400)
        yield self._against_yq("400 CRDs with a conversion webhook to edit", definitions)

    def resource_list(self) -> Iterator[Row]:
        stream = self._made("stream", inputs.joined, self._large[:2])
        listed = self._made("listed", inputs.as_resource_list, stream, find("kustomize"))
        name = f"The two largest as kustomize's ResourceList, {size(listed)}"
        yield self._row(name, postrender(listed), "A stream", postrender("--hooks=inert", stream))

    def growth(self) -> Iterator[Row]:
        small, large = (self._made(f"umbrella-{n}", inputs.umbrella, n) for n in (20, 200))
        commands = {f"`{name}`": ["postrender", *name.split()] for name in READING_A_RENDER}
        commands["The Python API"] = ["python", "-c", API_CALL]
        for name, words in commands.items():
            on_large, on_small = (Command([*words, source]) for source in (large, small))
            yield self._row(
                f"{name} on 200 operators, {size(large)}", on_large, "20 operators", on_small
            )

    def helm(self) -> Iterator[Row]:
        words = ["helm", "template", "release", self._chart, "--namespace=operators"]
        for name, folder in HELMS:
            programs = ROOT / ".tools" / folder / "bin"
            if not (programs / "helm").exists():
                sys.exit(f"{name} is not in {programs}; run `make tools`")
            ours_command, plain = (
                Command(each, programs) for each in (["postrender", *words], words)
            )
            yield self._row(f"`helm template` of {self._chart.name}", ours_command, name, plain)

    def upgrade(self) -> Iterator[Row]:
        # The tests know how to start an API server.
        sys.path.insert(0, str(ROOT))
        from tests.support.control_plane import ControlPlane

        (cluster := self._timer.scratch / "cluster").mkdir()
        with ControlPlane(cluster) as started:
            for (name, folder), chart in product(HELMS, UPGRADED):
                commands = [
                    Command(
                        [
                            *program,
                            "upgrade",
                            "--install",
                            namespace,
                            chart,
                            "-n",
                            namespace,
                            *flags,
                        ],
                        ROOT / ".tools" / folder / "bin",
                    )
                    for program in (["postrender", "helm"], ["helm"])
                    for namespace in [started.api.new_namespace("bench")]
                    for flags in [[f"--kubeconfig={started.kubeconfig}", "--set=jobNamespace=jobs"]]
                ]
                self._timer._replace(repeat=2).compare(*commands)
                ours_command, plain = commands
                yield self._row(f"An unchanged upgrade of {chart.name}", ours_command, name, plain)


def title(render: Path) -> str:
    """A file that is named for a version takes the name of its folder too."""
    return f"{render.parent.name} {render.stem}" if render.stem[0].isdigit() else render.stem


NEED_NO_RENDER = ("growth", "helm", "upgrade")
ROWS = ("charts", "copies", "conversions", "resource-list", *NEED_NO_RENDER)


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "renders", nargs="*", type=Path, help="rendered charts (default: the corpus)"
    )
    options.add_argument("--only", action="append", choices=ROWS, help="run these rows; repeatable")
    options.add_argument("--repeat", type=int, default=7, help="runs of each command (default: 7)")
    options.add_argument(
        "--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine"
    )
    options.add_argument(
        "--chart",
        type=Path,
        default=inputs.SAMPLES / "charts/cert-jobs",
        help="the chart for the helm row",
    )
    return options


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
        print(f"| {' | '.join(HEADING)} |\n{'|---' * len(HEADING)}|")
        for name in names:
            for row in getattr(benchmark, name.replace("-", "_"))():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
