"""Adds the namespace to each webhook configuration's name, so that installs cannot collide.

Webhook configurations are cluster-scoped. If two installs of a chart use one name, the second takes
over the first one's webhook. The rule renames a webhook configuration only when the render shows
that it will still get its CA under the new name. One of these has to hold:

- The name reaches the controller through a flag, an environment variable or a ConfigMap key.
- cert-manager finds the object by its annotation.
- The CA is in the render, and nothing in the release may write the object.

The name stays where a rename could do harm during an upgrade, a rollback or an uninstall:

- A hook supplies the CA, or holds a certificate that is generated at render time.
- The webhook configuration is itself a hook, or has no rules.
- Its server may read it, and nothing passes the name to that server.
- Hooks are hidden, and only a ConfigMap has the name.
- It fails closed on the CA injector's pods.
- Mutating webhooks would be called in another order.

References to the name are updated too, including RBAC `resourceNames`. Other objects that merely
have the same name keep it. The annotation `postrender/original-name` records the chart's name, and
the new name is always derived from that. Where an operator registers the webhook configuration
itself, the release gains an empty one under the new name, so that uninstall removes it.

Under `postrender helm`, a release that is already deployed keeps the names that it has. An object
whose name another install already uses is renamed, and that includes ClusterRoles and their
bindings. Anywhere else postrender cannot see the cluster, so a release that already runs under the
chart's names should skip this rule.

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

from postrender.analysis import deployed, references, serving_installs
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
from postrender.rules.unique_names.rename_evidence import NameGroup

ID = "unique-names"
SHARED = Hazard(
    "shared-name",
    "warning",
    "A second install would take over this webhook configuration.",
    cause="Webhook configurations are cluster-scoped, and this name does not depend on the "
    "namespace.",
    repair="Render through postrender, or give each install its own name in the chart's values.",
)
REFUSED = Hazard(
    "rename-refused",
    "info",
    "A webhook configuration keeps its shared name, since a rename is not safe.",
    cause="Something may look for the old name, or the new object could be left without its CA.",
    repair="Install the chart once per cluster, or give each install its own name in the chart's "
    "values.",
)
HAZARDS = (SHARED, REFUSED)


class Options(NamedTuple):
    pattern: Annotated[
        str,
        "The pattern of the new name. A name over 253 characters is shortened with a hash.",
        naming.pattern_problem,
    ] = "{name}-{namespace}"
    scope: Annotated[
        Literal["webhooks", "cluster"],
        "With `cluster`, ClusterRoles and their bindings are renamed too. Bindings outside "
        "the release are not followed.",
    ] = "webhooks"
    force: Annotated[
        bool, "Rename even a webhook configuration whose certificate comes with the render."
    ] = False
    evidence: Annotated[
        Literal["strict", "lenient"],
        "With `lenient`, rename also where a rollback or a partial sync could then do harm.",
    ] = "strict"
    rename_existing: Annotated[
        bool,
        "Under `postrender helm`, rename the webhook configurations of a release that is already "
        "deployed. They take their live CA with them.",
    ] = False


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    """Renames each webhook configuration where that is safe, then other cluster-scoped objects."""
    groups = _name_groups(release)
    wanted: dict[str, str] = {}
    for group in groups.values():
        new_name = _new_name(release, group, options)
        if isinstance(new_name, Problem):
            yield new_name
        elif new_name != group.current:
            wanted[group.current] = new_name
    mentions = references.mentions(release, wanted) if wanted else {}
    objections = {
        current: objection
        for current, new_name in wanted.items()
        if (
            objection := _objection(
                release, groups[current], new_name, mentions.get(current, []), options
            )
        )
    }
    if options.evidence == "strict":
        renames = {
            current: new_name for current, new_name in wanted.items() if current not in objections
        }
        already_deployed = {
            current
            for current, new_name in renames.items()
            if deployed.configuration_name(release, groups[current].original) == new_name
        }
        objections |= rename_evidence.order_objections(release, renames, already_deployed)
    for current, new_name in wanted.items():
        group = groups[current]
        if new_name in groups:
            reason = "another webhook configuration already has the new name"
            yield _refused(group, Objection(reason, "Set unique-names.pattern.")).warning_if(True)
        elif current not in objections:
            reason = "another install would take over the webhook configuration's name"
            edits = renaming.edits_for(release, group, new_name, mentions.get(current, []))
            notes = list(transition.notes(release, group))
            is_minor = not _rename_helps(release, group)
            yield Fix(SHARED, group.field, reason, edits, notes, is_minor=is_minor)
        elif not current.endswith(f".{_namespace(release, group)}"):
            is_expected = _is_rename_expected(release, group, options)
            yield _refused(group, objections[current]).warning_if(is_expected)
    # An operator needs its permissions also while its webhook is off.
    if groups or (release.live and serving_installs.operators_with_webhook_off(release)):
        yield from cluster_names.plan(release, options.scope, options.pattern)


def _new_name(release: Release, group: NameGroup, options: Options) -> str | Problem:
    """The name that the group should have, or a problem if its namespace is unknown or invalid.

    An upgrade keeps the deployed name, unless another install uses it or `renameExisting` is set.
    Otherwise the current name stays if the profile has `namespacedNames`, or the object has the
    annotation `postrender/keep-name`.
    """
    live = release.live
    deployed_name = deployed.configuration_name(release, group.original)
    keeps_names = live and live.is_upgrade and not options.rename_existing
    if keeps_names and not transition.is_used_by_other_install(
        release, group, deployed_name or group.current
    ):
        return deployed_name or group.current
    if any(
        release.profile_of(each).namespaced_names or each.annotation(KEEP_NAME)
        for each in group.configurations
    ):
        return group.current
    namespace = _namespace(release, group)
    if not kinds.is_namespace_name(namespace):
        problem = "names no valid namespace" if namespace else "does not tell its namespace"
        message = f"Not renamed: the input {problem}."
        return REFUSED.at(group.field, message, "Pass --namespace.").warning_if(True)
    is_taken = transition.is_used_by_other_install(release, group, group.original)
    return naming.from_pattern(options.pattern, group.original, namespace, is_taken=is_taken)


def _objection(
    release: Release, group: NameGroup, new_name: str, mentions: list[Mention], options: Options
) -> Objection | None:
    """Why the group must not get this name under the options' level of evidence, or None."""
    deployed_name = deployed.configuration_name(release, group.original)
    if deployed_name == new_name:
        return None
    # A second install never ran under the old name, so no rollback returns to that name.
    is_second_install = not deployed_name and transition.is_used_by_other_install(
        release, group, group.current
    )
    # With the live certificate kept, a new name gets no other CA than the old one had.
    force = options.force or bool(deployed_name) or is_second_install
    objection = rename_evidence.objection(release, group, mentions, force=force)
    if objection or options.evidence == "lenient" or is_second_install:
        return objection
    return rename_evidence.transition_objection(release, group, mentions, force=force)


