"""`postrender export`: runs the rules on a render, and turns their edits into patches."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.engine.run import Run, finding_for, release_of
from postrender.engine.settings import Settings
from postrender.errors import InputError
from postrender.hazards.hosts import LOST_TARGET, POLICY_APART
from postrender.hosts.export import (
    deployed,
    flux_spec,
    helm_release,
    preconditions,
    previous_export,
)
from postrender.hosts.export.helm_release import HelmRelease
from postrender.hosts.export.partial_run import PatchLimits, run_patchable_fixes
from postrender.hosts.export.patchability import Patchability
from postrender.hosts.export.patches import PatchWriter
from postrender.hosts.export.secret_guard import SecretGuard
from postrender.hosts.export.targets import PatchTargets
from postrender.hosts.export.users_patches import UsersEdits, renderer_index
from postrender.kube import hooks, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import Change, Finding, grouped
from postrender.rules.base import RuleSettings
from postrender.rules.cert_hooks import rule as cert_hooks
from postrender.rules.fail_closed import admission_policy
from postrender.rules.fail_closed.choice import FailClosedSettings
from postrender.rules.unique_names import rule as unique_names


class Export(NamedTuple):
    """The result of an export.

    `content` is a part of a kustomization or of a HelmRelease. With `into`, it has the whole spec.
    """

    content: dict[str, Any]
    changes: list[Change]
    findings: list[Finding]
    # The admission policies and their bindings, which no patch can create.
    policies: list[dict[str, Any]]


def export(
    stream: Stream,
    settings: Settings,
    *,
    for_flux: bool,
    into: Resource | None = None,
    renames: bool = False,
) -> Export:
    """Turns the rules' edits into patches for a kustomization or, with `for_flux`, a HelmRelease.

    `into` is an existing HelmRelease, whose updated spec is returned; no file is written. Its
    objects keep their names unless `renames` is set, and it is an error if they cannot. A fix that
    no patch can make becomes a finding.
    """
    originals = _require_render(stream)
    target = helm_release.read(into, originals) if into else None
    if target and not settings.namespace and kinds.is_namespace_name(target.namespace):
        settings = settings._replace(namespace=target.namespace)
    hides_hooks = not settings.host.shows_hooks or bool(target and not target.shows_hooks)
    # The rules still learn from hooks that the patches cannot reach.
    if hides_hooks:
        settings = settings._replace(host=settings.host._replace(hooks=""))
    chart = release_of(originals, settings)

    # What a previous export did is taken to be running, and must not be undone unnoticed.
    previous_patches = target.exported_patches if target else []
    flags = [operator.fail_on_error_flag.name for operator in chart.operators]
    fail_closed_before = deployed.count_fail_closed(previous_patches, flags)
    live_names = deployed.names_from(previous_patches)
    allow_renames = (
        renames or not target or bool(settings.options[unique_names.ID].get("renameExisting"))
    )
    settings = _settings_for_patches(
        settings, chart, patched_to_fail_closed=set(fail_closed_before), for_flux=for_flux
    )
    settings = deployed.settings_that_keep_names(live_names, settings, allow_renames=allow_renames)

    targets = PatchTargets(originals)
    limits = PatchLimits(
        originals=originals,
        patchability=Patchability(originals, targets, hides_hooks=hides_hooks, for_flux=for_flux),
        secret_guard=SecretGuard(originals),
        users_edits=target.users_edits if target else UsersEdits(),
        kept_names=None if allow_renames else live_names,
    )
    run = run_patchable_fixes(stream, settings, limits)
    tested_paths = _tested_paths(chart, run, limits.patchability)
    writer = PatchWriter(targets, limits.secret_guard, tested_paths)
    dropped = set(run.dropped)
    changed = {
        before: None if after in dropped else after
        for before, after in zip(originals, run.resources, strict=True)
        if after.edited is not None or after in dropped or before in tested_paths
    }

    added_policies = [added for added in run.added if added.kind in admission_policy.KINDS]
    policies = [policy.data for policy in added_policies]
    findings = list(run.findings)
    if added_policies:
        step = finding_for(_policy_step(added_policies[0]), "", settings)
        findings = [*grouped(list(step)), *findings]
    if not for_flux:
        entries = []
        for before, after in changed.items():
            entries += writer.entries(before, after.data if after else None)
        return Export({"patches": entries}, run.changes, findings, policies)

    spec = flux_spec.spec_for(changed, writer, target.users_drift_rules if target else [])
    argo_fields = set(map(data.dotted, flux_spec.ARGO_ANNOTATIONS))
    changes = [change for change in run.changes if change.field not in argo_fields]
    if not target:
        return Export({"spec": spec}, changes, findings, policies)

    if not allow_renames and unique_names.ID in settings.enabled:
        deployed.require_names_kept(live_names, run.resources)
    kustomize = Field(target.spec.resource, (), data.get(spec, ("postRenderers", 0, "kustomize")))
    new_patches = previous_export.read((kustomize / "patches").items())
    fail_closed_after = deployed.count_fail_closed(new_patches, flags)
    problems = [
        *_lost_targets(target, changed),
        *deployed.fail_open_again(fail_closed_before - fail_closed_after, run.release),
    ]
    warnings = [finding for problem in problems for finding in finding_for(problem, "", settings)]
    findings = [*grouped(warnings), *findings]
    return Export({"spec": target.updated(spec)}, changes, findings, policies)


def _tested_paths(
    chart: Release, run: Run, patchability: Patchability
) -> dict[Resource, list[data.KeyPath]]:
    """The fields of each object that other objects' edits depend on, and a patch can test."""
    paths = defaultdict(list)
    for field in preconditions.in_other_objects(chart, run):
        if not patchability.objection(field.resource, field.path):
            paths[field.resource].append(field.path)
    return paths


