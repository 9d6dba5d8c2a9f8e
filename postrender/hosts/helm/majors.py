"""Chooses between Helm 3's and Helm 4's way of calling a post-renderer."""

from postrender.hosts.helm import helm3, helm4
from postrender.hosts.helm.invocation import HelmResult, Invocation
from postrender.hosts.helm.relay import Wiring


def run(call: Invocation, wiring: Wiring) -> HelmResult:
    """Runs a Helm command that renders, with postrender as its post-renderer."""
    return helm3.run(call, wiring) if call.helm.major == 3 else helm4.run(call, wiring)
