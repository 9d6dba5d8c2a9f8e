"""What a host with a cluster has read about the release that a render is about to replace."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from postrender.analysis.installs import Surroundings
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.managers import ReleaseRef
from postrender.kube.resource import Resource
from postrender.kube.selectors import Labels
from postrender.kube.webhooks import WebhookKey
from postrender.profiles.facts import Profile

# Who made a revision. The notes, which the rule live-release writes, say what was set to Fail.
Maker = Literal["helm", "postrender", "postrender-with-notes"]


class Deployed(NamedTuple):
    """The revision that Helm upgrades from."""

    # Its manifests and hooks. There are none before a first install.
    release: Release
    made_by: Maker = "helm"
    # The user's values for it, as JSON.
    values: str = ""
    # False if an upgrade without postrender may have replaced a certificate under the pods.
    pods_have_its_certificate: bool = True


class ClusterState(NamedTuple):
    """What the cluster holds now, as far as it could be read."""

    objects: Release
    # An object's absence from `objects` proves something only for these kinds.
    kinds_read: frozenset[str] = frozenset()
    # The kinds of webhook configuration that the user lacks the permissions to adopt.
    forbidden: frozenset[str] = frozenset()
    # For each custom resource of a profile, the namespaces that hold one, with their labels.
    populated: Mapping[str, Mapping[str, Labels]] = {}
    surroundings: Surroundings = Surroundings()
    # Whether cert-manager runs, and Kubernetes' major and minor version. None if unknown.
    has_cert_manager: bool | None = None
    version: tuple[int, int] | None = None
    # Why a running webhook is not known to work after this deploy.
    unproven: Mapping[WebhookKey, str] = {}


class ApplyMode(NamedTuple):
    """How the host is going to apply the render."""

    # When the command began, in seconds since 1970.
    started: int = 0
    server_side: bool = False
    # Helm's --force, --force-conflicts, --take-ownership and --atomic.
    replaces: bool = False
    forces_conflicts: bool = False
    takes_ownership: bool = False
    is_atomic: bool = False
    # The render is only printed.
    is_dry_run: bool = False
    # The render ends up outside a Secret, such as on the terminal or in a ConfigMap.
    is_exposed: bool = False
    # False for a render that Helm has to accept with no write of postrender's before it.
    may_write: bool = True
    # False where the user has turned the rule live-release off.
    keeps_values: bool = True


class ChartFacts(NamedTuple):
    """What is known of the new chart, and does not show in the release that a later rule sees."""

    # The webhooks that fail open as the chart renders them.
    rendered_fail_open: frozenset[WebhookKey] = frozenset()
    # The text of its templates, if it renders a certificate.
    templates: Sequence[str] = ()
    # The Secrets whose certificate an earlier render of this deploy has decided to replace.
    replaced_secrets: frozenset[str] = frozenset()


class Live(NamedTuple):
    """The running release that a render is about to replace, and how the host will do that."""

    owner: ReleaseRef
    deployed: Deployed
    cluster: ClusterState
    apply: ApplyMode = ApplyMode()
    chart: ChartFacts = ChartFacts()

    @property
    def is_upgrade(self) -> bool:
        """Whether a revision is already deployed."""
        return bool(self.deployed.release.resources)

    def in_deployed(self, resource: Resource) -> Resource | None:
        """A rendered object's form in the deployed revision, or None.

        A webhook configuration is found even if postrender renamed it in either revision. Any other
        object must have the same name.
        """
        deployed = self.deployed.release
        found = deployed.analysis(_by_identity).get(_identity(resource), [])
        namespace = deployed.namespace_of(resource)
        return next(
            (candidate for candidate in found if deployed.namespace_of(candidate) == namespace),
            None,
        )

    def in_cluster(self, resource: Resource) -> Resource | None:
        """A rendered object's form in the cluster, under the name that it was deployed with."""
        name = (self.in_deployed(resource) or resource).name
        namespace = self.deployed.release.namespace_of(resource)
        found = self.cluster.objects.find(resource.kind, name, namespace)
        return found[0] if found else None

    def is_gone(self, resource: Resource) -> bool:
        """Whether the cluster is known to lack the object."""
        return resource.kind in self.cluster.kinds_read and self.in_cluster(resource) is None

    def namespaces_in_use(self, profile: Profile) -> dict[str, Labels]:
        """The namespaces that hold custom resources of an operator, with their labels."""
        namespaces: dict[str, Labels] = {}
        for resource in profile.custom_resources:
            namespaces |= self.cluster.populated.get(resource, {})
        return dict(sorted(namespaces.items()))


def _identity(resource: Resource) -> tuple[str, str]:
    """An object's kind, and the name by which it is followed from revision to revision."""
    # On other kinds the annotation may record another object's name, or a Job that is replaced.
    is_renamable = resource.kind in kinds.CONFIGURATIONS
    return resource.kind, resource.original_name if is_renamable else resource.name


def _by_identity(release: Release) -> dict[tuple[str, str], list[Resource]]:
    found: dict[tuple[str, str], list[Resource]] = {}
    for resource in release.resources:
        found.setdefault(_identity(resource), []).append(resource)
    return found
