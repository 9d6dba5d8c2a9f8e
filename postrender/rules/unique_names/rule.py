"""Gives each webhook configuration a name of its own namespace, so that installs cannot collide.

A configuration is renamed only when the render shows that its controller will follow:

- the name reaches the controller by a flag, a variable or a ConfigMap key;
- or cert-manager finds the object by annotation;
- or the CA is in the render, and nothing in the release may write the object.

It keeps its name where the change could do harm on the way in or out: when a hook supplies its CA,
or holds a certificate that is made at render time; when it is a hook itself or has no rules; when
its server may read it and is not told the name; when hooks are hidden and only a ConfigMap tells
the name; when it fails closed on the CA injector's own pods; and when mutations would run in
another order.

References are followed by the meaning of their field, RBAC `resourceNames` included. Objects that
merely share the name keep it. `postrender/original-name` records the old name, and the new one is
always derived from that. Where an operator registers the configuration itself, the release gains an
empty one under the new name, so that uninstall removes it.

Under `postrender helm`, a release that is already deployed keeps the names that it has. Whatever
another install holds gets a name of its own, ClusterRoles and their bindings too. Elsewhere a
release that already runs under the chart's names should skip this rule.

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

from postrender.analysis import references, serving_installs
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.references import Mention
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds, naming
from postrender.kube.resource import KEEP_NAME, Resource
from postrender.rules.base import rule
from postrender.rules.unique_names import (
    cluster_names,
    overlap,
    rename_evidence,
    renaming,
    transition,
)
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
HAZARDS = (SHARED, REFUSED)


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
        new = _new_name(release, name, options)
        if isinstance(new, Problem):
            yield new
        elif new != name.current:
            wanted[name.current] = new
    found = references.mentions(release, wanted) if wanted else {}
    objections = {
        current: objection
        for current, new in wanted.items()
        if (objection := _objection(release, names[current], new, found.get(current, []), options))
    }
    if options.evidence == "strict":
        renames = {current: new for current, new in wanted.items() if current not in objections}
        deployed = {c for c in renames if transition.deployed_name(release, names[c]) == renames[c]}
        objections |= rename_evidence.reordered(release, renames, deployed)
    for current, new in wanted.items():
        name = names[current]
        if new in names:
            reason = "another configuration already has the new name"
            yield _refused(name, Objection(reason, "Set unique-names.pattern.")).warning_if(True)
        elif current not in objections:
            reason = "another install would take over the webhook configuration's name"
            edits = renaming.edits_for(release, name, new, found.get(current, []))
            notes = list(transition.notes(release, name))
            is_minor = not _rename_pays(release, name)
            yield Fix(SHARED, name.field, reason, edits, notes, is_minor=is_minor)
        elif not current.endswith(f".{_namespace(release, name)}"):
            is_expected = _is_expected(release, name, options)
            yield _refused(name, objections[current]).warning_if(is_expected)
    # An operator needs its permissions also while its webhook is off.
    if names or (release.live and serving_installs.switched_off(release)):
        yield from cluster_names.plan(release, options.scope, options.pattern)


def _new_name(release: Release, name: Name, options: Options) -> str | Problem:
    live, deployed = release.live, transition.deployed_name(release, name)
    keeps_names = live and live.is_upgrade and not options.rename_existing
    if keeps_names and not transition.is_held(release, name, deployed or name.current):
        return deployed or name.current
    if any(
        release.profile_of(each).namespaced_names or each.annotation(KEEP_NAME)
        for each in name.configurations
    ):
        return name.current
    namespace = _namespace(release, name)
    if not kinds.is_namespace_name(namespace):
        problem = "names no valid namespace" if namespace else "does not tell its namespace"
        message = f"Not renamed: the input {problem}."
        return REFUSED.at(name.field, message, "Pass --namespace.").warning_if(True)
    is_taken = transition.is_held(release, name, name.original)
    return naming.from_pattern(options.pattern, name.original, namespace, is_taken=is_taken)


def _objection(
    release: Release, name: Name, new: str, mentions: list[Mention], options: Options
) -> Objection | None:
    deployed = transition.deployed_name(release, name)
    if deployed == new:
        return None
    # Such a release never ran under the old name, so no way back leads there.
    is_second = not deployed and transition.is_held(release, name, name.current)
    # With the live certificate kept, a new name gets no other CA than the old one had.
    force = options.force or bool(deployed) or is_second
    objection = rename_evidence.objection(release, name, mentions, force=force)
    if objection or options.evidence == "lenient" or is_second:
        return objection
    return rename_evidence.transition_objection(release, name, mentions, force=force)


def _rename_pays(release: Release, name: Name) -> bool:
    """Where nothing would stop the takeover, or where a second install would then work."""
    host, namespace = release.host, _namespace(release, name)
    if name.operators or any(map(hooks.is_hook, name.configurations)):
        return True
    if f"-{namespace}-" in name.current:
        return False
    others = [each for each in release.analysis(cluster_names.others) if not hooks.is_hook(each)]
    shared = [each for each in others if f"-{namespace}" not in each.name]
    is_applied_blindly = not host.runs_hooks or host.repeats_install_hooks
    if not (shared and is_applied_blindly):
        return not shared
    # A chart whose other cluster-wide names are fixed too can be installed only once.
    is_vouched = any(release.profile_of(each).safe_to_close for each in name.configurations)
    return is_vouched or all(map(_is_named_after_its_release, shared))


def _is_named_after_its_release(resource: Resource) -> bool:
    """By Helm's convention, as RELEASE-CHART. A release that is named like its chart hides it."""
    instance = resource.labels.get("app.kubernetes.io/instance", "")
    chart = resource.labels.get("app.kubernetes.io/name", "")
    return bool(instance) and instance != chart and instance in resource.name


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


RULE = rule(
    ID,
    __doc__,
    plan,
    (*HAZARDS, *cluster_names.HAZARDS, *transition.HAZARDS, *overlap.HAZARDS),
    Options,
)
