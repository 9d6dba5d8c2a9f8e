"""Whatever reads the old Secret or trusts the old CA: followed to the new one, or refused."""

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
from postrender.rules.cert_manager.sources import CA, CertificateSource, Refusal, Serving, new_key

_NAMES_NO_SECRET = {"labels", "matchLabels", "selector", "volumeMounts", "subjects", "roleRef"}


def _references(workload: Workload, secret: str) -> Iterator[Field]:
    """The fields that name the Secret, in a volume or for one variable."""
    names = []
    for volume in (workload.pod / "volumes").items():
        names.append(volume / "secret" / "secretName")
        names += [each / "secret" / "name" for each in (volume / "projected" / "sources").items()]
    for container in workload.containers:
        names += [v / "valueFrom" / "secretKeyRef" / "name" for v in container.env.values()]
    return (name for name in names if name.as_str() == secret)


def _followed(release: Release, own: Serving, gone: list[Resource]) -> Iterator[Field]:
    for resource, workload in release.workloads.items():
        if resource not in gone and release.namespace_of(resource) in (own.namespace, ""):
            yield from _references(workload, own.name)


def repointed(release: Release, own: Serving, new_name: str, gone: list[Resource]) -> list[Edit]:
    """Points each volume and environment variable that names the old Secret to the new one."""
    edits = []
    for name in _followed(release, own, gone):
        resource = name.resource
        if resource.kind in ("Job", "Pod") and not hooks.is_hook(resource):
            raise Refusal(f"{resource.title} reads the Secret, and cannot be changed")
        if release.host.runs_hooks and _runs_first(resource):
            raise Refusal(f"the hook {resource.title} needs the Secret before it would be issued")
        source = resource.at(name.path[:-1])
        if way := _read_once(release.workloads[resource], own, source):
            raise Refusal(f"{resource.title} reads it {way}, where a renewal never arrives")
        edits += name.update(new_name)
        keyed = [source] if "secretKeyRef" in source.path else (source / "items").items()
        for key in (each / "key" for each in keyed):
            edits += key.update(new_key(own, key.as_str()))
        if not keyed:
            files = [{"key": new_key(own, key), "path": key} for key in own.keys]
            if any(file["key"] != file["path"] for file in files):
                edits += (source / "items").update(files)
    return edits


def _runs_first(resource: Resource) -> bool:
    is_presync = "PreSync" in resource.annotation(hooks.ARGO_HOOK).as_comma_list()
    return is_presync or not {"pre-install", "pre-upgrade"}.isdisjoint(hooks.events(resource))


def _read_once(reader: Workload, own: Serving, source: Field) -> str:
    if reader.is_job or hooks.is_hook(reader.resource):
        return ""
    if "secretKeyRef" in source.path:
        return "" if own.keys.get(source.as_str("key")) == CA else "into a variable"
    volumes = {mount.volume for mount in reader.mounts if mount.secret == own.name}
    uses = [
        (container.field, use)
        for container in reader.containers
        for use in (container.field / "volumeMounts").items()
        if use.as_str("name") in volumes
    ]
    if any(use.as_str("subPath") or use.as_str("subPathExpr") for _, use in uses):
        return "through a subPath"
    ends = ["initContainers" in c.path and c.as_str("restartPolicy") != "Always" for c, _ in uses]
    return "only in an init container" if ends and all(ends) else ""


def require_no_others(
    release: Release, supply: CertificateSource, serving: list[Serving], gone: list[Resource]
) -> None:
    configurations = (each for each in supply.holders if each.kind in kinds.CONFIGURATIONS)
    if any(release.profile_of(each).fixed_secret_names for each in configurations):
        raise Refusal("the server, or a tool of its vendor, reads the Secret by its name")
    if supply.secrets:
        own = CertificateSet(supply.secrets, [bundle.field for bundle in supply.bundles])
        for secret in cert_sets.dependants(release, own):
            raise Refusal(f"the old CA has also signed {secret.title}")
    known = {(f.resource, f.path) for each in serving for f in _followed(release, each, gone)}
    known |= {(bundle.field.resource, bundle.field.path) for bundle in supply.bundles}
    authorities = _spellings(supply)
    needles = [text.encode() for text in (*supply.names, *authorities)]
    others = [r for r in release.resources if r not in gone and r.kind != kinds.CRD]
    others = [resource for resource in others if resource.may_contain(*needles)]
    others = [r for r in others if r.group != kinds.RBAC_GROUP or not _is_for_tests(r)]
    shared = {r.name for r in (*others, *gone) if r.kind != "Secret"}
    for field in (field for resource in others for field in resource.root.strings()):
        if (field.resource, field.path) in known:
            continue
        where = f"{field.resource.title} at {dotted(field.path)}"
        if any(text in field.as_str() for text in authorities):
            raise Refusal(f"the old CA is also trusted by {where}")
        if any(_reads(field, name, name in shared) for name in supply.names):
            raise Refusal(f"the Secret is also read by {where}, in a way that cannot be followed")


def _is_for_tests(resource: Resource) -> bool:
    events = hooks.events(resource)
    return bool(events) and all(event.startswith("test") for event in events)


def _spellings(supply: CertificateSource) -> set[str]:
    """The old CA as base64, and a line from the middle of it as it stands in PEM text."""
    found = set()
    for field, _ in supply.bundles:
        lines = (content_of(field) or b"").decode(errors="replace").splitlines()
        if len(lines) > 2:
            found |= {field.text(), lines[len(lines) * 2 // 3]}
    return {text for text in found if len(text) > 32}


def _reads(field: Field, secret: str, has_namesakes: bool) -> bool:
    """Where other objects have the Secret's name too, only the words around it can tell."""
    text, path = field.as_str(), field.path
    found = re.search(rf"(?<![\w.-]){re.escape(secret)}(?![\w.-])", text)
    if not found or not _NAMES_NO_SECRET.isdisjoint(map(str, path)):
        return False
    if path == ("metadata", "name") or path[-3:-2] == ("volumes",):
        return False
    if not has_namesakes:
        return True
    resource = field.resource
    around = [*map(str, path[-3:]), text[: found.start()].rpartition("\n")[2]]
    if path[-1] == "value":
        around.append(resource.at((*path[:-1], "name")).as_str())
    elif "resourceNames" in path:
        around += resource.at((*path[:-2], "resources")).as_str_list()
    elif isinstance(path[-1], int) and path[-1]:
        around.append(str(resource.at((*path[:-1], path[-1] - 1)).value).partition("=")[0])
    return "secret" in " ".join(around).lower().replace(secret, "")
