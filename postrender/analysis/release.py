"""A read-only view of the whole release, indexed so that work grows linearly with its size."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeVar

from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.kube import kinds, selectors
from postrender.kube.hooks import Host
from postrender.kube.name_index import NameIndex
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex
from postrender.kube.webhooks import ServiceRef, Webhook
from postrender.kube.workloads import TEMPLATE_PATHS, Workload
from postrender.profiles import Profiles
from postrender.profiles.facts import Profile

T = TypeVar("T")
_NAMESPACE_KEY = " namespace"


class Release:
    def __init__(
        self,
        resources: list[Resource],
        namespace: str,
        host: Host,
        profiles: Profiles,
        live: Live | None = None,
    ) -> None:
        self.live = live
        self.resources = resources
        self.given_namespace = namespace
        self.host = host
        self.profiles = profiles
        self._analyses: dict[Any, Any] = {}
        self._by_name: dict[str, NameIndex] = {}
        self._behind: dict[ServiceRef, list[Workload]] = {}
        self._profile: dict[Resource, Profile] = {}
        self._labels: dict[str, list[dict[str, str]]] = {}
        self._selected: dict[tuple[Resource, str], list[Workload]] = {}
        self._unchanged: dict[Resource, Workload] = {}
        self._earlier: dict[Resource, list[Webhook]] = {}
        self._edited: set[Resource] = set()
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for resource in resources:
            # Other projects reuse names such as Job and Service for kinds of their own.
            if (resource.group, resource.kind) in kinds.BUILT_IN or not resource.api_version:
                self._by_kind[resource.kind].append(resource)

    def after(self, resources: list[Resource], edited: set[Resource]) -> "Release":
        """The view after a step. What it left alone is not read or indexed again."""
        view = Release(resources, self.given_namespace, self.host, self.profiles, self.live)
        view._unchanged = {r: w for r, w in self.workloads.items() if r not in edited}
        view._earlier, view._edited = self.__dict__.get("webhooks_of", {}), edited
        touched = {resource.kind for resource in edited}
        view._by_name = {kind: own for kind, own in self._by_name.items() if kind not in touched}
        if touched.isdisjoint(("Service", *TEMPLATE_PATHS)):
            view._selected = self._selected
        return view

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
        if name not in self._labels:
            rendered = [
                item for each in self.find("Namespace", name) for item in each.labels.items()
            ]
            labels = {**dict(rendered), kinds.NAME_LABEL: name}
            by_helm = name == self.namespace and name not in (*kinds.SYSTEM_NAMESPACES, "default")
            self._labels[name] = [labels, {"name": name, **labels}] if by_helm else [labels]
        return self._labels[name]

    def may_select(self, selector: selectors.Selector, namespace: str) -> bool:
        sets = self.namespace_labels(namespace)
        return selectors.matches(selector, sets[0]) or (
            len(sets) > 1 and selectors.matches(selector, sets[1])
        )

    @cached_property
    def configurations(self) -> list[Resource]:
        return self.of_kind(*kinds.CONFIGURATIONS)

    @cached_property
    def webhooks_of(self) -> dict[Resource, list[Webhook]]:
        return {each: self._webhooks(each) for each in self.configurations}

    def _webhooks(self, configuration: Resource) -> list[Webhook]:
        earlier = self._earlier.get(configuration, [])
        if earlier and configuration not in self._edited:
            return earlier
        fields = (configuration / "webhooks").items()
        return list(map(Webhook, fields, chain(earlier, repeat(None))))

    @cached_property
    def webhooks(self) -> list[Webhook]:
        return [webhook for own in self.webhooks_of.values() for webhook in own]

    @cached_property
    def workloads(self) -> dict[Resource, Workload]:
        return {
            resource: self._unchanged.get(resource)
            or Workload(resource, resource.namespace or self.given_namespace, self.profiles)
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

    @cached_property
    def _pods(self) -> LabelIndex[Workload]:
        return LabelIndex(
            (workload, {**workload.labels, _NAMESPACE_KEY: workload.resource.namespace})
            for workload in self.workloads.values()
        )

    def selected_by(self, service: Resource) -> list[Workload]:
        """The long-running workloads among those whose labels fit."""
        namespace = self.namespace_of(service)
        if (service, namespace) not in self._selected:
            labels = (service / "spec" / "selector").words_by_key()
            selector = selectors.equal_to(labels)
            if namespace:
                selector += (selectors.Term(_NAMESPACE_KEY, "In", (namespace, "")),)
            found = self._pods.select(selector) if labels else ()
            self._selected[service, namespace] = [each for each in found if not each.is_job]
        return self._selected[service, namespace]

    def behind(self, service: ServiceRef | None) -> list[Workload]:
        """The long-running workloads that a Service sends requests to."""
        if service is None:
            return []
        if service not in self._behind:
            found = self.find("Service", service.name, service.namespace)
            self._behind[service] = [w for each in found for w in self.selected_by(each)]
        return self._behind[service]

    @cached_property
    def servers(self) -> dict[Workload, str]:
        """Each workload that serves a webhook, with its namespace."""
        found = {
            op.workload: op.workload.namespace or op.service.namespace for op in self.operators
        }
        for service in dict.fromkeys(webhook.service for webhook in self.webhooks):
            if service:
                found |= dict.fromkeys(self.behind(service), service.namespace)
        return found

    def profile_of(self, configuration: Resource) -> Profile:
        """What is known about its server, whoever is told its name, or its webhooks."""
        if configuration not in self._profile:
            self._profile[configuration] = self.profiles.merged(self._profiles(configuration))
        return self._profile[configuration]

    @cached_property
    def _told(self) -> dict[str, list[Profile]]:
        """The profiles of the controllers whose flags name each configuration."""
        found = defaultdict(list)
        for workload in self.workloads.values():
            if not workload.is_job:
                for container in workload.containers:
                    for name in {container.setting(key) for key in container.profile.name_keys}:
                        found[name].append(container.profile)
        return found

    def _profiles(self, configuration: Resource) -> Iterator[Profile]:
        webhooks = self.webhooks_of[configuration]
        yield from self._told.get(configuration.name, ())
        for service in dict.fromkeys(webhook.service for webhook in webhooks):
            yield from (c.profile for workload in self.behind(service) for c in workload.containers)
        yield self.profiles.for_webhooks([webhook.name for webhook in webhooks])
