"""The writes that postrender makes to a cluster before Helm applies a render."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from postrender.analysis import certificates, ownership
from postrender.analysis.certificates import INJECT_FROM
from postrender.analysis.release import Live, Release
from postrender.cluster.kubectl import Kubectl, target_of
from postrender.kube import hooks, managers
from postrender.kube.managers import owner_of
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import same_place
from postrender.manifests import data
from postrender.manifests.data import KeyPath

_SHARED_FIELDS = ("failurePolicy", "namespaceSelector", "objectSelector")


class Patch(NamedTuple):
    """`purpose` is a phrase such as `take over KIND/NAME`."""

    target: str
    purpose: str
    form: str
    content: Any

    def apply(self, kubectl: Kubectl) -> None:
        flags = [f"--type={self.form}", f"--patch={json.dumps(self.content)}"]
        kubectl.run(["patch", *flags, "--field-manager=postrender", "--", self.target])


def before_helm(release: Release, live: Live) -> list[Patch]:
    """What Helm needs in order to apply the final render."""
    return _takeovers(release, live) + (_released_claims(release, live) if live.server_side else [])


def _takeovers(release: Release, live: Live) -> list[Patch]:
    """An operator's own registration, which the release is about to own."""
    name, namespace = live.owner
    marks = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {
            "meta.helm.sh/release-name": name,
            "meta.helm.sh/release-namespace": namespace,
        },
    }
    return [
        Patch(
            target_of(found),
            f"take over {found.title}, which this release's operator has registered",
            "merge",
            {"metadata": marks},
        )
        for operator in release.operators
        for kind in operator.kinds
        if name and release.find(kind, operator.name) and not live.stored.find(kind, operator.name)
        for found in live.objects.find(kind, operator.name)
        if not any(owner_of(found))
        and ownership.calls_only(live.objects, found, [operator.service])
    ]


def _released_claims(release: Release, live: Live) -> list[Patch]:
    """Server-side apply goes by who claims a field. Ending a claim changes no value."""
    fields = [webhook.field / key for webhook in release.webhooks for key in _SHARED_FIELDS]
    fields += [bundle.field for bundle in release.analysis(certificates.bundles)]
    ended: dict[Resource, dict[KeyPath, str]] = defaultdict(dict)
    for field in fields:
        holder = field.resource
        if hooks.is_hook(holder) or not live.stored.find(holder.kind, holder.name):
            continue
        current, key = same_place(field, live.now(holder)), field.path[-1]
        if not current or data.same(current.value, field.value):
            continue
        rivals = managers.rival_claims(current)
        if field:
            purpose = f"let the render change {key}, which another writer has set,"
            ended[current.resource] |= dict.fromkeys(rivals, purpose)
            injection = current.resource.annotation(INJECT_FROM)
            if rivals and key == "caBundle" and injection and not holder.annotation(INJECT_FROM):
                # cert-manager would claim the field again at once.
                ended[current.resource][injection.path] = "stop cert-manager's injection"
        elif key == "caBundle" and not rivals and _is_replaced_later(field, current):
            purpose = "keep the old CA until the new one arrives"
            ended[current.resource] |= dict.fromkeys(managers.helm_claims(current), purpose)
    return [_without_claims(found, claims) for found, claims in ended.items() if claims]


def _is_replaced_later(bundle: Field, current: Field) -> bool:
    """A webhook with a URL may rely on the system's CAs instead."""
    return certificates.is_real(current) and bool(
        bundle.resource.at((*bundle.path[:-1], "service"))
    )


def _without_claims(found: Resource, claims: dict[KeyPath, str]) -> Patch:
    operations = []
    for claim in claims:
        if claim[1] == "managedFields":
            # The entries may have moved since they were read.
            manager = (*claim[:3], "manager")
            expected = found.at(manager).value
            operations.append({"op": "test", "path": data.pointer(manager), "value": expected})
        operations.append({"op": "remove", "path": data.pointer(claim)})
    purpose = f"{' and '.join(dict.fromkeys(claims.values()))} in {found.title}"
    return Patch(target_of(found), purpose, "json", operations)
