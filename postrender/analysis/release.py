"""A read-only view of a whole release, and of the live one that it is about to replace."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from postrender.analysis.installs import Surroundings
from postrender.analysis.operators import Operator
from postrender.kube import kinds, selectors
from postrender.kube.host import Host
from postrender.kube.name_index import NameIndex
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex, Labels
from postrender.kube.webhooks import ServiceRef, Webhook
from postrender.kube.workloads import TEMPLATE_PATHS, Container, Workload
from postrender.profiles.facts import Profile
from postrender.profiles.matching import Profiles

T = TypeVar("T")
_NAMESPACE_KEY = " namespace"


class Release:
    def __init__(
        self,
        resources: list[Resource],
        namespace: str,
        host: Host,
        profiles: Profiles,
        live: "Live | None" = None,
    ) -> None:
        self.live = live
        self.resources = resources
        self.given_namespace = namespace
        self.host = host
        self.profiles = profiles
        self._analyses: dict[Any, Any] = {}
        self._by_name: dict[str, NameIndex] = {}
        self._profile: dict[Resource, Profile] = {}
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for resource in resources:
            # Other projects reuse names such as Job and Service for kinds of their own.
            if (resource.group, resource.kind) in kinds.BUILT_IN or not resource.api_version:
                self._by_kind[resource.kind].append(resource)

    def after(self, resources: list[Resource]) -> "Release":
        """The view after a step."""
        return Release(resources, self.given_namespace, self.host, self.profiles, self.live)

    def analysis(self, compute: Callable[["Release"], T]) -> T:
        """Runs a whole-release analysis once, however many rules ask for it."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        return self._analyses[compute]  # type: ignore[no-any-return]

    def of_kind(self, *wanted: str) -> list[Resource]:
        return [resource for kind in wanted for resource in self._by_kind.get(kind, ())]

    def find(self, kind: str, name: str, namespace: str = "") -> list[Resource]:
        """An object that names no namespace is taken to be in the one that is asked for."""
        if kind not in self._by_kind:
            return []
        if kind not in self._by_name:
            self._by_name[kind] = NameIndex(self.of_kind(kind))
        index = self._by_name[kind].holding(name)
        return index.get((namespace, name)) or index.get(("", name), [])

    @cached_property
    def namespace(self) -> str:
        """The one given, or the only one that the webhooks' Services are said to be in."""
        if self.given_namespace:
            return self.given_namespace
        named = {webhook.service.namespace for webhook in self.webhooks if webhook.service}
        named |= {operator.service.namespace for operator in self.operators}
        named.discard("")
        return named.pop() if len(named) == 1 else ""

    def namespace_of(self, resource: Resource) -> str:
        return resource.namespace or self.namespace

    def namespace_labels(self, name: str) -> list[dict[str, str]]:
        """Each set that it may have: `helm --create-namespace` adds the label `name`."""
        rendered = [item for each in self.find("Namespace", name) for item in each.labels.items()]
        labels = {**dict(rendered), kinds.NAME_LABEL: name}
        by_helm = name == self.namespace and name not in (*kinds.SYSTEM_NAMESPACES, "default")
        return [labels, {"name": name, **labels}] if by_helm else [labels]

    def may_select(self, selector: selectors.Selector, namespace: str) -> bool:
        return any(selectors.matches(selector, each) for each in self.namespace_labels(namespace))

    @cached_property
    def configurations(self) -> list[Resource]:
        return self.of_kind(*kinds.CONFIGURATIONS)

    @cached_property
    def webhooks_of(self) -> dict[Resource, list[Webhook]]:
        return {c: list(map(Webhook, (c / "webhooks").items())) for c in self.configurations}

    @cached_property
    def webhooks(self) -> list[Webhook]:
        return [webhook for own in self.webhooks_of.values() for webhook in own]

    @cached_property
    def workloads(self) -> dict[Resource, Workload]:
        return {
            resource: Workload(resource, resource.namespace or self.given_namespace, self.profiles)
            for resource in self.of_kind(*TEMPLATE_PATHS)
        }

    @cached_property
    def operators(self) -> list[Operator]:
        found = [
            Operator(container, container.profile.registers)
            for workload in self.workloads.values()
            for container in workload.containers
            if container.profile.registers and not workload.is_job
        ]
        return [operator for operator in found if operator.enabled]

    @property
    def called_services(self) -> list[ServiceRef]:
        """Those of its webhooks, rendered or registered by an operator."""
        rendered = [webhook.service for webhook in self.webhooks if webhook.service]
        return rendered + [operator.service for operator in self.operators]

    @cached_property
    def _pods(self) -> LabelIndex[Workload]:
        return LabelIndex(
            (workload, {**workload.labels, _NAMESPACE_KEY: workload.resource.namespace})
            for workload in self.workloads.values()
        )

    def selected_by(self, service: Resource) -> list[Workload]:
        """The long-running workloads among those whose labels fit."""
        namespace = self.namespace_of(service)
        labels = (service / "spec" / "selector").as_str_map()
        selector = selectors.equal_to(labels)
        if namespace:
            selector += (selectors.Term(_NAMESPACE_KEY, "In", (namespace, "")),)
        return [each for each in self._pods.select(selector) if not each.is_job] if labels else []

    def backends_of(self, service: ServiceRef | None) -> list[Workload]:
        """The long-running workloads that a Service sends requests to."""
        found = self.find("Service", service.name, service.namespace) if service else []
        return [workload for each in found for workload in self.selected_by(each)]

    @cached_property
    def servers(self) -> dict[Workload, str]:
        """Each workload that serves a webhook, with its namespace."""
        found = {
            op.workload: op.workload.namespace or op.service.namespace for op in self.operators
        }
        for service in dict.fromkeys(webhook.service for webhook in self.webhooks):
            if service:
                found |= dict.fromkeys(self.backends_of(service), service.namespace)
        return found

    def profile_of(self, configuration: Resource) -> Profile:
        """What is known about its server, whoever is told its name, or its webhooks."""
        if configuration not in self._profile:
            self._profile[configuration] = self.profiles.merged(self._profiles(configuration))
        return self._profile[configuration]

    @cached_property
    def containers_by_configured_name(self) -> dict[str, list[Container]]:
        """By a configuration's name, the containers that get it by a key which a profile knows."""
        found = defaultdict(list)
        for container in (c for each in self.workloads.values() for c in each.containers):
            for name in container.configured_names:
                found[name].append(container)
        return dict(found)

    def _profiles(self, configuration: Resource) -> Iterator[Profile]:
        webhooks = self.webhooks_of[configuration]
        told = self.containers_by_configured_name.get(configuration.name, ())
        yield from (container.profile for container in told if not container.workload.is_job)
        for service in dict.fromkeys(webhook.service for webhook in webhooks):
            yield from (
                c.profile for workload in self.backends_of(service) for c in workload.containers
            )
        yield self.profiles.for_webhooks([webhook.name for webhook in webhooks])


