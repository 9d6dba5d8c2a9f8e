"""Which pods an install of an operator serves, and what else its cluster holds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from postrender.kube import kinds, selectors
from postrender.kube.selectors import Labels, Selector
from postrender.kube.webhooks import ServiceRef
from postrender.profiles.facts import Pods

# The first Kubernetes that serves ValidatingAdmissionPolicy as v1.
POLICIES_SINCE = (1, 30)


class Install(NamedTuple):
    """One install of an operator whose webhook mutates pods, such as Spark's.

    `configuration` names its webhook configuration, and `namespaces` selects the namespaces that it
    serves. `applications` is the operator's label filter, and `objects` the webhook's
    objectSelector.
    """

    pods: Pods
    service: ServiceRef
    configuration: str
    namespaces: Selector
    applications: Selector
    objects: Selector = ()

    @property
    def pod_selector(self) -> Selector:
        """The selector for the install's share of the pods, where several serve one namespace.

        It is the label filter and the objectSelector, less the terms on the role label and on the
        labels that all of the operator's pods have.
        """
        common = (*self.pods.labels, self.pods.role_label)
        return tuple(term for term in self.objects if term.key not in common) + self.applications

    def serves(self, namespace: str, labels: Labels) -> bool:
        """Whether the install mutates pods in a namespace with this name and these labels."""
        return selectors.matches(self.namespaces, {**labels, kinds.NAME_LABEL: namespace})


class Surroundings(NamedTuple):
    """What a deploy of an operator has read about the rest of the cluster."""

    # Whether the user may create ValidatingAdmissionPolicies. None if that could not be asked.
    may_create_policies: bool | None = None
    # The installs that the API server calls today, including this release's own.
    installs: Sequence[Install] = ()
    # The labels of each namespace, where there is another install and they could be read.
    namespaces: Mapping[str, Labels] = {}


def shared_namespaces(one: Install, other: Install, known: Mapping[str, Labels]) -> list[str]:
    """The namespaces in which two installs would mutate the same pods.

    Their pods count as the same only if one `pod_selector` has all the terms of the other.
    The namespaces that are tried are `default`, those that the selectors name, and those in
    `known`, which has the labels of the cluster's namespaces.
    """
    if one.pods.kind != other.pods.kind:
        return []
    # Operators that share a namespace do so by selectors of which neither contains the other.
    if not (
        set(one.pod_selector) <= set(other.pod_selector)
        or set(other.pod_selector) <= set(one.pod_selector)
    ):
        return []
    terms = (term for term in one.namespaces + other.namespaces if term.key == kinds.NAME_LABEL)
    named: dict[str, Labels] = {name: {} for term in terms for name in term.values}
    candidates: Mapping[str, Labels] = {"default": {}, **named, **known}
    return sorted(
        name
        for name, labels in candidates.items()
        if one.serves(name, labels) and other.serves(name, labels)
    )
