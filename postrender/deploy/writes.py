"""Each kind of write that postrender makes to a cluster, with its precondition.

Every write has a pure method `request(found, related)`. `found` is the live object, and `related`
holds the other live objects that it needs (`Delete.reads`). It returns the request to send, or None
where the precondition does not hold. It is called when the plan is made, and again with what is
read just before the write.

`verbs`, `subject` and `condition` are the parts of a sentence for the user: "would VERB SUBJECT, if
CONDITION". The helpers in `data` return the same object if they change nothing, so
`content is found.data` means that there is nothing to write.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from postrender.analysis import ownership
from postrender.analysis.certificates import issuance, pem_fields
from postrender.analysis.ownership import KEEP, KEPT_FOR_ROLLBACK
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.reader import ObjectRef
from postrender.kube import argo, managers, selectors
from postrender.kube.managers import owner_of
from postrender.kube.resource import Field, Resource
from postrender.kube.selectors import Selector, Term
from postrender.kube.webhooks import ServiceRef
from postrender.manifests import data
from postrender.manifests.data import KeyPath

# A Helm release's name and namespace.
Owner = managers.ReleaseRef
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# No pod has this label, so the term selects all. It shows who set Fail, and until when.
_UNTIL_RESTART = Term("postrender/fails-closed-until-restart", "DoesNotExist")


class ApiRequest(NamedTuple):
    """What to send to the API server. `content` is a merge patch."""

    method: Literal["PATCH", "DELETE"]
    content: dict[str, Any] = {}  # noqa: RUF012


class Verbs(NamedTuple):
    """A write's verb, for a plan and for a report."""

    present: str
    past: str


def has_our_keep_policy(found: Resource) -> bool:
    """Whether postrender, and not the user or the chart, set `helm.sh/resource-policy: keep`."""
    return KEPT_FOR_ROLLBACK.items() <= found.annotations.items()


def _user_wants_it_kept(found: Resource) -> bool:
    by_helm = found.annotation(KEEP).as_str() == "keep"
    by_argo = {"Prune=false", "Delete=false"} & {
        *found.annotation(argo.SYNC_OPTIONS).as_comma_list()
    }
    return bool(by_argo) or (by_helm and not has_our_keep_policy(found))


@dataclass(frozen=True)
class Adopt:
    """Gives an object Helm's ownership annotations, so that the release can hold it.

    Unless it has a resource policy, it also gets `helm.sh/resource-policy: keep`, or a rollback to
    a revision from before would delete it. `services` are those of the operator that registered it,
    and empty if a hook made it.
    """

    target: ObjectRef
    owner: Owner
    services: Sequence[ServiceRef] = ()

    verbs = Verbs("take over", "took over")
    condition = "no release owns it, and it points at this release only"

    @property
    def subject(self) -> str:
        maker = "operator has registered" if self.services else "hook has made"
        return f"{self.target.title}, which this release's {maker}"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if any(owner_of(found)) or not ownership.calls_only(found, self.services):
            return None
        name, namespace = self.owner
        referenced = ownership.referenced_namespaces(found)
        # Another install's hook may have made an object of the same name.
        if not self.services and referenced and namespace not in referenced:
            return None
        annotations = {
            "meta.helm.sh/release-name": name,
            "meta.helm.sh/release-namespace": namespace,
        }
        if not found.annotation(KEEP):
            annotations |= KEPT_FOR_ROLLBACK
        labels = {"app.kubernetes.io/managed-by": "Helm"}
        return ApiRequest("PATCH", {"metadata": {"labels": labels, "annotations": annotations}})


@dataclass(frozen=True)
class RemoveKeepPolicy:
    """Removes the keep policy that `Adopt` set, so that Helm deletes an object that it drops."""

    target: ObjectRef
    owner: Owner

    verbs = Verbs("let Helm delete", "let Helm delete")
    condition = "it is this release's, and postrender had marked it to stay"

    @property
    def subject(self) -> str:
        return f"{self.target.title}, which the render drops"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if not has_our_keep_policy(found) or owner_of(found) != self.owner:
            return None
        return ApiRequest("PATCH", {"metadata": {"annotations": dict.fromkeys(KEPT_FOR_ROLLBACK)}})


