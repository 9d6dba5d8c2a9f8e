"""Points whatever reads the old Secret to the new one, and refuses where that is not possible."""

import re
from collections.abc import Iterator

from postrender.analysis.certificates import cert_sets
from postrender.analysis.certificates.cert_sets import CertificateSet
from postrender.analysis.certificates.pem_fields import content_of
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.workloads import Workload
from postrender.manifests.data import dotted
from postrender.rules.cert_manager.declarations import CannotConvert
from postrender.rules.cert_manager.sources import CA, CertificateSource, ServingSecret, new_key

# Fields under these keys never refer to a Secret, whatever name they hold.
_KEYS_WITHOUT_SECRETS = {"labels", "matchLabels", "selector", "volumeMounts", "subjects", "roleRef"}


def _references(workload: Workload, secret: str) -> Iterator[Field]:
    """The fields of a pod that name the Secret, in a volume or an environment variable."""
    names = []
    for volume in (workload.pod / "volumes").items():
        names.append(volume / "secret" / "secretName")
        names += [each / "secret" / "name" for each in (volume / "projected" / "sources").items()]
    for container in workload.containers:
        names += [
            variable / "valueFrom" / "secretKeyRef" / "name" for variable in container.env.values()
        ]
    return (name for name in names if name.as_str() == secret)


def _all_references(
    release: Release, secret: ServingSecret, dropped: list[Resource]
) -> Iterator[Field]:
    """The fields that name the Secret, in every workload of its namespace that is not dropped."""
    for resource, workload in release.workloads.items():
        if resource not in dropped and release.namespace_of(resource) in (secret.namespace, ""):
            yield from _references(workload, secret.name)


def point_to_new_secret(
    release: Release, secret: ServingSecret, new_name: str, dropped: list[Resource]
) -> list[Edit]:
    """Points each volume and environment variable that names the old Secret to the new one.

    Volumes map cert-manager's keys to the file names that the server already reads. Raises
    CannotConvert if a reader is a plain Job or Pod, is a hook that runs before the Secret is
    issued, would miss a renewal, or needs a key that cert-manager does not write.
    """
    edits = []
    for name in _all_references(release, secret, dropped):
        resource = name.resource
        if resource.kind in ("Job", "Pod") and not hooks.is_hook(resource):
            raise CannotConvert(f"{resource.title} reads the Secret, and cannot be changed")
        if release.host.runs_hooks and _is_early_hook(resource):
            raise CannotConvert(
                f"the hook {resource.title} needs the Secret before it would be issued"
            )
        reference = resource.at(name.path[:-1])
        if how := _why_renewal_is_missed(release.workloads[resource], secret, reference):
            raise CannotConvert(f"{resource.title} reads it {how}, where a renewal never arrives")
        edits += name.update(new_name)
        key_selectors = (
            [reference] if "secretKeyRef" in reference.path else (reference / "items").items()
        )
        for key in (each / "key" for each in key_selectors):
            edits += key.update(new_key(secret, key.as_str()))
        if not key_selectors:
            files = [{"key": new_key(secret, key), "path": key} for key in secret.keys]
            if any(file["key"] != file["path"] for file in files):
                edits += (reference / "items").update(files)
    return edits


def _is_early_hook(resource: Resource) -> bool:
    """Whether this is a hook that runs before the release's ordinary objects are applied."""
    is_presync = "PreSync" in resource.annotation(hooks.ARGO_HOOK).as_comma_list()
    return is_presync or not {"pre-install", "pre-upgrade"}.isdisjoint(hooks.events(resource))


def _why_renewal_is_missed(reader: Workload, secret: ServingSecret, reference: Field) -> str:
    """How a long-running pod reads the Secret, as a phrase, if it would miss a renewal, or "".

    Reading only the CA's certificate into an environment variable is allowed.
    """
    if reader.is_job or hooks.is_hook(reader.resource):
        return ""
    if "secretKeyRef" in reference.path:
        return (
            "" if secret.keys.get(reference.as_str("key")) == CA else "into an environment variable"
        )
    volumes = {mount.volume for mount in reader.mounts if mount.secret == secret.name}
    mounts = [
        (container.field, mount)
        for container in reader.containers
        for mount in (container.field / "volumeMounts").items()
        if mount.as_str("name") in volumes
    ]
    if any(mount.as_str("subPath") or mount.as_str("subPathExpr") for _, mount in mounts):
        return "through a subPath"
    if mounts and all(_exits_before_start(container) for container, _ in mounts):
        return "only in an init container"
    return ""


