"""Finds the cluster that a Helm command addresses, and reads the release's history there."""

import json
import os
import re
from contextlib import suppress
from typing import Any

from postrender.cluster.connection import Connection
from postrender.cluster.helm_history import History, read_history
from postrender.cluster.kubectl import ApiError, Kubectl
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import last, values
from postrender.hosts.helm.invocation import Invocation
from postrender.profiles.matching import Profiles

# Helm's flag, the variable that it overrules, and kubectl's flag.
_SETTINGS = (
    ("kube-context", "HELM_KUBECONTEXT", "context"),
    ("kube-apiserver", "HELM_KUBEAPISERVER", "server"),
    ("kube-as-user", "HELM_KUBEASUSER", "as"),
    ("kube-ca-file", "HELM_KUBECAFILE", "certificate-authority"),
    ("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME", "tls-server-name"),
)
_DRIVERS = {"": "Secret", "secret": "Secret", "configmap": "ConfigMap"}


def kubectl_for(call: Invocation) -> Kubectl:
    """A kubectl with the same cluster, context and login as the Helm command."""
    variables = call.helm.env
    settings = {
        kubectl_flag: call.value(flag, variables.get(name, ""))
        for flag, name, kubectl_flag in _SETTINGS
    }
    flags = [f"--{flag}={value}" for flag, value in settings.items() if value]
    groups_by_variable = variables.get("HELM_KUBEASGROUPS", "").split(",")
    groups = values(call.arguments, "kube-as-group") or groups_by_variable
    flags += [f"--as-group={group}" for group in groups if group]
    unverified = "kube-insecure-skip-tls-verify"
    skips_verification = variables.get("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true"
    if last(call.arguments, unverified):
        skips_verification = call.has(unverified)
    if skips_verification:
        flags.append("--insecure-skip-tls-verify")
    token = variables.get("HELM_KUBETOKEN", "")
    return Kubectl(kubeconfig=call.value("kubeconfig"), flags=flags, token=token)


def storage_kind() -> str:
    """The kind in which Helm stores revisions: Secret, ConfigMap, or empty for SQL and memory."""
    return _DRIVERS.get(os.environ.get("HELM_DRIVER", "").removesuffix("s"), "")


def history(call: Invocation, connection: Connection, profiles: Profiles) -> History:
    """The release's revisions, read from the API server, or else through Helm."""
    release_ref = call.release, call.namespace
    if not call.release:
        return History(release_ref, {}, lambda _: {}, profiles)
    if kind := storage_kind():
        with suppress(ApiError):
            return read_history(connection, *release_ref, profiles, kind)
    try:
        found = _through_helm(call, profiles)
        # Loaded now, so that a failure is reported before anything has changed.
        _ = found.render
    except (HostError, ApiError) as error:
        raise HostError(
            f"cannot tell whether the release {call.release} exists, so nothing changed: {error}"
        ) from None
    return found


def _through_helm(call: Invocation, profiles: Profiles) -> History:
    """The revisions as `helm history` and `helm status` show them, which is slower."""

    def helm_json(*words: str) -> Any:
        """The parsed output of a Helm command on the release, or {} if there is no release."""
        done = programs.run(
            [call.helm.path, *words, "--output=json", *call.cluster_flags, "--", call.release]
        )
        is_absent = done.returncode and b"release: not found" in done.stderr
        return {} if is_absent else json.loads(programs.checked(done, f"helm {words[0]}"))

    listed = {each["revision"]: each for each in helm_json("history")}
    labels = {revision: {"status": each["status"]} for revision, each in listed.items()}

    def load(revision: int) -> Any:
        # `helm status` leaves the chart out, and `helm history` has it as NAME-VERSION.
        chart = re.fullmatch(
            r"(?P<name>.*?)-(?P<version>v?\d+(?:\.\d.*)?)", listed[revision].get("chart", "")
        )
        metadata = chart.groupdict() if chart else {}
        return helm_json("status", f"--revision={revision}") | {"chart": {"metadata": metadata}}

    knows_labels = call.helm.major > 3
    if knows_labels:
        newest_two = sorted(labels)[-2:]
        for revision in newest_two:
            metadata = helm_json("get", "metadata", f"--revision={revision}")
            labels[revision] |= metadata.get("labels") or {}
    return History(
        (call.release, call.namespace),
        labels,
        load,
        profiles,
        knows_labels=knows_labels,
    )