def _policy_step(policy: Resource) -> Problem:
    """The step that tells the user to deploy the admission policies beside the patches."""
    return POLICY_APART.at(
        (policy.added_before or policy).root,
        f"A patch cannot create {policy.title}. Until it is applied, incomplete pods are admitted.",
        "Run export on the same render and with the same options, but with --format policy and no "
        "--into. Deploy that output beside the release.",
    ).as_manual_step()


def _require_render(stream: Stream) -> list[Resource]:
    """The stream's objects. Raises an InputError unless they look like a rendered chart.

    Any other input would give no patches, and so take away those that a release has.
    """
    found = resources_of(stream)
    if all(each.group.endswith(".fluxcd.io") or each.kind == "Namespace" for each in found):
        contents = "only Flux's own objects, and not their charts" if found else "no object"
        raise InputError(f"{stream.file} holds {contents}; give export what `helm template` prints")
    return found


def _settings_for_patches(
    settings: Settings, chart: Release, *, patched_to_fail_closed: set[str], for_flux: bool
) -> Settings:
    """The settings, adjusted for a host that can only patch the chart's objects.

    `patched_to_fail_closed` has the `Kind/name` of each object that a previous export made fail
    closed.
    """
    options = settings.options
    choice = FailClosedSettings(RuleSettings(settings.enabled, options))
    # With an admission policy the webhook stays at Ignore, and blocks nothing if it is left behind.
    is_requested = choice.is_demanded or choice.flag.select == "pods"
    already_fails_closed = any(
        operator.fails_closed or operator.resource.title in patched_to_fail_closed
        for operator in chart.operators
    )
    # On a host that adopts objects, an operator is made to fail closed only together with a
    # rendered webhook configuration. No patch can create that, so both are left out.
    host = settings.host._replace(
        takes_over=not (is_requested or already_fails_closed), advice="Export with {}"
    )
    # Only a hook brings back a Secret that is gone, and takes the image that Flux gives it later.
    if for_flux and all(map(hooks.is_hook, chart.of_kind("Job"))):
        options = {**options, cert_hooks.ID: {"generator": "keep", **options[cert_hooks.ID]}}
    return settings._replace(host=host, options=options)


def _lost_targets(
    target: HelmRelease, changed: dict[Resource, Resource | None]
) -> Iterator[Problem]:
    """A problem for each of the user's patches that would miss an object after its rename.

    Only later items of `postRenderers` are affected: within one item, kustomize follows a rename.
    """
    for patch in target.users_edits.patches:
        if renderer_index(patch.field) <= target.renderer_index:
            continue
        for before, after in changed.items():
            if (
                after
                and patch.selects(before, before.name)
                and not patch.selects(after, after.name)
            ):
                yield LOST_TARGET.at(
                    patch.field,
                    f"This patch misses {before.title}, which postrender's entry renames first.",
                    f"Give its target the name {after.name}.",
                )
