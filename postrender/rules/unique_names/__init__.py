"""Gives each webhook configuration a name of its own namespace, so that installs cannot collide.

A configuration is renamed only when the render shows that its controller will follow:

- the name reaches the controller by a flag, a variable or a ConfigMap key;
- or cert-manager finds the object by annotation;
- or the CA is in the render, and nothing in the release may write the object.

It keeps its name where the change could do harm on the way in or out: when a hook supplies its CA,
when it is a hook itself or has no rules, when its server may read it and is not told the name, and
when hooks are hidden and only a ConfigMap tells the name.

References are followed by the meaning of their field, RBAC `resourceNames` included. Objects that
merely share the name keep it. `postrender/original-name` records the old name, and the new one is
always derived from that. Where an operator registers the configuration itself, the release gains an
empty one under the new name, so that uninstall removes it.

Under `postrender helm`, a release that is already deployed keeps the names that it has.

```diff
 apiVersion: admissionregistration.k8s.io/v1
 kind: ValidatingWebhookConfiguration
 metadata:
-  name: heron
+  name: heron-marsh
   annotations:
     cert-manager.io/inject-ca-from: marsh/heron
+    postrender/original-name: heron
 webhooks:
   - name: nests.birds.example
     clientConfig: {service: {name: heron, namespace: marsh}}
     rules: [{apiGroups: [birds.example], resources: [nests], operations: [CREATE]}]
```
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from postrender.analysis import certificates, closing, ownership, references
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds, naming
from postrender.kube.resource import KEEP_NAME, ORIGINAL_NAME, Edit, Field, Resource
from postrender.rules.base import rule
from postrender.rules.unique_names import cluster_names, rename_evidence
from postrender.rules.unique_names.rename_evidence import Name

ID = "unique-names"
SHARED = Hazard(
    "shared-name",
    "warning",
    "A second install would take over this webhook configuration.",
    cause="Webhook configurations are cluster-wide, and this name does not depend on the "
    "namespace.",
    repair="Render through postrender, or give each install its own name in the chart's values.",
)
REFUSED = Hazard(
    "rename-refused",
    "info",
    "A configuration keeps its shared name, since a rename is not safe.",
    cause="Something may look for the old name, or the new object could be left without its CA.",
    repair="Install the chart once per cluster, or give each install its own name in the chart's "
    "values.",
)
OLD_NAME = Hazard(
    "old-name-remains",
    "info",
    "The configuration under the old name may stay behind.",
    cause="kubectl does not prune, and an operator that is killed does not deregister.",
    repair="Once the new configuration works, delete the old one with the command in the finding.",
)
OLD_BLOCKS = Hazard(
    "old-name-blocks",
    "warning",
    "A fail-closed configuration stays behind under the old name.",
    cause="The release never owned the old configuration, so nothing removes it.",
    repair="Once the new pods run, delete it with the command in the finding. `postrender helm` "
    "does that itself.",
)
CA_GAP = Hazard(
    "rename-ca-gap",
    "info",
    "A renamed, fail-closed webhook has no CA until its controller fills it.",
    cause="A new configuration starts with no caBundle, and the old pods do not know its name.",
    repair="On a running release pass --skip unique-names, or deploy with `postrender helm`, which "
    "keeps the name.",
)

_RESTART = "postrender/renamed"
_ROLLBACK_STOPS = Objection(
    "a rollback to the deployed revision would stop at a conflict on its Secret, and leave the new "
    "name behind to reject requests",
    "After this upgrade, set unique-names.renameExisting=true on another. To roll back past this "
    "one, pass --force-conflicts.",
)


class Options(NamedTuple):
    pattern: Annotated[
        str,
        "The new name. One over 253 characters is shortened with a hash.",
        naming.pattern_problem,
    ] = "{name}-{namespace}"
    scope: Annotated[
        Literal["webhooks", "cluster"],
        "With `cluster`, ClusterRoles and their bindings are renamed too. Bindings outside "
        "the release are not followed.",
    ] = "webhooks"
    force: Annotated[bool, "Rename a configuration whose certificate comes with the render."] = (
        False
    )
    evidence: Annotated[
        Literal["strict", "lenient"],
        "With `lenient`, rename also where a rollback or a partial sync could then do harm.",
    ] = "strict"
    rename_existing: Annotated[
        bool,
        "Under `postrender helm`, rename the configurations of a release that is already deployed. "
        "They take their live CA with them.",
    ] = False


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    names = _names(release)
    wanted: dict[str, str] = {}
    for name in names.values():
        if any(release.profile_of(c).namespaced_names for c in name.configurations):
            continue
        if any(c.annotation(KEEP_NAME) for c in name.configurations):
            continue
        namespace = _namespace(release, name)
        if not kinds.is_namespace_name(namespace):
            problem = "names no valid namespace" if namespace else "does not tell its namespace"
            message = f"Not renamed: the input {problem}."
            yield REFUSED.at(name.field, message, "Pass --namespace.").warning_if(True)
            continue
        new = naming.from_pattern(options.pattern, name.original, namespace)
        if not options.rename_existing:
            new = _deployed_name(release, name) or new
        if new != name.current:
            wanted[name.current] = new
    found = references.mentions(release, wanted) if wanted else {}
    for current, new in wanted.items():
        name, mentions = names[current], found.get(current, [])
        if new in names:
            reason = "another configuration already has the new name"
            yield _refused(name, Objection(reason, "Set unique-names.pattern.")).warning_if(True)
        elif not options.rename_existing and any(
            ownership.rename_would_outlive_rollback(release, each) for each in name.operators
        ):
            yield _refused(name, _ROLLBACK_STOPS)
        elif objection := _objection(release, name, new, mentions, options):
            if not current.endswith(f".{_namespace(release, name)}"):
                yield _refused(name, objection).warning_if(_is_expected(release, name, options))
        else:
            reason = "another install would take over the webhook configuration's name"
            edits = _rename(release, name, new, mentions)
            yield Fix(SHARED, name.field, reason, edits, list(_notes(release, name)))
    if names:
        yield from cluster_names.plan(release, options.scope, options.pattern)


def _deployed_name(release: Release, name: Name) -> str:
    """The name under which the live release holds it. One that it does not own may change."""
    if (live := release.live) is None:
        return ""
    held = [c for c in live.stored.configurations if c.original_name == name.original]
    return held[0].name if held else ""


def _objection(
    release: Release, name: Name, new: str, mentions: list[Mention], options: Options
) -> Objection | None:
    deployed = _deployed_name(release, name)
    # With the live certificate kept, a new name gets no other CA than the old one had.
    force = options.force or bool(deployed)
    objection = rename_evidence.objection(release, name, mentions, force=force)
    if objection or options.evidence == "lenient" or deployed == new:
        return objection
    return rename_evidence.transition_objection(release, name, mentions)


def _refused(name: Name, objection: Objection) -> Problem:
    message = f"Not renamed, so a second install would take it over: {objection.reason}."
    return REFUSED.at(name.field, message, objection.remedy)


def _is_expected(release: Release, name: Name, options: Options) -> bool:
    """Whether the user asked for the rename, or a profile says that the operator needs it."""
    is_asked = options._replace(evidence="strict") != Options()
    vouched = any(release.profile_of(each).safe_to_close for each in name.configurations)
    return is_asked or vouched or bool(name.operators)


def _names(release: Release) -> dict[str, Name]:
    names: dict[str, Name] = {}
    for configuration in release.configurations:
        if name := configuration.name:
            names.setdefault(name, Name(name, [], [])).configurations.append(configuration)
    for operator in release.operators:
        names.setdefault(operator.name, Name(operator.name, [], [])).operators.append(operator)
    return names


def _namespace(release: Release, name: Name) -> str:
    services = [w.service for c in name.configurations for w in release.webhooks_of[c] if w.service]
    named = {service.namespace for service in (*services, *(op.service for op in name.operators))}
    return release.namespace or (named.pop() if len(named) == 1 else "")


def _rename(release: Release, name: Name, new: str, mentions: list[Mention]) -> list[Edit]:
    edits = []
    for configuration in name.configurations:
        edits += (configuration / "metadata" / "name").update(new)
        edits += configuration.annotation(ORIGINAL_NAME).update(name.original)
    for operator in name.operators:
        edits += [
            edit._replace(action="update") if edit.action == "set" else edit
            for edit in operator.name_flag.set(new)
        ]
        edits += operator.resource.annotation(ORIGINAL_NAME).update(name.original)
        edits += ownership.missing_configurations(release, operator, new)
    flags = {(op.resource, op.name_flag.field.path) for op in name.operators}
    for mention in mentions:
        field = mention.field
        if mention.meaning == "grant":
            edits += _regrant(field, new)
        elif mention.meaning == "setting" and (field.resource, field.path) not in flags:
            edits += references.rewritten(mention, new)
            edits += _restart_readers(release, field.resource, new)
    return edits


def _regrant(entry: Field, new: str) -> list[Edit]:
    grant = (entry.resource / "rules").items()[int(entry.path[1])]
    if {kinds.plural(kind) for kind in kinds.CONFIGURATIONS}.issuperset(
        (grant / "resources").words()
    ):
        return entry.update(new)
    # The rule also covers other objects, which keep the old name.
    return [] if new in (grant / "resourceNames").words() else (grant / "resourceNames").append(new)


def _readers(release: Release) -> dict[tuple[str, str], list[Field]]:
    templates = defaultdict(list)
    for resource, workload in release.workloads.items():
        if resource.kind in ("Job", "Pod"):
            continue
        for name in workload.config_maps:
            templates[release.namespace_of(resource), name].append(workload.template)
    return templates


def _restart_readers(release: Release, resource: Resource, new: str) -> list[Edit]:
    """A running pod does not notice a changed ConfigMap, and would keep to the old name."""
    if resource.kind != "ConfigMap":
        return []
    key = f"{_RESTART}-{naming.digest(new)}"
    templates = release.analysis(_readers).get((release.namespace_of(resource), resource.name), [])
    return [
        edit for pod in templates for edit in (pod / "metadata" / "annotations" / key).update(new)
    ]


def _notes(release: Release, name: Name) -> Iterator[Problem]:
    if (live := release.live) is None:
        yield _leftover(release, name)
        yield from map(ownership.note, name.operators)
    elif live.kinds_read.issuperset(name.kinds) and (live.keeps_values or name.operators):
        # The host removes what stays behind, and the live CA moves with the name.
        return
    elif any(operator.name == name.current for operator in live.stored.operators):
        yield _leftover(release, name)
    elif _deployed_name(release, name) != name.current:
        return
    if any(
        certificates.is_placeholder(release, webhook.client / "caBundle")
        and (webhook.fails_closed or not closing.objection(release, webhook))
        for configuration in name.rendered
        for webhook in release.webhooks_of[configuration]
    ):
        yield CA_GAP.at(
            name.field,
            "If this release is running, the renamed configuration has no CA until its controller "
            "fills it in, and rejects requests until then. That can take until new pods are up.",
            "To keep the name, pass --skip unique-names. `postrender helm` keeps it unasked.",
        )


def _leftover(release: Release, name: Name) -> Problem:
    registered = not name.configurations and any(op.fails_closed for op in name.operators)
    hooked = [w for c in name.configurations if hooks.is_hook(c) for w in release.webhooks_of[c]]
    if registered or any(webhook.fails_closed for webhook in hooked):
        problem = OLD_BLOCKS.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind and can "
            "block requests, because it fails closed and the release did not own it.",
            "Once the new pods run: kubectl delete --ignore-not-found",
        )
    else:
        problem = OLD_NAME.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind when it is "
            "applied without pruning, or when a self-registering operator did not exit cleanly.",
            "Once the new one works, and unless another install uses the old: kubectl delete "
            "--ignore-not-found",
        )
    return problem.step(*ownership.kubectl_names(name.kinds, name.current))


RULE = rule(
    ID,
    __doc__,
    plan,
    Options,
    (SHARED, REFUSED, OLD_NAME, OLD_BLOCKS, CA_GAP, cluster_names.STILL_SHARED, cluster_names.KEPT),
)