def _rename_helps(release: Release, group: NameGroup) -> bool:
    """Whether the rename gains enough for `check` to warn of the shared name.

    It does for a self-registered webhook configuration or a hook, which Helm's ownership check does
    not protect. Otherwise it does if the name lacks `-NAMESPACE-`, and all the other cluster-scoped
    names have the namespace, so that a second install would then work. Argo CD and kubectl have no
    ownership check, so there it is enough that the other names hold the release's name, or that the
    profile has `safeToClose`.
    """
    host, namespace = release.host, _namespace(release, group)
    if group.operators or any(map(hooks.is_hook, group.configurations)):
        return True
    if f"-{namespace}-" in group.current:
        return False
    others = [
        each
        for each in release.analysis(cluster_names.other_cluster_objects)
        if not hooks.is_hook(each)
    ]
    shared = [each for each in others if f"-{namespace}" not in each.name]
    has_no_ownership_check = not host.runs_hooks or host.repeats_install_hooks
    if not (shared and has_no_ownership_check):
        return not shared
    # A chart whose other cluster-wide names are fixed too can be installed only once.
    profile_allows_fail = any(
        release.profile_of(each).safe_to_close for each in group.configurations
    )
    return profile_allows_fail or all(map(_is_named_after_its_release, shared))


def _is_named_after_its_release(resource: Resource) -> bool:
    """Whether the name holds the release's name, as in Helm's convention RELEASE-CHART.

    That cannot be seen for a release that has the same name as its chart.
    """
    instance = resource.labels.get("app.kubernetes.io/instance", "")
    chart = resource.labels.get("app.kubernetes.io/name", "")
    return bool(instance) and instance != chart and instance in resource.name


def _refused(group: NameGroup, objection: Objection) -> Problem:
    message = f"Not renamed, so a second install would take it over: {objection.reason}."
    return REFUSED.at(group.field, message, objection.remedy)


def _is_rename_expected(release: Release, group: NameGroup, options: Options) -> bool:
    """Whether the user asked for the rename, or a profile says that the operator needs it.

    To ask is to give any option but `evidence` a value other than its default. A profile says so by
    `safeToClose`, or by describing an operator that registers its own webhook.
    """
    is_asked = options._replace(evidence="strict") != Options()
    profile_allows_fail = any(
        release.profile_of(each).safe_to_close for each in group.configurations
    )
    return is_asked or profile_allows_fail or bool(group.operators)


def _name_groups(release: Release) -> dict[str, NameGroup]:
    """The release's rendered and self-registered webhook configurations, grouped by name."""
    groups: dict[str, NameGroup] = {}
    for configuration in release.configurations:
        if name := configuration.name:
            groups.setdefault(name, NameGroup(name, [], [])).configurations.append(configuration)
    for operator in release.operators:
        group = groups.setdefault(
            operator.configuration_name, NameGroup(operator.configuration_name, [], [])
        )
        group.operators.append(operator)
    return groups


def _namespace(release: Release, group: NameGroup) -> str:
    """The release's namespace or, if that is unknown, the one namespace of the group's Services."""
    services = [
        webhook.service
        for each in group.configurations
        for webhook in release.webhooks_of[each]
        if webhook.service
    ]
    namespaces = {
        service.namespace
        for service in (*services, *(operator.service for operator in group.operators))
    }
    return release.namespace or (namespaces.pop() if len(namespaces) == 1 else "")


RULE = rule(
    ID,
    __doc__,
    plan,
    (*HAZARDS, *cluster_names.HAZARDS, *transition.HAZARDS, *overlap.HAZARDS),
    Options,
)