def _exits_before_start(container: Field) -> bool:
    """Whether this is an init container, and not a native sidecar."""
    return "initContainers" in container.path and container.as_str("restartPolicy") != "Always"


def require_no_other_readers(
    release: Release,
    source: CertificateSource,
    serving: list[ServingSecret],
    dropped: list[Resource],
) -> None:
    """Raises if anything that the conversion does not edit relies on the old Secret or CA."""
    configurations = (each for each in source.trusting_objects if each.kind in kinds.CONFIGURATIONS)
    if any(release.profile_of(each).fixed_secret_names for each in configurations):
        raise CannotConvert("the server, or a tool of its vendor, reads the Secret by its name")
    if source.secrets:
        certificates = CertificateSet(source.secrets, [bundle.field for bundle in source.bundles])
        if signed := cert_sets.other_secrets_signed_by(release, certificates):
            raise CannotConvert(f"the old CA has also signed {signed[0].title}")
    handled = {
        (field.resource, field.path)
        for each in serving
        for field in _all_references(release, each, dropped)
    }
    handled |= {(bundle.field.resource, bundle.field.path) for bundle in source.bundles}
    ca_texts = _ca_search_texts(source)
    needles = [text.encode() for text in (*source.secret_names, *ca_texts)]
    others = [
        resource
        for resource in release.resources
        if resource not in dropped and resource.kind != kinds.CRD
    ]
    others = [resource for resource in others if resource.may_contain(*needles)]
    others = [
        resource
        for resource in others
        if resource.group != kinds.RBAC_GROUP or not hooks.is_test(resource)
    ]
    other_names = {resource.name for resource in (*others, *dropped) if resource.kind != "Secret"}
    for field in (field for resource in others for field in resource.root.strings()):
        if (field.resource, field.path) in handled:
            continue
        where = f"{field.resource.title} at {dotted(field.path)}"
        if any(text in field.as_str() for text in ca_texts):
            raise CannotConvert(f"the old CA is also trusted by {where}")
        if any(_refers_to_secret(field, name, name in other_names) for name in source.secret_names):
            raise CannotConvert(
                f"the Secret is also read by {where}, in a way that cannot be followed"
            )


def _ca_search_texts(source: CertificateSource) -> set[str]:
    """Texts that reveal a copy of the old CA: its base64 form, and one line of its PEM form."""
    found = set()
    for field, _ in source.bundles:
        lines = (content_of(field) or b"").decode(errors="replace").splitlines()
        if len(lines) > 2:
            found |= {field.text(), lines[len(lines) * 2 // 3]}
    return {text for text in found if len(text) > 32}


def _refers_to_secret(field: Field, secret: str, name_is_shared: bool) -> bool:
    """Whether a string field refers to the Secret of this name.

    If other objects have that name too, it counts only where "secret" appears in its context.
    """
    text, path = field.as_str(), field.path
    found = re.search(rf"(?<![\w.-]){re.escape(secret)}(?![\w.-])", text)
    if not found or not _KEYS_WITHOUT_SECRETS.isdisjoint(map(str, path)):
        return False
    if path == ("metadata", "name") or path[-3:-2] == ("volumes",):
        return False
    if not name_is_shared:
        return True
    resource = field.resource
    # The context is the last keys of the path, and what precedes the name on its line.
    context = [*map(str, path[-3:]), text[: found.start()].rpartition("\n")[2]]
    if path[-1] == "value":
        # An environment variable: add its name.
        context.append(resource.at((*path[:-1], "name")).as_str())
    elif "resourceNames" in path:
        # An RBAC rule: add its resources.
        context += resource.at((*path[:-2], "resources")).as_str_list()
    elif isinstance(path[-1], int) and path[-1] > 0:
        # An item of a list such as `args`: add the flag before it.
        context.append(str(resource.at((*path[:-1], path[-1] - 1)).value).partition("=")[0])
    return "secret" in " ".join(context).lower().replace(secret, "")
