"""Operators that register their webhook at run time, so that it exists only as flags."""

import json
from typing import NamedTuple

from postrender.kube import kinds, naming, selectors
from postrender.kube.resource import HELM_FILENAME, ORIGINAL_NAME, Edit, Field
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import AdmissionWebhook, Coverage, RequestRule, ServiceRef, WebhookKey
from postrender.kube.workloads import Container
from postrender.profiles.facts import Registration

# On an operator's workload: the ValidatingAdmissionPolicy that rejects its incomplete pods.
ADMISSION_POLICY = "postrender/admission-policy"
_PROBE_NAME = "postrender-register"


class OperatorFlag(NamedTuple):
    """One command-line flag of an operator, with the value that applies when it is absent.

    It is false when the profile names no flag for the purpose.
    """

    container: Container
    name: str
    default: str

    def __bool__(self) -> bool:
        return bool(self.name)

    @property
    def value(self) -> str:
        return self.container.setting(self.name, self.default)

    @property
    def field(self) -> Field:
        return self.container.flags.field(self.name)

    @property
    def is_passed(self) -> bool:
        """Whether the flag is on the container's command line."""
        return self.container.flags.get(self.name) is not None

    @property
    def is_on(self) -> bool:
        return self.container.flags.is_on(self.name)

    def set(self, value: str) -> list[Edit]:
        return self.container.flags.set(self.name, value)


class RegistrationProbe(NamedTuple):
    """The arguments of the readiness probe that postrender 0.2.0 added for `select=pods`.

    The operator registers `draft`, and the probe copies that to `name` with these JSON selectors.
    Stored revisions and running releases still have the probe.
    """

    draft: str
    name: str
    namespaces: str
    objects: str


