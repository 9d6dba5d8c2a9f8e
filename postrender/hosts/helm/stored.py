"""What Helm has stored of a release. Reading it needs nothing but Helm."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from postrender.cluster.helm_history import LABEL
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import is_on, values
from postrender.hosts.helm.invocation import Invocation
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests.stream import Stream


class Stored(NamedTuple):
    """`resources` are those of the revision that Helm upgrades from, hooks included."""

    resources: list[Resource]
    next_revision: int = 1
    server_side: bool = False
    pods_are_current: bool = True


def read(call: Invocation) -> Stored:
    is_new = not call.release or (
        call.command == "install" and not is_on(call.arguments, "replace")
    )
    history = [] if is_new else _history(call)
    if not history:
        return Stored([])
    last = history[-1]
    if last["status"] == "uninstalled":
        return Stored([], last["revision"] + 1)
    deployed = next((each for each in reversed(history) if each["status"] == "deployed"), last)
    flags = [f"--revision={deployed['revision']}", *_place(call)]
    parts = (["manifest"], ["hooks"], ["metadata", "--output=json"])
    with ThreadPoolExecutor() as pool:
        manifest, hooks, described = pool.map(
            lambda part: programs.output([call.helm.path, "get", *part, *flags]), parts
        )
    metadata = json.loads(described)
    stream = Stream(io.BytesIO(manifest + b"\n" + hooks), f"<release {call.release}>")
    is_ours = (metadata.get("labels") or {}).get(LABEL) == str(last["revision"])
    asked = (values(call.arguments, "server-side") or ["auto"])[-1]
    was_server_side = metadata.get("applyMethod") == "ssa"
    return Stored(
        resources_of(stream),
        last["revision"] + 1,
        call.helm.major > 3 and (was_server_side if asked == "auto" else asked != "false"),
        pods_are_current=is_ours or last["revision"] == 1,
    )


def _place(call: Invocation) -> list[str]:
    return [f"--namespace={call.namespace}", *call.kube_flags, "--", call.release]


def _history(call: Invocation) -> list[dict[str, Any]]:
    done = programs.run([call.helm.path, "history", "--output=json", *_place(call)])
    if done.returncode and b"release: not found" in done.stderr:
        return []
    try:
        listed = json.loads(programs.checked(done, "helm history"))
    except HostError as error:
        raise HostError(
            f"cannot tell whether the release {call.release} exists, so nothing changed: {error}"
        ) from None
    return sorted(listed, key=lambda each: each["revision"])