class FieldAddress(NamedTuple):
    """A field of the named webhook or, where `webhook` is empty, of the object itself."""

    webhook: str
    path: KeyPath

    @classmethod
    def of(cls, found: Field) -> "FieldAddress":
        """The address of a field. A webhook goes by its name, since its position may change."""
        if found.path[0] != "webhooks":
            return cls("", found.path)
        webhook_path, path = found.path[:2], found.path[2:]
        return cls(found.resource.at(webhook_path).as_str("name"), path)

    def field_in(self, found: Resource) -> Field | None:
        """The field in that object, or None if the object lacks the webhook."""
        if not self.webhook:
            return found.at(self.path)
        for webhook in (found / "webhooks").items():
            if webhook.as_str("name") == self.webhook:
                return found.at(webhook.path + self.path)
        return None


class OwnedField(NamedTuple):
    """A field, and which of its field managers are meant."""

    address: FieldAddress
    managers: Literal["helm", "others"]


@dataclass(frozen=True)
class ReleaseFieldOwnership:
    """Removes a field manager's ownership of fields, and changes no value.

    Helm's server-side apply then neither conflicts on such a field nor deletes it.
    `stops_injection` also removes cert-manager's annotation, or it would own the field again.
    """

    target: ObjectRef
    owner: Owner
    fields: Sequence[OwnedField]
    stops_injection: bool = False

    verbs = Verbs("end", "ended")
    condition = "it is this release's"

    @property
    def subject(self) -> str:
        ended = [
            f"another field manager's ownership of {each.address.path[-1]}, which Helm changes,"
            if each.managers == "others"
            else "Helm's ownership of the caBundle, so that it stays until the new CA arrives,"
            for each in self.fields
        ]
        if self.stops_injection:
            ended.append("cert-manager's injection")
        return f"{' and '.join(dict.fromkeys(ended))} in {self.target.title}"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        content = found.data
        for address, whose in self.fields:
            entries_of = managers.helm_managers if whose == "helm" else managers.other_managers
            if live_field := address.field_in(found):
                for path in entries_of(live_field):
                    content = data.without(content, path)
        if content is found.data or owner_of(found) != self.owner:
            return None
        metadata = {"managedFields": content["metadata"]["managedFields"]}
        if self.stops_injection:
            metadata["annotations"] = {issuance.INJECT_FROM: None}
        return ApiRequest("PATCH", {"metadata": metadata})


@dataclass(frozen=True)
class RemoveWebhooks:
    """Removes entries from a webhook configuration, which server-side apply cannot do alone.

    Server-side apply would leave half of an entry of which another field manager owns a part. So of
    the entries in `names`, those are removed or, with `only_without_rules`, the ones with no rules.
    """

    target: ObjectRef
    owner: Owner
    names: Sequence[str]
    only_without_rules: bool = False

    verbs = Verbs("remove", "removed")

    @property
    def subject(self) -> str:
        return f"{', '.join(self.names)}, which the render drops, from {self.target.title}"

    @property
    def condition(self) -> str:
        if self.only_without_rules:
            return "it is this release's, and the entry no longer has rules"
        return "it is this release's, and another field manager owns a part of the entry"

    def _should_remove(self, entry: Field) -> bool:
        if entry.as_str("name") not in self.names:
            return False
        if self.only_without_rules:
            return not (entry / "rules").items()
        return bool(managers.other_managers(entry))

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        entries = (found / "webhooks").items()
        remaining = [entry.value for entry in entries if not self._should_remove(entry)]
        if len(remaining) == len(entries) or owner_of(found) != self.owner:
            return None
        return ApiRequest("PATCH", {"webhooks": remaining})


@dataclass(frozen=True)
class Restore:
    """Puts back a Secret's data, or a configuration's webhooks, as soon as Helm has emptied them.

    The server fills those in at run time. If they were in the render, Helm would store them with
    the revision, and a later rollback would write stale values.
    """

    target: ObjectRef
    owner: Owner
    # What to put back, as JSON. A Secret's is never printed.
    remembered: str = field(default="", repr=False)

    verbs = Verbs("put back", "put back")
    condition = "it is this release's, and Helm has emptied it"

    @property
    def subject(self) -> str:
        return f"what was filled into {self.target.title} at run time"

    def remembering(self, found: Resource) -> "Restore":
        """The same write, with this object's values to put back if it has any."""
        if not _is_filled(found):
            return self
        key = "data" if found.kind == "Secret" else "webhooks"
        patch = {key: (found / key).value}
        if has_our_keep_policy(found):
            patch["metadata"] = {"annotations": KEPT_FOR_ROLLBACK}
        return replace(self, remembered=json.dumps(patch))

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if _is_filled(found) or not self.remembered or owner_of(found) != self.owner:
            return None
        return ApiRequest("PATCH", json.loads(self.remembered))