class Operator(AdmissionWebhook):
    """A container that registers its own webhook configuration at run time.

    It stands for the webhooks that it registers, which no render shows. `configuration_name` is the
    name of their webhook configuration, and `facts` says which flag does what.
    """

    service: ServiceRef

    def __init__(self, container: Container, facts: Registration) -> None:
        def flag(name: str) -> OperatorFlag:
            return OperatorFlag(container, name, facts.defaults.get(name, ""))

        self.container = container
        self.workload = container.workload
        self.resource = container.workload.resource
        self.facts = facts
        self.name_flag = flag(facts.name_flag)
        self.service_flag = flag(facts.service_flag)
        self.port_flag = flag(facts.port_flag)
        self.fail_on_error_flag = flag(facts.fail_on_error_flag)
        self.namespace_selector_flag = flag(facts.namespace_selector_flag)
        self.watched_namespace_flag = flag(facts.watched_namespace_flag)
        self.object_selector_flag = flag(facts.object_selector_flag)
        self.filter_flag = flag(facts.filter_flag)
        self.validating_flag = flag(facts.validating_flag)
        self.ca_file_flag = flag(facts.ca_file_flag)
        self.enabled = not facts.enabled_flag or flag(facts.enabled_flag).is_on
        self.service_namespace_flag = flag(facts.service_namespace_flag)
        self.secret_namespace_flag = flag(facts.secret_namespace_flag)
        self._readiness = container.field / "readinessProbe"
        self.probe = self._registration_probe()
        self.configuration_name = self.probe.name if self.probe else self.name_flag.value
        namespace = self.service_namespace_flag.value
        if not namespace or "$(" in namespace:
            namespace = self.workload.namespace
        self.service = ServiceRef(namespace, self.service_flag.value)

    def _registration_probe(self) -> RegistrationProbe | None:
        """The arguments of the readiness probe, if postrender added that probe."""
        match (self._readiness / "exec").as_str_list("command"):
            case [_, _, _, probe_name, _, draft, name, namespaces, objects]:
                if probe_name == _PROBE_NAME and draft == self.name_flag.value:
                    return RegistrationProbe(draft, name, namespaces, objects)
        return None

    @property
    def key(self) -> WebhookKey:
        return WebhookKey(self.original_name, "")

    @property
    def aliases(self) -> list[str]:
        return [*self.facts.webhooks, self.configuration_name, self.original_name]

    @property
    def is_mutating(self) -> bool:
        return True

    @property
    def fails_closed(self) -> bool:
        """Whether an outage rejects pods, by the operator's flag or by an admission policy."""
        return self.fail_on_error_flag.is_on or bool(self.admission_policy)

    @property
    def admission_policy(self) -> str:
        """The name of the ValidatingAdmissionPolicy that guards its pods, or "" if it has none."""
        return self.resource.annotation(ADMISSION_POLICY).as_str()

    @property
    def draft_name(self) -> str:
        """The name that the operator registers when it has a `RegistrationProbe`."""
        return naming.with_digest(f"{self.configuration_name}-draft", self.configuration_name, 253)

    @property
    def names(self) -> list[str]:
        """The names of all the webhook configurations that it may have created."""
        return (
            [self.configuration_name, self.probe.draft] if self.probe else [self.configuration_name]
        )

    @property
    def watched_namespaces(self) -> Selector:
        """Selects the one namespace that the operator serves, or all if it serves all."""
        watched = self.watched_namespace_flag.value
        return selectors.equal_to({kinds.NAME_LABEL: watched}) if watched else ()

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of webhook configuration that the operator registers."""
        return kinds.CONFIGURATIONS if self.validating_flag.is_on else (kinds.MUTATING,)

    @property
    def original_name(self) -> str:
        """The name of its webhook configuration before any rename by postrender."""
        return self.resource.annotation(ORIGINAL_NAME).as_str() or self.configuration_name

    def coverage_with(self, namespaces: Selector, objects: Selector) -> Coverage:
        """The requests that its webhook would intercept with these selectors."""
        rule = RequestRule(("",), self.facts.resources, ("CREATE",))
        return Coverage((rule,), namespaces, objects)

    @property
    def coverage(self) -> Coverage:
        """The requests that an outage affects. An unreadable selector flag matches everything.

        Where only the admission policy makes it fail closed, they are limited to the operator's own
        kind of pods, in the namespace that it watches.
        """
        if self.probe:
            return self.coverage_with(
                *map(self._selector, (self.probe.namespaces, self.probe.objects))
            )
        namespaces = selectors.parse_pairs(self.namespace_selector_flag.value) or ()
        objects = selectors.parse(self.object_selector_flag.value) or ()
        pods = self.container.profile.pods
        if pods and self.admission_policy and not self.fail_on_error_flag.is_on:
            namespaces += self.watched_namespaces
            objects += selectors.equal_to(pods.labels)
        return self.coverage_with(namespaces, objects)

    def _selector(self, text: str) -> Selector:
        """Reads a label selector from a JSON argument of the registration probe."""
        try:
            return selectors.read(Field(self.resource, self._readiness.path, json.loads(text)))
        except ValueError:
            raise self._readiness.error("must end with two selectors in JSON") from None

    def empty_configuration(self, kind: str, name: str) -> Edit:
        """Adds a webhook configuration with no `webhooks`, which the operator fills in.

        The release then owns the object, so an uninstall removes it.
        """
        return self.new_object(kind, name)

    def new_object(self, kind: str, name: str, **fields: object) -> Edit:
        """Adds an object of the admissionregistration group, with the operator's labels."""
        annotations = {ORIGINAL_NAME: self.original_name} if name != self.original_name else {}
        if filename := self.resource.annotation(HELM_FILENAME).as_str():
            annotations[HELM_FILENAME] = filename
        metadata = {"name": name, "labels": self.resource.labels, "annotations": annotations}
        content = {
            "apiVersion": f"{kinds.ADMISSION_GROUP}/v1",
            "kind": kind,
            "metadata": {key: value for key, value in metadata.items() if value},
            **fields,
        }
        return Edit("add", self.resource.sibling(content))
