"""The options of a run, merged from flags, environment variables and the configuration file."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from postrender.analysis.live import Live
from postrender.analysis.release import Release
from postrender.kube.host import FILTER, Host
from postrender.results import Finding


class Settings(NamedTuple):
    """Everything that decides what a run does, apart from the manifests."""

    namespace: str = ""
    host: Host = FILTER
    strict: bool = False
    enabled: frozenset[str] = frozenset()
    # The enabled rules that have `enabled: auto`.
    automatic: frozenset[str] = frozenset()
    # The rules that the user has turned off, as opposed to those that are off by default.
    turned_off: frozenset[str] = frozenset()
    silenced: frozenset[str] = frozenset()
    profiles: Sequence[dict[str, Any]] = ()
    patches: Sequence[dict[str, Any]] = ()
    options: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    # Given the render, reads the release that it replaces. Only a host with a cluster has one.
    read_live: Callable[[Release], Live] | None = None
    # By NAME or NAMESPACE/NAME.
    by_release: dict[str, "Settings"] = {}  # noqa: RUF012

    def for_release(self, name: str, namespace: str) -> "Settings":
        """The settings for one release, with its section under `releases` if it has one.

        A section NAMESPACE/NAME is used in place of a section NAME. The two are not merged.
        """
        settings = self.by_release.get(f"{namespace}/{name}") or self.by_release.get(name, self)
        return settings._replace(namespace=namespace)

    def stops_on(self, findings: Sequence[Finding]) -> bool:
        """Whether these findings end the run, as a warning or an error does with `--strict`."""
        return self.strict and any(finding.reaches("warning") for finding in findings)
