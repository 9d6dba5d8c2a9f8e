"""Finds the Job that should have made a certificate or filled a caBundle, and has failed."""

import re

from postrender.analysis.certificates import origin
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, readiness
from postrender.doctor.readiness import Blocker
from postrender.kube.workloads import Workload


def failed_to_fill(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Blocker | None:
    """Why the Job that fills the endpoint's caBundle has failed, if it has.

    That is any Job whose command or environment names the object with the caBundle.
    """
    jobs = [snapshot.release.workloads[job] for job in snapshot.release.of_kind("Job")]
    return _first_failure(snapshot, [job for job in jobs if mentions(job, endpoint.resource.name)])


def failed_to_make(
    snapshot: Snapshot, endpoint: WebhookEndpoint, secret: WebhookSecret
) -> Blocker | None:
    """Why the Job that makes a certificate Secret has failed, if it has."""
    jobs = origin.jobs_making(snapshot.release, secret, endpoint.service)
    return _first_failure(snapshot, [snapshot.release.workloads[job] for job in jobs])


def mentions(workload: Workload, name: str) -> bool:
    """Whether the name is a word in one of the workload's arguments or environment variables."""
    texts = (
        text
        for container in workload.containers
        for text in (*container.args, *container.env_values.values())
    )
    return any(name in re.findall(r"[\w.-]+", text) for text in texts)


def _first_failure(snapshot: Snapshot, jobs: list[Workload]) -> Blocker | None:
    return next(filter(None, (_failure(snapshot, job) for job in jobs)), None)


def _failure(snapshot: Snapshot, workload: Workload) -> Blocker | None:
    """Why a Job has failed or cannot finish, and how to run it again. None if neither is so.

    A Job that is still retrying after a failed pod counts as failed.
    """
    job = workload.resource
    if readiness.condition(job, "Complete", "True"):
        return None

    def run(verb: str) -> str:
        return commands.run(snapshot, verb, target_of(job), namespace=job.namespace)

    # A Job does not run again by itself, and a deploy cannot change one that exists.
    rerun = [run("delete"), commands.DEPLOY]
    pods = [
        snapshot.release.workloads[pod]
        for pod in snapshot.release.of_kind("Pod")
        if pod.namespace == job.namespace and pod.labels.get("job-name") == job.name
    ]
    if stuck := readiness.lasting_blocker(snapshot, pods):
        steps = [step for step in stuck.steps if step != commands.DEPLOY]
        return Blocker(job, f"The Job {job.name} cannot finish. {stuck.reason}", [*steps, *rerun])
    failed = readiness.condition(job, "Failed", "True")
    if failed is None and not (job / "status" / "failed").integer(0):
        return None
    cause = failed.as_str("reason") if failed else "it is still retrying"
    # With OnFailure, Kubernetes deletes the pod of a failed Job, and its log with it.
    inspect = run("logs" if workload.pod.as_str("restartPolicy") == "Never" else "describe")
    reason = f"The Job {job.name} has failed ({cause})."
    return Blocker(job, reason, [inspect, "repair what made it fail", *rerun])
