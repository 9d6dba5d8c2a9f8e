"""A read-only view of all the objects of one release, with the lookups that rules share."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from postrender.analysis.operators import Operator
from postrender.kube import kinds, opt_out, selectors
from postrender.kube.host import Host
from postrender.kube.name_index import NameIndex
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex
from postrender.kube.webhooks import AdmissionWebhook, ServiceRef, Webhook
from postrender.kube.workloads import TEMPLATE_PATHS, Container, Workload
from postrender.profiles.facts import Profile
from postrender.profiles.matching import Profiles

if TYPE_CHECKING:
    from postrender.analysis.live import Live

T = TypeVar("T")
# A key that no real label has, under which `_pods` indexes each workload's namespace.
_NAMESPACE_KEY = " namespace"


class Release:
    """The objects of one release, with cached lookups. After edits, `after` makes a new view.

    `explicit_namespace` is the namespace that the user or the host passed, and may be empty.
    `live` is the running release, if the host has read it.
    """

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
        self.explicit_namespace = namespace
        self.host = host
        self.profiles = profiles
        self._analyses: dict[Any, Any] = {}
        self._by_name: dict[str, NameIndex] = {}
        self._profile: dict[Resource, Profile] = {}
        self._selected: dict[Resource, list[Workload]] = {}
        self._backends: dict[ServiceRef, list[Workload]] = {}
        self._may_select: dict[tuple[selectors.Selector, str], bool] = {}
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for resource in resources:
            # Other projects reuse names such as Job and Service for kinds of their own.
            if (resource.group, resource.kind) in kinds.BUILT_IN or not resource.api_version:
                self._by_kind[resource.kind].append(resource)

    def after(self, resources: list[Resource]) -> "Release":
        """A new view, with the same settings, of the resources as a rule has left them."""
        return Release(resources, self.explicit_namespace, self.host, self.profiles, self.live)

    def analysis(self, compute: Callable[["Release"], T]) -> T:
        """Runs a whole-release analysis once, however many rules ask for it."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        return self._analyses[compute]  # type: ignore[no-any-return]

    def skips(self, resource: Resource, rule: str) -> bool:
        """Whether a rule has to leave an object alone: it opts out, or the host cannot edit it."""
        return opt_out.skips(resource, rule) or self.host.cannot_carry(resource, rule)

    def of_kind(self, *wanted: str) -> list[Resource]:
        """The objects of these built-in kinds."""
        return [resource for kind in wanted for resource in self._by_kind.get(kind, ())]

    def find(self, kind: str, name: str, namespace: str = "") -> list[Resource]:
        """The objects with this built-in kind, name and namespace. A render may hold duplicates.

        An object that names no namespace is taken to be in the one that is asked for. An empty
        `namespace` is no wildcard: it finds only those objects, and cluster-scoped ones.
        """
        if kind not in self._by_kind:
            return []
        if kind not in self._by_name:
            self._by_name[kind] = NameIndex(self.of_kind(kind))
        index = self._by_name[kind].holding(name)
        return index.get((namespace, name)) or index.get(("", name), [])

    @cached_property
    def namespace(self) -> str:
        """The release's namespace: the one passed in, or else the one of its webhooks' Services.

        It is empty if the Services are in several.
        """
        if self.explicit_namespace:
            return self.explicit_namespace
        named = {service.namespace for service in self.called_services} - {""}
        return named.pop() if len(named) == 1 else ""

    def namespace_of(self, resource: Resource) -> str:
        return resource.namespace or self.namespace

    def namespace_labels(self, name: str) -> list[dict[str, str]]:
        """Each set of labels that a namespace may have, as far as the release shows them.

        The release's namespace has two, since `helm --create-namespace` adds the label `name`. That
        does not apply to `default` or a system namespace, which exist already.
        """
        rendered = [
            item for namespace in self.find("Namespace", name) for item in namespace.labels.items()
        ]
        labels = {**dict(rendered), kinds.NAME_LABEL: name}
        helm_may_create = name == self.namespace and name not in (
            *kinds.SYSTEM_NAMESPACES,
            "default",
        )
        return [labels, {"name": name, **labels}] if helm_may_create else [labels]

    def may_select(self, selector: selectors.Selector, namespace: str) -> bool:
        """Whether a namespaceSelector may match a namespace."""
        if (selector, namespace) not in self._may_select:
            self._may_select[selector, namespace] = any(
                selectors.matches(selector, labels) for labels in self.namespace_labels(namespace)
            )
        return self._may_select[selector, namespace]

    @cached_property
    def configurations(self) -> list[Resource]:
        """The Mutating- and ValidatingWebhookConfigurations."""
        return self.of_kind(*kinds.CONFIGURATIONS)

    @cached_property
    def webhooks_of(self) -> dict[Resource, list[Webhook]]:
        """The webhooks of each webhook configuration."""
        return {
            configuration: list(map(Webhook, (configuration / "webhooks").items()))
            for configuration in self.configurations
        }

    @cached_property
    def webhooks(self) -> list[Webhook]:
        """The rendered webhooks. `all_webhooks` has the self-registered ones too."""
        return [webhook for webhooks in self.webhooks_of.values() for webhook in webhooks]

    @cached_property
    def workloads(self) -> dict[Resource, Workload]:
        """Each object that runs pods, with its `Workload`."""
        return {
            resource: Workload(
                resource, resource.namespace or self.explicit_namespace, self.profiles
            )
            for resource in self.of_kind(*TEMPLATE_PATHS)
        }

    @cached_property
    def operators(self) -> list[Operator]:
        """The containers that register a webhook at run time, and have that turned on."""
        found = [
            Operator(container, container.profile.registers)
            for workload in self.workloads.values()
            for container in workload.containers
            if container.profile.registers and not workload.is_job
        ]
        return [operator for operator in found if operator.enabled]

    @cached_property
    def all_webhooks(self) -> list[AdmissionWebhook]:
        """The rendered webhooks, and then the operators that register theirs at run time."""
        return [*self.webhooks, *self.operators]

    @property
    def called_services(self) -> list[ServiceRef]:
        """The Services of the release's webhooks, whether rendered or registered by an operator."""
        return [webhook.service for webhook in self.all_webhooks if webhook.service]

    @cached_property
    def _pods(self) -> LabelIndex[Workload]:
        """The workloads, indexed by their pods' labels and namespace."""
        return LabelIndex(
            (workload, {**workload.labels, _NAMESPACE_KEY: workload.resource.namespace})
            for workload in self.workloads.values()
        )

    def selected_by(self, service: Resource) -> list[Workload]:
        """The long-running workloads whose pods a Service's selector matches."""
        if service not in self._selected:
            self._selected[service] = self._select(service)
        return list(self._selected[service])

    def _select(self, service: Resource) -> list[Workload]:
        """`selected_by` without the cache. A workload with no namespace is in the Service's."""
        namespace = self.namespace_of(service)
        labels = (service / "spec" / "selector").as_str_map()
        if not labels:
            return []
        selector = selectors.equal_to(labels)
        if namespace:
            selector += (selectors.Term(_NAMESPACE_KEY, "In", (namespace, "")),)
        return [workload for workload in self._pods.select(selector) if not workload.is_job]

    def backends_of(self, service: ServiceRef | None) -> list[Workload]:
        """The long-running workloads that a Service sends requests to."""
        if service is None:
            return []
        if service not in self._backends:
            rendered = self.find("Service", service.name, service.namespace)
            # A render may hold one Service several times, and each copy selects the same pods.
            selected = (workload for copy in rendered for workload in self.selected_by(copy))
            self._backends[service] = list(dict.fromkeys(selected))
        return list(self._backends[service])

    def operator_workloads_of(self, service: ServiceRef) -> list[Workload]:
        """The workloads of the operators whose flags name a Service, which need not be rendered."""
        return [
            operator.workload
            for operator in self.operators
            if operator.service.without_port == service.without_port
        ]

    @cached_property
    def servers(self) -> dict[Workload, str]:
        """Each workload that serves a webhook, with its namespace."""
        found = {
            operator.workload: operator.workload.namespace or operator.service.namespace
            for operator in self.operators
        }
        for service in dict.fromkeys(webhook.service for webhook in self.webhooks):
            if service:
                found |= dict.fromkeys(self.backends_of(service), service.namespace)
        return found

    def service_accounts_of(self, workload: Workload) -> list[Resource]:
        """The rendered ServiceAccount that a workload's pods use, if there is one."""
        namespace = self.servers.get(workload) or self.namespace_of(workload.resource)
        return self.find("ServiceAccount", workload.service_account, namespace)

    def profile_of(self, configuration: Resource) -> Profile:
        """The merged profiles that apply to a webhook configuration."""
        if configuration not in self._profile:
            self._profile[configuration] = self.profiles.merged(self._profiles(configuration))
        return self._profile[configuration]

    @cached_property
    def containers_by_configured_name(self) -> dict[str, list[Container]]:
        """By a webhook configuration's name, the containers that are passed that name.

        Only the flags and environment variables that a profile knows count.
        """
        found = defaultdict(list)
        for workload in self.workloads.values():
            for container in workload.containers:
                for name in container.configured_names:
                    found[name].append(container)
        return dict(found)

    def _profiles(self, configuration: Resource) -> Iterator[Profile]:
        """The profiles of a configuration's controllers, of its servers and of its webhooks."""
        webhooks = self.webhooks_of[configuration]
        controllers = self.containers_by_configured_name.get(configuration.name, ())
        yield from (container.profile for container in controllers if not container.workload.is_job)
        for service in dict.fromkeys(webhook.service for webhook in webhooks):
            yield from (
                container.profile
                for workload in self.backends_of(service)
                for container in workload.containers
            )
        yield self.profiles.for_webhooks([webhook.name for webhook in webhooks])
