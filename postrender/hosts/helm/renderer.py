"""The post-renderer that `postrender helm` hands to Helm. The two talk through a private folder."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from postrender.engine.settings import Settings
from postrender.errors import HostError, PostrenderError
from postrender.hosts.helm import hook_split
from postrender.hosts.helm.hook_split import Rendered
from postrender.results import Change, Finding

CAPTURED = "captured.yaml"
_JOB = "job.json"
_OUTCOME = "outcome.json"


class RunReport(NamedTuple):
    changes: list[Change]
    findings: list[Finding]
    error: str | None = None
    stopped: bool = False


def assign(folder: Path, settings: Settings, hooks: list[Rendered], planned: list[str]) -> None:
    job = {"settings": settings._asdict(), "hooks": hooks, "planned": planned}
    (folder / _JOB).write_text(json.dumps(job, default=sorted))


def collect(folder: Path) -> RunReport | None:
    if not (folder / _OUTCOME).exists():
        return None
    changes, findings, error, stopped = json.loads((folder / _OUTCOME).read_text())
    return RunReport(
        [Change(*each) for each in changes], list(map(Finding.from_json, findings)), error, stopped
    )


def _work(job: dict[str, Any], manifest: bytes) -> tuple[bytes, RunReport]:
    sets = {key: frozenset(job["settings"][key]) for key in ("enabled", "silenced")}
    settings = Settings(**{**job["settings"], **sets})
    split = hook_split.render(manifest, [Rendered(*hook) for hook in job["hooks"]], settings)
    if split.hooks != job["planned"]:
        raise HostError(
            "the chart rendered differently the second time, so its hooks would not match; run "
            "it again, or use Helm 4"
        )
    stopped = settings.stops_on(split.findings)
    return split.manifest, RunReport(split.changes, split.findings, None, stopped)


def main(folder: Path) -> int:
    manifest = sys.stdin.buffer.read()
    if not (folder / _JOB).exists():
        # The dry run that finds the hooks. With no output, no name clashes with another release.
        (folder / CAPTURED).write_bytes(manifest)
        return 0
    try:
        output, outcome = _work(json.loads((folder / _JOB).read_text()), manifest)
    except PostrenderError as error:
        output, outcome = b"", RunReport([], [], str(error))
    findings = [finding.as_json() for finding in outcome.findings]
    (folder / _OUTCOME).write_text(
        json.dumps([outcome.changes, findings, outcome.error, outcome.stopped])
    )
    if outcome.error or outcome.stopped:
        return 2
    sys.stdout.buffer.write(output)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
