"""Stops an upgrade that would turn off an opt-in rule, only because its option was forgotten."""

from collections.abc import Iterator

from postrender.analysis.certificates import issuance
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.kube.workloads import Workload
from postrender.rules import safe_rollout, self_heal
from postrender.rules.base import RuleSettings
from postrender.rules.cert_manager import declarations as cert_manager
from postrender.rules.live_release.hazards import RULE_FORGOTTEN


def plan(release: Release, live: Live, settings: RuleSettings) -> Iterator[Problem]:
    """Stops the upgrade if a deployed opt-in rule is now neither turned on nor off."""
    if live.deployed.made_by == "helm" or not release.servers:
        return
    forgotten = [
        rule
        for rule in used_by(live.deployed.release)
        if rule not in settings.enabled | settings.turned_off
        # A chart that has the same fields of its own has not used the rule.
        if rule not in used_by(release)
    ]
    if forgotten:
        on = [f"{rule}.enabled=true" for rule in forgotten]
        off = [f"{rule}.enabled=false" for rule in forgotten]
        yield RULE_FORGOTTEN.at(
            next(iter(release.servers)).resource.root,
            f"The deployed revision uses the rule {' and '.join(forgotten)}, and this command "
            "lacks the option. Nothing was changed.",
            f"{release.host.how_to_set(*on)} To leave the rule, give {' '.join(off)} once.",
        ).fatal_if(True)


def used_by(revision: Release) -> list[str]:
    """The opt-in rules whose edits a revision shows."""
    containers = [each for server in revision.servers for each in server.containers]
    shown = {
        cert_manager.ID: any(_mounts_issued_secret(revision, each) for each in revision.servers),
        self_heal.RULE.id: any(map(self_heal.has_probe, containers)),
        safe_rollout.RULE.id: any(map(safe_rollout.has_edited, containers)),
    }
    return [rule for rule, is_shown in shown.items() if is_shown]


def _mounts_issued_secret(revision: Release, server: Workload) -> bool:
    """Whether the server mounts the Secret of a Certificate that the rule cert-manager added.

    Such a Certificate is recognised only by its name, which ends in `-issued`.
    """
    namespace = revision.servers[server]
    return any(
        certificate.name.endswith("-issued")
        for mount in server.mounts
        for certificate in issuance.certificates_for_secret(revision, namespace, mount.secret)
    )
