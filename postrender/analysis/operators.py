"""Operators that register their webhook at run time, so that it exists only as flags."""

from typing import Any

from postrender.kube import kinds, selectors
from postrender.kube.resource import HELM_FILENAME, ORIGINAL_NAME, Edit, Field
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Coverage, RequestRule, ServiceRef
from postrender.kube.workloads import Container


class Operator:
    """Flags are addressed by their role in the profile's `registers`, such as `nameFlag`."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.workload = container.workload
        self.resource = container.workload.resource
        self.facts: dict[str, Any] = container.profile["registers"]
        self.name = self.setting("nameFlag")
        namespace = self.setting("serviceNamespaceFlag")
        if not namespace or "$(" in namespace:
            namespace = self.workload.namespace
        self.service = ServiceRef(namespace, self.setting("serviceFlag"))

    def flag(self, role: str) -> str:
        return str(self.facts.get(role, ""))

    def setting(self, role: str) -> str:
        flag = self.flag(role)
        return self.container.setting(flag, self.facts.get("defaults", {}).get(flag, ""))

    def field(self, role: str) -> Field:
        return self.container.flags.field(self.flag(role))

    def has(self, role: str) -> bool:
        return self.container.flags.get(self.flag(role)) is not None

    def is_on(self, role: str) -> bool:
        return self.container.flags.is_on(self.flag(role))

    def set(self, role: str, value: str) -> list[Edit]:
        return self.container.flags.set(self.flag(role), value)

    @property
    def enabled(self) -> bool:
        return not self.flag("enabledFlag") or self.is_on("enabledFlag")

    @property
    def fails_closed(self) -> bool:
        return self.is_on("failOnErrorFlag")

    @property
    def kinds(self) -> tuple[str, ...]:
        return kinds.CONFIGURATIONS if self.is_on("validatingFlag") else (kinds.MUTATING,)

    @property
    def original_name(self) -> str:
        return self.resource.annotation(ORIGINAL_NAME).word() or self.name

    def coverage(self, namespaces: Selector, objects: str) -> Coverage:
        """A selector that cannot be read is taken to match everything."""
        rule = RequestRule(("",), self.facts.get("resources", ("pods",)), ("CREATE",))
        return Coverage((rule,), namespaces, selectors.parse(objects) or ())

    @property
    def current_coverage(self) -> Coverage:
        namespaces = selectors.parse_pairs(self.setting("namespaceSelectorFlag"))
        return self.coverage(namespaces or (), self.setting("objectSelectorFlag"))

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
