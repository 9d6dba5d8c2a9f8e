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
    """A workload's pod template. For a Pod, that is the object itself."""
    template = resource.root
    for key in TEMPLATE_PATHS[resource.kind]:
        template /= key
    return template


class Mount(NamedTuple):
    """A Secret in one of a pod's volumes, with the paths where containers mount that volume.

    `required_keys` are the Secret's keys that `items` or a `subPath` names.
    """

    secret: str
    volume: str
    paths: list[str]
    required_keys: list[str]
    optional: bool


class Workload:
    """An object that runs pods. `pod` is the pod spec, and `containers` has init containers too."""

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
        """The pods' labels, and not the workload's."""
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
        return [
            port for container in self.containers for port in (container.field / "ports").items()
        ]

    @property
    def replicas(self) -> int:
        """`spec.replicas`, or 1 where it is not set."""
        return (self.resource / "spec" / "replicas").integer(1)

    @cached_property
    def mounts(self) -> list[Mount]:
        """The Secrets in the pod's volumes, including projected ones."""
        found = []
        all_mounts = [
            mount
            for container in self.containers
            for mount in (container.field / "volumeMounts").items()
        ]
        for volume in (self.pod / "volumes").items():
            name = volume.as_str("name")
            volume_mounts = [mount for mount in all_mounts if mount.as_str("name") == name]
            paths = [mount.as_str("mountPath") for mount in volume_mounts]
            sub_paths = [mount.as_str("subPath") for mount in volume_mounts if mount / "subPath"]
            for holder in (volume, *(volume / "projected" / "sources").items()):
                source = holder / "secret"
                if secret := source.as_str("secretName") or source.as_str("name"):
                    keys = [item.as_str("key") for item in (source / "items").items()]
                    optional = bool((source / "optional").value)
                    found.append(Mount(secret, name, paths, keys + sub_paths, optional))
        return found

    def required_keys(self, secret: str) -> set[str]:
        """The keys of a Secret that the pod names in `items`, a `subPath` or a `secretKeyRef`.

        Without such a key the pod may not start, and for a `subPath` the kubelet mounts an empty
        directory in the file's place. To be safe, optional references count too.
        """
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
        """The names of the ConfigMaps that the pod uses in a volume or in its environment."""
        sources = []
        for volume in (self.pod / "volumes").items():
            sources += [
                source / "configMap"
                for source in (volume, *(volume / "projected" / "sources").items())
            ]
        for container in self.containers:
            sources += [source / "configMapRef" for source in (container.field / "envFrom").items()]
            sources += [
                variable / "valueFrom" / "configMapKeyRef" for variable in container.env.values()
            ]
        return {source.as_str("name") for source in sources if source}


class Container:
    """One container of a workload, with its flags and the profile that recognises it."""

    def __init__(self, workload: Workload, field: Field, profiles: Profiles) -> None:
        self.workload = workload
        self.field = field
        self.name = field.as_str("name")
        self.flags = Flags(field)
        self.args = [arg.as_str() for arg in self.flags.args]
        flag_names = {flag.name for flag in self.flags.all}
        self.profile: Profile = profiles.for_container(field.as_str("image"), flag_names, self.args)
        if registers := self.profile.registers:
            # Such an operator's flags are edited, so they are read again exactly as it reads them.
            self.flags = Flags(field, self.profile.boolean_flags)
            self.flags.stop_after(registers.enabled_flag or registers.name_flag)

    @cached_property
    def env(self) -> dict[str, Field]:
        """The entries of `env`, by name."""
        return {entry.as_str("name"): entry for entry in (self.field / "env").items()}

    @property
    def env_values(self) -> dict[str, str]:
        """Each environment variable's value, which is empty if it has `valueFrom`."""
        return {name: entry.as_str("value") for name, entry in self.env.items()}

    @property
    def configured_names(self) -> set[str]:
        """The names of the webhook configurations that the container is told to manage.

        Its profile lists the flags and environment variables that hold such a name.
        """
        keys = self.profile.name_keys
        return {self.setting(key) or self.env_values.get(key, "") for key in keys} - {""}

    def setting(self, flag: str, default: str = "") -> str:
        """A flag's value with `$(NAME)` filled in. What the render cannot tell stays as it is."""
        value = self.flags.value(flag, default)
        return re.sub(r"\$\((?P<name>\w+)\)", self._expand, value) if "$(" in value else value

    def _expand(self, reference: re.Match[str]) -> str:
        """The value for one `$(NAME)`, or that text itself if the render does not show it."""
        if variable := self.env.get(reference["name"]):
            if variable / "value":
                return variable.as_str("value")
            if variable.as_str("valueFrom", "fieldRef", "fieldPath") == "metadata.namespace":
                return self.workload.namespace or reference[0]
        return reference[0]
