"""Anything that runs pods, with its containers and the Secrets that they mount."""

import re
from functools import cached_property
from typing import NamedTuple

from postrender.kube.flags import Flags
from postrender.kube.resource import Field, Resource
from postrender.profiles.facts import Profile
from postrender.profiles.matching import Profiles

_TEMPLATE = ("spec", "template")
TEMPLATE_PATHS: dict[str, tuple[str, ...]] = {
    "Deployment": _TEMPLATE,
    "StatefulSet": _TEMPLATE,
    "DaemonSet": _TEMPLATE,
    "ReplicaSet": _TEMPLATE,
    "ReplicationController": _TEMPLATE,
    "Job": _TEMPLATE,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    "Pod": (),
}


def template_of(resource: Resource) -> Field:
    template = resource.root
    for key in TEMPLATE_PATHS[resource.kind]:
        template /= key
    return template


class Mount(NamedTuple):
    secret: str
    volume: str
    paths: list[str]
    required_keys: list[str]
    optional: bool


class Workload:
    def __init__(self, resource: Resource, namespace: str, profiles: Profiles) -> None:
        self.resource = resource
        self.namespace = namespace
        self.template = template_of(resource)
        self.pod = self.template / "spec"
        self.containers = [
            Container(self, field, profiles)
            for key in ("containers", "initContainers")
            for field in (self.pod / key).items()
        ]

    @cached_property
    def labels(self) -> dict[str, str]:
        return (self.template / "metadata" / "labels").as_str_map()

    @property
    def service_account(self) -> str:
        named = self.pod.as_str("serviceAccountName") or self.pod.as_str("serviceAccount")
        return named or "default"

    @property
    def is_job(self) -> bool:
        return self.resource.kind in ("Job", "CronJob")

    @property
    def ports(self) -> list[Field]:
        return [port for c in self.containers for port in (c.field / "ports").items()]

    @cached_property
    def mounts(self) -> list[Mount]:
        found = []
        uses = [use for c in self.containers for use in (c.field / "volumeMounts").items()]
        for volume in (self.pod / "volumes").items():
            name = volume.as_str("name")
            own = [use for use in uses if use.as_str("name") == name]
            paths = [use.as_str("mountPath") for use in own]
            sub_paths = [use.as_str("subPath") for use in own if use / "subPath"]
            for holder in (volume, *(volume / "projected" / "sources").items()):
                source = holder / "secret"
                if secret := source.as_str("secretName") or source.as_str("name"):
                    keys = [item.as_str("key") for item in (source / "items").items()]
                    optional = bool((source / "optional").value)
                    found.append(Mount(secret, name, paths, keys + sub_paths, optional))
        return found

    def required_keys(self, secret: str) -> set[str]:
        """The keys without which the pod does not start, or starts with a folder for a file."""
        keys = {
            key for mount in self.mounts if mount.secret == secret for key in mount.required_keys
        }
        for container in self.containers:
            for variable in container.env.values():
                source = variable / "valueFrom" / "secretKeyRef"
                if source.as_str("name") == secret:
                    keys.add(source.as_str("key"))
        return keys

    @cached_property
    def config_maps(self) -> set[str]:
        sources = []
        for volume in (self.pod / "volumes").items():
            sources += [
                s / "configMap" for s in (volume, *(volume / "projected" / "sources").items())
            ]
        for container in self.containers:
            sources += [s / "configMapRef" for s in (container.field / "envFrom").items()]
            sources += [v / "valueFrom" / "configMapKeyRef" for v in container.env.values()]
        return {source.as_str("name") for source in sources if source}


class Container:
    def __init__(self, workload: Workload, field: Field, profiles: Profiles) -> None:
        self.workload = workload
        self.field = field
        self.name = field.as_str("name")
        self.flags = Flags(field)
        self.args = [word.as_str() for word in self.flags.args]
        flag_names = {flag.name for flag in self.flags.all}
        self.profile: Profile = profiles.for_container(field.as_str("image"), flag_names, self.args)
        if registers := self.profile.registers:
            self.flags = Flags(field, self.profile.boolean_flags)
            self.flags.stop_after(registers.enabled_flag or registers.name_flag)

    @cached_property
    def env(self) -> dict[str, Field]:
        return {entry.as_str("name"): entry for entry in (self.field / "env").items()}

    @property
    def env_values(self) -> dict[str, str]:
        """Each variable's value, which is empty where it comes from elsewhere."""
        return {name: entry.as_str("value") for name, entry in self.env.items()}

    @property
    def configured_names(self) -> set[str]:
        """The configurations that its flags and variables name, as far as its profile knows."""
        keys = self.profile.name_keys
        return {self.setting(key) or self.env_values.get(key, "") for key in keys} - {""}

    def setting(self, flag: str, default: str = "") -> str:
        """A flag's value with `$(NAME)` filled in. What the render cannot tell stays as it is."""
        value = self.flags.value(flag, default)
        return re.sub(r"\$\((\w+)\)", self._expand, value) if "$(" in value else value

    def _expand(self, reference: re.Match[str]) -> str:
        if variable := self.env.get(reference[1]):
            if variable / "value":
                return variable.as_str("value")
            if variable.as_str("valueFrom", "fieldRef", "fieldPath") == "metadata.namespace":
                return self.workload.namespace or reference[0]
        return reference[0]
