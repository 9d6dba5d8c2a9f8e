"""One run of doctor: connect, examine, and examine again while that is worth waiting for."""

import gc
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from postrender.cluster import builtin
from postrender.cluster.connection import Connection, connect
from postrender.cluster.kubectl import ApiError, Kubectl
from postrender.doctor.examination import Diagnosis, examine
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, HostError
from postrender.results import Finding, Severity

_PAUSE_SECONDS = 2


def run_doctor(
    kubectl: Kubectl,
    settings: Settings,
    *,
    probe: bool,
    expiry_threshold: float,
    seconds: float,
    level: Severity,
    on_wait: Callable[[list[Finding], float], None],
) -> Diagnosis:
    """Examines the cluster, again and again for up to `seconds`, until no finding reaches `level`.

    Before each pause, `on_wait` gets those findings and the seconds that are left. `probe` and
    `expiry_threshold` are as for `examine`.
    """
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(connect(kubectl))
        except ApiError as error:
            raise HostError(f"cannot reach the cluster: {error}") from None
        _require_namespace(connection, settings.namespace)
        deadline = time.monotonic() + seconds
        while True:
            diagnosis = examine(
                connection, settings, probe=probe, expiry_threshold=expiry_threshold
            )
            left = deadline - time.monotonic()
            faults = [finding for finding in diagnosis.findings if finding.reaches(level)]
            if left <= 0 or not faults:
                return diagnosis
            on_wait(faults, left)
            # Automatic collection is off, since other commands are short.
            gc.collect()
            time.sleep(min(left, _PAUSE_SECONDS))


def _require_namespace(connection: Connection, name: str) -> None:
    """Raises if the namespace does not exist: a misspelt name would find no fault."""
    with suppress(ApiError):
        if name and connection.get(builtin.NAMESPACES, "", name) is None:
            raise ConfigError(
                f"the namespace {name} does not exist; without --namespace, doctor also finds "
                "what a deleted namespace left behind"
            )
