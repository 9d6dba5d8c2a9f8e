"""Reads the API server's metrics on how often it called each webhook, and how often that failed."""

import re
from collections import Counter
from typing import NamedTuple

from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import ApiError
from postrender.kube import kinds
from postrender.kube.webhooks import Webhook

_SERIES = re.compile(
    r"(?m)^apiserver_admission_webhook_(request_total|fail_open_count|rejection_count)"
    r"\{(.*)\} (\S+)$"
)
_START = re.compile(r"(?m)^process_start_time_seconds (\S+)$")
_MINOR = re.compile(r'(?m)^kubernetes_build_info\{.*git_version="v1\.(\d+)')
_COUNTS_FAIL_OPEN_FROM = 24

# The `type` and `name` labels of a series.
CounterKey = tuple[str, str]


def key_of(webhook: Webhook) -> CounterKey:
    """The labels under which the API server counts a webhook's calls.

    The counters do not name the configuration, so webhooks of one name share them.
    """
    return "admit" if webhook.resource.kind == kinds.MUTATING else "validating", webhook.name


class Counters(NamedTuple):
    """One reading of the counters.

    `started` is the start time of the process, which tells one API server from another.
    """

    started: list[str]
    calls: Counter[CounterKey]
    failures: Counter[CounterKey]

    def since(self, earlier: "Counters") -> "Counters | None":
        """The increase since an earlier reading, or None if that came from another API server."""
        if self.started != earlier.started:
            return None
        return Counters(self.started, self.calls - earlier.calls, self.failures - earlier.failures)


def read(connection: Connection) -> Counters:
    """Reads the counters. Raises an `ApiError` if they are forbidden or Kubernetes is too old."""
    text = connection.read("/metrics", accept="text/plain").content().decode("latin-1")
    minor = _MINOR.search(text)
    if minor and int(minor[1]) < _COUNTS_FAIL_OPEN_FROM:
        raise ApiError(
            f"Kubernetes counts calls that fail open from 1.24, and this is 1.{minor[1]}"
        )
    counters = Counters(_START.findall(text), Counter(), Counter())
    for series, label_text, value in _SERIES.findall(text):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', label_text))
        key = labels.get("type", ""), labels.get("name", "")
        if series == "request_total":
            counters.calls[key] += int(float(value))
        elif series == "fail_open_count" or labels.get("error_type") == "calling_webhook_error":
            counters.failures[key] += int(float(value))
    return counters