def _is_filled(found: Resource) -> bool:
    """Whether a webhook configuration has any webhook, or a Secret any certificate or key."""
    values = pem_fields.certificate_values(found)
    return bool((found / "webhooks").items()) or any(map(pem_fields.has_content, values))


@dataclass(frozen=True)
class RestoreCA(Restore):
    """Puts back each caBundle that Helm has emptied, or replaced with one of the `placeholders`.

    `remembered` is a JSON list here, with the last CA that was seen in each of the `bundles`.
    """

    bundles: Sequence[FieldAddress] = ()
    placeholders: Sequence[str] = ()

    def _with_remembered(self, found: Resource) -> list[tuple[Field | None, str]]:
        """Each caBundle field of the live object, with the CA that was last seen in it."""
        certificates = json.loads(self.remembered) if self.remembered else [""] * len(self.bundles)
        return list(zip((each.field_in(found) for each in self.bundles), certificates, strict=True))

    def _has_ca(self, bundle: Field) -> bool:
        return pem_fields.has_content(bundle) and bundle.text() not in self.placeholders

    def remembering(self, found: Resource) -> "Restore":
        """The same write, with each CA that this object holds as the one to put back."""
        certificates = [
            bundle.text() if bundle and self._has_ca(bundle) else ca
            for bundle, ca in self._with_remembered(found)
        ]
        return replace(self, remembered=json.dumps(certificates))

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        content = found.data
        for bundle, ca in self._with_remembered(found):
            if bundle is not None and ca and not self._has_ca(bundle):
                content = data.with_value(content, bundle.path, ca)
        if content is found.data or owner_of(found) != self.owner:
            return None
        key = "webhooks" if found / "webhooks" else "spec"
        return ApiRequest("PATCH", {key: content[key]})


@dataclass(frozen=True)
class RestartPods:
    """Replaces a workload's pods as `kubectl rollout restart` does. `time` is in RFC 3339."""

    target: ObjectRef
    owner: Owner
    time: str

    verbs = Verbs("restart", "restarted")
    condition = "it is this release's"

    @property
    def subject(self) -> str:
        return f"{self.target.title}, whose certificate the rollback replaces"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if owner_of(found) != self.owner:
            return None
        template = {"metadata": {"annotations": {_RESTARTED_AT: self.time}}}
        return ApiRequest("PATCH", {"spec": {"template": template}})


@dataclass(frozen=True)
class FailUntilRestart:
    """Sets failurePolicy: Fail on an operator's live webhook, which its next pod overwrites.

    While the deploy restarts the operator, a new pod is then rejected, and does not start
    incomplete. The webhook's selectors gain the terms `namespaces` and `pods`, so that it rejects
    only pods that the operator would have mutated.
    """

    target: ObjectRef
    owner: Owner
    service: ServiceRef
    namespaces: Selector
    pods: Selector

    verbs = Verbs("set", "set")
    condition = "it is this release's, calls only its Service, and fails open"

    @property
    def subject(self) -> str:
        return (
            f"failurePolicy: Fail in {self.target.title}, for the pods that the operator mutates "
            "and until it has restarted"
        )

    @property
    def added_terms(self) -> dict[str, list[dict[str, Any]]]:
        """What is appended to the `matchExpressions` of each selector."""
        return {
            "namespaceSelector": selectors.as_expressions(self.namespaces),
            "objectSelector": selectors.as_expressions((*self.pods, _UNTIL_RESTART)),
        }

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if owner_of(found) != self.owner or not ownership.calls_only(found, [self.service]):
            return None
        content = found.data
        for webhook in (found / "webhooks").items():
            if webhook.as_str("failurePolicy") == "Ignore":
                content = data.with_value(content, (webhook / "failurePolicy").path, "Fail")
                for selector, added in self.added_terms.items():
                    terms = webhook / selector / "matchExpressions"
                    content = data.with_value(content, terms.path, (terms.value or []) + added)
        if content is found.data:
            return None
        return ApiRequest("PATCH", {"webhooks": content["webhooks"]})


