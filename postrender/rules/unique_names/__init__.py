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

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from postrender.analysis import ownership, references
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import KEEP_NAME
from postrender.rules.base import rule
from postrender.rules.unique_names import cluster_names, rename_evidence, renaming, transition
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
            new = transition.deployed_name(release, name) or new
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
            edits = renaming.edits_for(release, name, new, mentions)
            yield Fix(SHARED, name.field, reason, edits, list(transition.notes(release, name)))
    if names:
        yield from cluster_names.plan(release, options.scope, options.pattern)


def _objection(
    release: Release, name: Name, new: str, mentions: list[Mention], options: Options
) -> Objection | None:
    deployed = transition.deployed_name(release, name)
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


RULE = rule(ID, __doc__, plan, Options)
