"""What a host has read of the release that a render is about to replace."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from postrender.kube import kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.selectors import Labels
from postrender.manifests import data
from postrender.profiles.facts import Profile

if TYPE_CHECKING:
    from postrender.analysis.release import Release


class Live(NamedTuple):
    """`stored` is the deployed revision with its hooks, and is empty before a first install.

    `objects` are in the cluster now. An object's absence there counts only for `kinds_read`.
    `started` is a whole second, not after the render began and not before the command did.
    `populated` has the labels of each namespace that holds a profile's custom resource.
    `keeps_values` is false where the user has turned the rule live-release off.
    """

    owner: tuple[str, str]
    stored: "Release"
    objects: "Release"
    kinds_read: frozenset[str] = frozenset()
    started: int = 0
    server_side: bool = False
    may_write: bool = True
    pods_are_current: bool = True
    keeps_values: bool = True
    populated: Mapping[str, Mapping[str, Labels]] = {}
    has_cert_manager: bool | None = None

    @property
    def is_upgrade(self) -> bool:
        return bool(self.stored.resources)

    def before(self, resource: Resource) -> Resource | None:
        """Its form in the deployed revision, whichever name postrender gave to either."""
        found = self.stored.analysis(_by_identity).get(_identity(resource), [])
        namespace = self.stored.namespace_of(resource)
        return next((r for r in found if self.stored.namespace_of(r) == namespace), None)

    def now(self, resource: Resource) -> Resource | None:
        """Its live form, under the name that the deployed revision has for it."""
        name = (self.before(resource) or resource).name
        found = self.objects.find(resource.kind, name, self.stored.namespace_of(resource))
        return found[0] if found else None

    def namespaces_in_use(self, profile: Profile) -> dict[str, Labels]:
        held = (self.populated.get(resource, {}) for resource in profile.custom_resources)
        return dict(sorted(item for each in held for item in each.items()))

    def is_gone(self, resource: Resource) -> bool:
        return resource.kind in self.kinds_read and self.now(resource) is None


def same_place(field: Field, other: Resource | None) -> Field | None:
    """The field's place in another form of its resource. Webhooks are matched by name."""
    if other is None:
        return None
    place, steps = other.root, field.path
    if steps[0] == "webhooks":
        name = data.get(field.resource.data, (*steps[:2], "name"))
        found = [each for each in (other / "webhooks").items() if (each / "name").value == name]
        if not found:
            return None
        place, steps = found[0], steps[2:]
    for step in steps:
        place /= str(step)
    return place


def owner_of(live_object: Resource) -> tuple[str, str]:
    """The Helm release and its namespace, both empty if none owns the object."""
    name, namespace = (f"meta.helm.sh/release-{key}" for key in ("name", "namespace"))
    return live_object.annotation(name).word(), live_object.annotation(namespace).word()


def _identity(resource: Resource) -> tuple[str, str]:
    # Elsewhere the annotation may record another object's name, or a Job that is replaced.
    is_renamable = resource.kind in kinds.CONFIGURATIONS
    return resource.kind, resource.original_name if is_renamable else resource.name


def _by_identity(stored: "Release") -> dict[tuple[str, str], list[Resource]]:
    found: dict[tuple[str, str], list[Resource]] = {}
    for resource in stored.resources:
        found.setdefault(_identity(resource), []).append(resource)
    return found