class Live(NamedTuple):
    """What a host has read of the release that a render replaces, and how it will apply that."""

    # The release's name and namespace.
    owner: tuple[str, str]
    # The deployed revision with its hooks, which is empty before a first install.
    stored: Release
    # What is in the cluster now. An object's absence there counts only for `kinds_read`.
    objects: Release
    kinds_read: frozenset[str] = frozenset()
    # The kinds of configuration that the user may not make the release's own.
    forbidden: frozenset[str] = frozenset()
    # The labels of each namespace that holds a profile's custom resource.
    populated: Mapping[str, Mapping[str, Labels]] = {}
    surroundings: Surroundings = Surroundings()
    has_cert_manager: bool | None = None
    version: tuple[int, int] | None = None
    # Why calls to a running webhook are not known to work after this deploy, by `policies.Key`.
    failing: Mapping[tuple[str, str], str] = {}
    # The webhooks that are open as the chart renders them, before any rule.
    rendered_open: frozenset[tuple[str, str]] = frozenset()
    # Who made the deployed revision. Only `noting` notes which webhooks it has closed.
    made_by: Literal["helm", "postrender", "noting"] = "helm"
    pods_are_current: bool = True
    # The user's values for the deployed revision, and the new chart's templates, as text.
    values: str = ""
    templates: Sequence[str] = ()
    # The second in which the command began.
    started: int = 0
    server_side: bool = False
    # As with Helm's --force, --force-conflicts and --take-ownership.
    replaces: bool = False
    forces_conflicts: bool = False
    takes_ownership: bool = False
    # Whether Helm rolls back by itself if it fails.
    is_atomic: bool = False
    # Whether the render ends up outside a Secret, and whether it is only printed.
    is_exposed: bool = False
    is_rehearsal: bool = False
    # False for a render that Helm has to accept with no write made before.
    may_write: bool = True
    # The Secrets whose certificate an earlier render of this deploy has decided to replace.
    replaced_secrets: frozenset[str] = frozenset()
    # False where the user has turned the rule live-release off.
    keeps_values: bool = True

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


def _identity(resource: Resource) -> tuple[str, str]:
    # Elsewhere the annotation may record another object's name, or a Job that is replaced.
    is_renamable = resource.kind in kinds.CONFIGURATIONS
    return resource.kind, resource.original_name if is_renamable else resource.name


def _by_identity(stored: Release) -> dict[tuple[str, str], list[Resource]]:
    found: dict[tuple[str, str], list[Resource]] = {}
    for resource in stored.resources:
        found.setdefault(_identity(resource), []).append(resource)
    return found
