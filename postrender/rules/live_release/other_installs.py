"""Reports cluster-scoped objects that belong to another install, and that were not renamed."""

from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.rules.fail_closed import deregistration
from postrender.rules.live_release.hazards import TAKEN, UNREGISTERED


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Reports each ClusterRole, binding or webhook configuration that another install owns.

    That stops a first install, and an upgrade that would apply the other install's
    ClusterRoleBinding. With Helm's `--take-ownership` it is not reported.
    """
    wanted = {
        (each.kind, each.name): (each.root, ownership.referenced_namespaces(each))
        for each in release.of_kind("ClusterRole", "ClusterRoleBinding", *kinds.CONFIGURATIONS)
    }
    for operator in release.operators:
        place = operator.name_flag.field, {operator.service.namespace}
        wanted |= {(kind, operator.configuration_name): place for kind in operator.kinds}
    for (kind, name), (field, namespaces) in wanted.items():
        other_install = ownership.other_owner(live, kind, name, namespaces)
        if other_install and not live.apply.takes_ownership:
            # Where the release already shares it, an upgrade does no new harm. But to apply a
            # binding would take the other install's permissions away.
            takes_binding = kind == "ClusterRoleBinding" and _is_applied(release, field.resource)
            yield TAKEN.at(
                field,
                f"The {kind} {name} belongs to {other_install}, and was not given another name.",
                "Use another release name. To take it all the same, pass Helm's --take-ownership.",
            ).fatal_if(takes_binding or not live.is_upgrade)
    yield from _old_pod_deletes_shared_name(release, live)


def _is_applied(release: Release, resource: Resource) -> bool:
    """Whether an upgrade applies the object, as it does all but install-only hooks."""
    return not hooks.is_hook(resource) or release.host.reruns(resource)


def _old_pod_deletes_shared_name(release: Release, live: Live) -> Iterator[Outcome]:
    """Warns where a renamed operator's old pod will delete another install's webhook configuration.

    An operator that fails open deletes the one with its name on exit, whoever it belongs to.
    """
    renamed = {operator.original_name: operator for operator in release.operators}
    for old in live.deployed.release.operators:
        new = renamed.get(old.original_name)
        other_install = ownership.other_owner(
            live, old.kinds[0], old.configuration_name, {old.service.namespace}
        )
        is_at_risk = (
            other_install
            and not old.fails_closed
            and new
            and new.configuration_name != old.configuration_name
        )
        if (
            new
            and is_at_risk
            and deregistration.may_deregister(release, new, old.configuration_name)
        ):
            yield UNREGISTERED.at(
                new.resource.root,
                f"As it ends, the old pod deletes {old.configuration_name}, which belongs to "
                f"{other_install}.",
                "Restart that operator once this one's new pod runs.",
            ).warning_if(True)
