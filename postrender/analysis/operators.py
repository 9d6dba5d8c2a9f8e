"""Operators that register their webhook at run time, so that it exists only as flags."""

import json
from typing import NamedTuple

from postrender.kube import kinds, selectors
from postrender.kube.resource import HELM_FILENAME, ORIGINAL_NAME, Edit, Field
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Coverage, RequestRule, ServiceRef
from postrender.kube.workloads import Container
from postrender.profiles.facts import Registration

REGISTRAR = "postrender-register"


class OperatorFlag(NamedTuple):
    """One of an operator's flags. It is false when the profile names none for the purpose."""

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
        return self.container.flags.get(self.name) is not None

    @property
    def is_on(self) -> bool:
        return self.container.flags.is_on(self.name)

    def set(self, value: str) -> list[Edit]:
        return self.container.flags.set(self.name, value)


class Registrar(NamedTuple):
    """The last arguments of the probe that `select=pods` adds. The selectors are JSON."""

    draft: str
    name: str
    namespaces: str
    objects: str


class Operator:
    """`name` and `current_coverage` tell what ends up registered, by the flags or by the probe."""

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
        self.probe = container.field / "readinessProbe"
        words = (self.probe / "exec").words("command")
        is_ours = len(words) == 9 and (words[3], words[5]) == (REGISTRAR, self.name_flag.value)
        self.registrar = Registrar(*words[5:]) if is_ours else None
        self.name = self.registrar.name if self.registrar else self.name_flag.value
        namespace = flag(facts.service_namespace_flag).value
        if not namespace or "$(" in namespace:
            namespace = self.workload.namespace
        self.service = ServiceRef(namespace, self.service_flag.value)

    @property
    def fails_closed(self) -> bool:
        return self.fail_on_error_flag.is_on

    @property
    def kinds(self) -> tuple[str, ...]:
        return kinds.CONFIGURATIONS if self.validating_flag.is_on else (kinds.MUTATING,)

    @property
    def original_name(self) -> str:
        return self.resource.annotation(ORIGINAL_NAME).word() or self.name

    def coverage(self, namespaces: Selector, objects: Selector) -> Coverage:
        rule = RequestRule(("",), self.facts.resources, ("CREATE",))
        return Coverage((rule,), namespaces, objects)

    @property
    def current_coverage(self) -> Coverage:
        """A flag's selector that cannot be read is taken to match everything."""
        if self.registrar:
            return self.coverage(*map(self._selector, self.registrar[2:]))
        return self.coverage(
            selectors.parse_pairs(self.namespace_selector_flag.value) or (),
            selectors.parse(self.object_selector_flag.value) or (),
        )

    def _selector(self, text: str) -> Selector:
        try:
            return selectors.read(Field(self.resource, self.probe.path, json.loads(text)))
        except ValueError:
            raise self.probe.error("must end with two selectors in JSON") from None

    def empty_configuration(self, kind: str, name: str) -> Edit:
        """The operator fills in `webhooks`. The release owns it, so uninstall removes it."""
        annotations = {ORIGINAL_NAME: self.original_name} if name != self.original_name else {}
        if filename := self.resource.annotation(HELM_FILENAME).word():
            annotations[HELM_FILENAME] = filename
        metadata = {"name": name, "labels": self.resource.labels, "annotations": annotations}
        content = {
            "apiVersion": f"{kinds.ADMISSION_GROUP}/v1",
            "kind": kind,
            "metadata": {key: value for key, value in metadata.items() if value},
        }
        return Edit("add", self.resource.sibling(content))
