"""Stops an upgrade whose server would reuse a certificate that was made for another Service."""

from collections.abc import Iterator

from postrender.analysis.certificates import issuance, server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Outcome
from postrender.analysis.release import Release
from postrender.rules.live_release.hazards import INHERITED


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Stops the upgrade if the Service is new, and nothing replaces the Secret that a Job made."""
    was_made_by_job = any(
        job.role == "creates" for job in live.deployed.release.analysis(cert_jobs)
    )
    if (
        not was_made_by_job
        or release.analysis(cert_jobs)
        or called_hosts(release) <= called_hosts(live.deployed.release)
    ):
        return
    deployed_secrets = {
        used.name for used in live.deployed.release.analysis(server_secrets.serving_secrets)
    }
    for used in release.analysis(server_secrets.serving_secrets):
        is_replaced = used.objects or not used.server or issuance.issues_for(release, used.server)
        if used.server and used.name in deployed_secrets and not is_replaced:
            for found in live.cluster.objects.find("Secret", used.name, used.namespace):
                yield INHERITED.at(
                    used.server.resource.root,
                    f"The new server would use {found.title}, whose certificate is for the old "
                    "Service, and every call would fail. Nothing was changed.",
                    "Upgrade again after: "
                    + release.host.kubectl_command(
                        "delete", "secret", found.name, namespace=used.namespace
                    ),
                ).fatal_if(True)


def called_hosts(release: Release) -> set[str]:
    """The DNS names of the Services that the release's webhooks call."""
    return {service.host for service in release.called_services}
