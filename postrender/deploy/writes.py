"""Each kind of write that postrender makes to a cluster, with its precondition.

`request` is pure. It is asked when the plan is made, and again with what is read just before the
write. It gives None where the precondition does not hold.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from postrender.analysis import certificates, keys, ownership
from postrender.analysis.ownership import KEEP, KEPT_FOR_ROLLBACK
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.deploy.reading import Target
from postrender.kube import argo, managers
from postrender.kube.managers import owner_of
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.manifests import data
from postrender.manifests.data import KeyPath

Owner = tuple[str, str]


class Request(NamedTuple):
    """`content` is a merge patch."""

    method: Literal["PATCH", "DELETE"]
    content: dict[str, Any] = {}  # noqa: RUF012


def _is_kept_for_rollback(found: Resource) -> bool:
    return KEPT_FOR_ROLLBACK.items() <= found.annotations.items()


def _is_marked_to_stay(found: Resource) -> bool:
    by_helm = found.annotation(KEEP).word() == "keep"
    by_argo = {"Prune=false", "Delete=false"} & {*found.annotation(argo.SYNC_OPTIONS).commas()}
    return bool(by_argo) or (by_helm and not _is_kept_for_rollback(found))


@dataclass(frozen=True)
class TakeOver:
    """Marks an object as the release's, so that Helm adopts it. `services` are an operator's."""

    target: Target
    owner: Owner
    services: Sequence[ServiceRef] = ()

    verbs = "take over", "took over"
    condition = "no release owns it, and it points at this release only"

    @property
    def subject(self) -> str:
        maker = "operator has registered" if self.services else "hook has made"
        return f"{self.target.title}, which this release's {maker}"

    def request(self, found: Resource, now: Release) -> Request | None:
        if any(owner_of(found)) or not ownership.goes_only_to(found, self.services):
            return None
        name, namespace = self.owner
        if not self.services and namespace not in (ownership.pointed_at(found) or {namespace}):
            return None
        marks = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
        kept = {} if found.annotation(KEEP) else KEPT_FOR_ROLLBACK
        labels = {"app.kubernetes.io/managed-by": "Helm"}
        return Request("PATCH", {"metadata": {"labels": labels, "annotations": marks | kept}})


@dataclass(frozen=True)
class LetGo:
    """Takes the mark off again, so that Helm deletes an object which an upgrade drops."""

    target: Target
    owner: Owner

    verbs = "let Helm delete", "let Helm delete"
    condition = "it is this release's, and postrender had marked it to stay"

    @property
    def subject(self) -> str:
        return f"{self.target.title}, which the render drops"

    def request(self, found: Resource, now: Release) -> Request | None:
        if not _is_kept_for_rollback(found) or owner_of(found) != self.owner:
            return None
        return Request("PATCH", {"metadata": {"annotations": dict.fromkeys(KEPT_FOR_ROLLBACK)}})


class Place(NamedTuple):
    """A field of a webhook, or with no `webhook` of the object."""

    webhook: str
    path: KeyPath

    @classmethod
    def of(cls, found: Field) -> "Place":
        """A webhook goes by its name, since its position may change."""
        if found.path[0] != "webhooks":
            return cls("", found.path)
        return cls(found.resource.at(found.path[:2]).word("name"), found.path[2:])

    def field_in(self, found: Resource) -> Field | None:
        if not self.webhook:
            return found.at(self.path)
        own = (each for each in (found / "webhooks").items() if each.word("name") == self.webhook)
        return next((found.at(each.path + self.path) for each in own), None)


class Claim(NamedTuple):
    """`whose` claims on that place are to end."""

    place: Place
    whose: Literal["helm", "others"]


@dataclass(frozen=True)
class EndClaims:
    """Server-side apply goes by who claims a field. Ending a claim changes no value."""

    target: Target
    owner: Owner
    claims: Sequence[Claim]
    stops_injection: bool = False

    verbs = "end", "ended"
    condition = "it is this release's"

    @property
    def subject(self) -> str:
        ended = (
            f"another writer's claim on {claim.place.path[-1]}, which the render changes,"
            if claim.whose == "others"
            else "Helm's claim on the CA, so that it stays until the new one arrives,"
            for claim in self.claims
        )
        injection = ["cert-manager's injection"] if self.stops_injection else []
        return f"{' and '.join([*dict.fromkeys(ended), *injection])} in {self.target.title}"

    def request(self, found: Resource, now: Release) -> Request | None:
        content = found.data
        for claim in self.claims:
            whose = managers.helm_claims if claim.whose == "helm" else managers.rival_claims
            for path in whose(held) if (held := claim.place.field_in(found)) else ():
                content = data.without(content, path)
        if content is found.data or owner_of(found) != self.owner:
            return None
        metadata = {"managedFields": content["metadata"]["managedFields"]}
        if self.stops_injection:
            metadata["annotations"] = {certificates.INJECT_FROM: None}
        return Request("PATCH", {"metadata": metadata})


@dataclass(frozen=True)
class DropWebhooks:
    """Server-side apply leaves half of an entry of which another writer claims a part."""

    target: Target
    owner: Owner
    names: Sequence[str]

    verbs = "remove", "removed"
    condition = "it is this release's, and another writer claims a part of the entry"

    @property
    def subject(self) -> str:
        return f"{', '.join(self.names)}, which the render drops, from {self.target.title}"

    def request(self, found: Resource, now: Release) -> Request | None:
        entries = (found / "webhooks").items()
        gone = [e for e in entries if e.word("name") in self.names and managers.rival_claims(e)]
        if not gone or owner_of(found) != self.owner:
            return None
        return Request("PATCH", {"webhooks": [each.value for each in entries if each not in gone]})


@dataclass(frozen=True)
class Restore:
    """Puts back what was filled in at run time, the moment that Helm has emptied it.

    In the render it would be stored with the revision, and a rollback would write it when stale.
    """

    target: Target
    owner: Owner
    # As JSON, and the last that was seen. A Secret's is never printed.
    patch: str = field(default="", repr=False)

    verbs = "put back", "put back"
    condition = "it is this release's, and Helm has emptied it"

    @property
    def subject(self) -> str:
        return f"what was filled into {self.target.title} at run time"

    def seeing(self, found: Resource) -> "Restore":
        if not _is_filled(found):
            return self
        key = "data" if found.kind == "Secret" else "webhooks"
        patch = {key: (found / key).value}
        if _is_kept_for_rollback(found):
            patch["metadata"] = {"annotations": KEPT_FOR_ROLLBACK}
        return replace(self, patch=json.dumps(patch))

    def request(self, found: Resource, now: Release) -> Request | None:
        if _is_filled(found) or not self.patch or owner_of(found) != self.owner:
            return None
        return Request("PATCH", json.loads(self.patch))


@dataclass(frozen=True)
class RestoreCA(Restore):
    """The same for caBundles. `patch` has the last CA that was seen in each of the `places`."""

    places: Sequence[Place] = ()

    def _seen(self, found: Resource) -> list[tuple[Field | None, str]]:
        known = json.loads(self.patch) if self.patch else [""] * len(self.places)
        return list(zip((place.field_in(found) for place in self.places), known, strict=True))

    def seeing(self, found: Resource) -> "Restore":
        known = [now.text() if now and keys.is_real(now) else ca for now, ca in self._seen(found)]
        return replace(self, patch=json.dumps(known))

    def request(self, found: Resource, now: Release) -> Request | None:
        content = found.data
        for place, ca in self._seen(found):
            if place is not None and ca and keys.is_blank(place):
                content = data.with_value(content, place.path, ca)
        if content is found.data or owner_of(found) != self.owner:
            return None
        key = "webhooks" if found / "webhooks" else "spec"
        return Request("PATCH", {key: content[key]})


def _is_filled(found: Resource) -> bool:
    values = keys.certificate_values(found)
    return bool((found / "webhooks").items()) or any(map(keys.is_real, values))


@dataclass(frozen=True)
class Delete:
    """A configuration that a `successor` replaces, that goes for a `reason`, or is orphaned."""

    target: Target
    owner: Owner
    services: Sequence[ServiceRef]
    successor: str = ""
    reason: str = ""

    verbs = "delete", "deleted"

    @property
    def subject(self) -> str:
        why = f"{self.successor} replaces" if self.successor else self.reason
        return f"{self.target.title}, which {why or 'called only the removed release'}"

    @property
    def condition(self) -> str:
        then = f", and {self.successor} has its CA" if self.successor else ", which are gone"
        return "it is no other release's and calls only this one's Services" + then * (
            not self.reason
        )

    @property
    def reads(self) -> list[Target]:
        if self.successor:
            return [self.target._replace(name=self.successor)]
        return [Target(builtin.SERVICES, *service[:2]) for service in self.services]

    def is_ours(self, found: Resource) -> bool:
        return (
            bool((found / "webhooks").items())
            and ownership.goes_only_to(found, self.services)
            and not ownership.is_foreign(found, self.owner)
            and (bool(self.successor) or not _is_marked_to_stay(found))
        )

    def request(self, found: Resource, now: Release) -> Request | None:
        if self.successor:
            new = [w for c in now.find(found.kind, self.successor) for w in now.webhooks_of[c]]
            is_due = bool(new) and all(keys.is_real(w.client / "caBundle") for w in new)
        else:
            is_due = bool(self.reason) or not now.of_kind("Service")
        return Request("DELETE") if is_due and self.is_ours(found) else None


Write = TakeOver | LetGo | EndClaims | DropWebhooks | Restore | Delete
