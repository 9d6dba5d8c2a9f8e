"""Jobs that handle a webhook's certificate, and what each does to it."""

import re
from typing import Any, Literal, NamedTuple

from postrender.analysis.certificates.server_secrets import webhook_secrets
from postrender.analysis.release import Release
from postrender.kube import naming
from postrender.kube.resource import ORIGINAL_NAME, Edit, Resource
from postrender.kube.workloads import Container, Workload
from postrender.manifests import data
from postrender.profiles.facts import JobRole

Role = JobRole | Literal["unknown"]

_JOB_NAME_LIMIT = 63
_JOB_LABEL = "postrender/job"
_SAME_COMMAND = r"[^;&|\n]*"
_WRITES = r"\b(create|apply|replace|patch)\b|(-X|--request)[ =]*(POST|PUT|PATCH)"
_GENERATES_KEYS = r"\b(openssl\s+(req|genrsa|genpkey|ecparam)|cfssl|step\s+certificate)\b"
_OVERWRITES = r"\b(apply|replace|patch)\b|(-X|--request)[ =]*(PUT|PATCH)"


class CertJob(NamedTuple):
    """A Job that handles a webhook's certificate, what it does, and the Secrets that it names.

    `role` comes from a profile, or else from the Job's script. A script `deletes` if it deletes the
    Secret and writes nothing, `maintains` if it gets the Secret and writes without deleting it, and
    `rotates` if it generates keys and replaces the Secret. Only a profile gives `creates`. The role
    is `unknown` if the script is unclear, or the Job's containers have different roles.
    """

    workload: Workload
    role: Role
    secrets: list[str]


def cert_jobs(release: Release) -> list[CertJob]:
    """The release's Jobs that handle a certificate, judged by their profiles or their scripts.

    CronJobs are not examined.
    """
    jobs = [release.workloads[resource] for resource in release.of_kind("Job")]
    secret_names = {secret.name for secret in release.analysis(webhook_secrets)} if jobs else set()
    found = []
    for job in jobs:
        scripts = {container: _script(release, container) for container in job.containers}
        words = dict.fromkeys(re.findall(r"[\w.-]+", " ".join(scripts.values())))
        secrets = [word for word in words if word in secret_names]
        roles = {_role(container, script, secrets) for container, script in scripts.items()}
        roles.discard(None)
        if roles:
            role = roles.pop() if len(roles) == 1 else None
            found.append(CertJob(job, role or "unknown", secrets))
    return found


def rename_by_template_digest(job: Resource, content: Any) -> list[Edit]:
    """The edits that rename a Job after a digest of its pod template, as that is in `content`.

    A Job's template is immutable, so a changed template needs a new name. An annotation records the
    chart's name. The Job gets an explicit selector and a pod label too, since a replace could not
    repeat the selector that the API server generates.
    """
    original, spec = job.original_name, job / "spec"
    template, edits = data.get(content, ("spec", "template")), []
    if not (spec / "selector") or spec.as_str("selector", "matchLabels", _JOB_LABEL):
        label = naming.with_digest(original, data.get(template, ("spec",)), _JOB_NAME_LIMIT)
        template = data.with_value(template, ("metadata", "labels", _JOB_LABEL), label)
        edits += spec.below("template", "metadata", "labels", _JOB_LABEL).update(label)
        edits += spec.below("selector", "matchLabels", _JOB_LABEL).update(label)
        edits += (spec / "manualSelector").update(True)
    edits += (job / "metadata" / "name").update(
        naming.with_digest(original, template, _JOB_NAME_LIMIT)
    )
    return edits + job.annotation(ORIGINAL_NAME).update(original)


def renamed_after(job: Resource, settings: list[Edit]) -> list[Edit]:
    """The edits that rename a Job again, for `settings` that will change its pod template.

    There are none unless `rename_by_template_digest` has already renamed the Job.
    """
    if job.kind != "Job" or not job.annotation(ORIGINAL_NAME):
        return []
    content = job.data
    for edit in settings:
        content = data.with_value(content, edit.path, edit.value)
    return rename_by_template_digest(job, content)


def _script(release: Release, container: Container) -> str:
    """A container's command line and any script from a ConfigMap, with variables filled in."""
    # A shell's script starts on a line of its own, where a comment or an assignment can begin.
    text = "".join(arg + ("\n" if re.fullmatch("-[a-z]*c", arg) else " ") for arg in container.args)
    workload = container.workload
    for name in sorted(workload.config_maps):
        for rendered in release.find("ConfigMap", name, release.namespace_of(workload.resource)):
            files = (rendered / "data").as_str_map()
            text += "".join(f"\n{content}" for file, content in files.items() if file in text)
    values = container.env_values | dict(
        re.findall(r"(?m)^\s*(\w+)=[\"']?([\w.-]+)[\"']?\s*$", text)
    )
    text = re.sub(r"\$[({]?(\w+)[)}]?", lambda found: values.get(found[1]) or found[0], text)
    return re.sub(r"(?m)\\\n|^\s*#.*$", " ", text)


def _role(container: Container, script: str, secrets: list[str]) -> Role | None:
    """What a container does to the webhook's Secrets, or None if at most it reads them."""
    if from_profile := container.profile.certificate_job:
        return from_profile
    names = "|".join(re.escape(name) for name in secrets if name in script)
    if not names or not re.search("secret|cert", re.sub(names, "", script).lower()):
        return None
    target = rf"secrets?[ /]{_SAME_COMMAND}?(?<![\w.-])({names})(?![\w.-])"
    deletes = re.search(rf"(\bdelete\s|(-X|--request)[ =]*DELETE){_SAME_COMMAND}{target}", script)
    if not re.search(_WRITES, script):
        if deletes:
            return "deletes"
        return (
            None
            if re.search(rf"\b(get|wait|describe)\s{_SAME_COMMAND}{target}", script)
            else "unknown"
        )
    if not deletes and re.search(rf"\bget\s{_SAME_COMMAND}{target}", script):
        return "maintains"
    # Whatever also writes the caBundle or restarts the server may be all that keeps them in step.
    if re.search("caBundle|webhookconfiguration|rollout", script, re.IGNORECASE):
        return "unknown"
    replaces = deletes or re.search(_OVERWRITES, script)
    return "rotates" if replaces and re.search(_GENERATES_KEYS, script) else "unknown"