@dataclass(frozen=True)
class FailOpenAgain:
    """Takes back a `FailUntilRestart` that no new pod has overwritten."""

    earlier: FailUntilRestart

    verbs = Verbs("put back", "put back")
    condition = "Helm fails, and no new pod has registered it"

    @property
    def target(self) -> ObjectRef:
        return self.earlier.target

    @property
    def subject(self) -> str:
        return f"failurePolicy: Ignore in {self.target.title}"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        content = found.data
        for webhook in (found / "webhooks").items():
            if _UNTIL_RESTART in selectors.read(webhook / "objectSelector"):
                content = data.with_value(content, (webhook / "failurePolicy").path, "Ignore")
                for selector, added in self.earlier.added_terms.items():
                    terms = webhook / selector / "matchExpressions"
                    remaining = list(terms.value or ())
                    # Once each, since the operator may have registered the same term.
                    for term in added:
                        if term in remaining:
                            remaining.remove(term)
                    content = data.with_value(content, terms.path, remaining)
        if content is found.data or owner_of(found) != self.earlier.owner:
            return None
        return ApiRequest("PATCH", {"webhooks": content["webhooks"]})


@dataclass(frozen=True)
class DeletePolicy:
    """Deletes an operator's ValidatingAdmissionPolicy or its binding, which Helm has forgotten."""

    target: ObjectRef
    owner: Owner

    verbs = Verbs("delete", "deleted")
    condition = "it is this release's"

    @property
    def subject(self) -> str:
        return f"{self.target.title}, which a failed deploy had left"

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if owner_of(found) != self.owner or _user_wants_it_kept(found):
            return None
        return ApiRequest("DELETE")


@dataclass(frozen=True)
class Delete:
    """Deletes a webhook configuration that calls only these `services`.

    With a `successor`, that happens once the configuration of that name has its CA. With a
    `reason`, it happens at once. With neither, it happens once the Services are gone.
    """

    target: ObjectRef
    owner: Owner
    services: Sequence[ServiceRef]
    successor: str = ""
    reason: str = ""

    verbs = Verbs("delete", "deleted")

    @property
    def subject(self) -> str:
        why = f"{self.successor} replaces" if self.successor else self.reason
        return f"{self.target.title}, which {why or 'called only the removed release'}"

    @property
    def condition(self) -> str:
        always = "it is no other release's and calls only this one's Services"
        if self.successor:
            return f"{always}, and {self.successor} has its CA"
        return always if self.reason else f"{always}, which are gone"

    @property
    def reads(self) -> list[ObjectRef]:
        """The other objects that the precondition needs."""
        if self.successor:
            return [self.target._replace(name=self.successor)]
        return [ObjectRef(builtin.SERVICES, each.namespace, each.name) for each in self.services]

    def calls_only_our_services(self, found: Resource) -> bool:
        return bool((found / "webhooks").items()) and ownership.calls_only(found, self.services)

    def may_delete(self, found: Resource) -> bool:
        """Whether the object is this release's to delete, be it due yet or not.

        It must call only the `services`, and belong to no other release or deploy tool. A user's
        keep annotation protects it, unless it has a `successor`: the two together would call the
        webhook twice for each request.
        """
        if not self.calls_only_our_services(found) or ownership.is_foreign(found, self.owner):
            return False
        if owner_of(found) != self.owner and managers.is_managed_by_another_tool(found):
            return False
        return bool(self.successor) or not _user_wants_it_kept(found)

    def request(self, found: Resource, related: Release) -> ApiRequest | None:
        if self.successor:
            successors = related.find(found.kind, self.successor)
            webhooks = [each for c in successors for each in related.webhooks_of[c]]
            is_due = bool(webhooks) and all(
                pem_fields.has_content(w.client / "caBundle") for w in webhooks
            )
        else:
            is_due = bool(self.reason) or not related.of_kind("Service")
        return ApiRequest("DELETE") if is_due and self.may_delete(found) else None


Write = (
    Adopt
    | RemoveKeepPolicy
    | ReleaseFieldOwnership
    | RemoveWebhooks
    | Restore
    | RestartPods
    | FailUntilRestart
    | FailOpenAgain
    | DeletePolicy
    | Delete
)
