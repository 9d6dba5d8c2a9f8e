"""The steps of a remedy, with commands that can be pasted."""

from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.kube.resource import Resource

DEPLOY = "deploy the release again through postrender"


def kubectl(snapshot: Snapshot, *arguments: str, namespace: str = "") -> str:
    """A kubectl command for the cluster that was examined, which need not be the current one."""
    return snapshot.release.host.kubectl_command(*arguments, namespace=namespace)


def run(snapshot: Snapshot, *arguments: str, namespace: str = "") -> str:
    """The step "run `kubectl ...`"."""
    return f"run `{kubectl(snapshot, *arguments, namespace=namespace)}`"


def read_log(snapshot: Snapshot, server: Resource) -> str:
    """The step that shows the log of a pod, or of one pod of a workload."""
    return run(snapshot, "logs", "--all-containers", target_of(server), namespace=server.namespace)


def in_order(*steps: str) -> str:
    """Joins steps into one sentence, "A, then b.", and leaves out the empty ones."""
    text = ", then ".join(step for step in steps if step)
    return f"{text[0].upper()}{text[1:]}."
