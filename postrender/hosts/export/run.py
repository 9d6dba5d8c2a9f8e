"""The edits as kustomize patches, for hosts that run no executable."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.engine.run import finding_for, release_of
from postrender.engine.settings import Settings
from postrender.errors import InputError
from postrender.hazards.hosts import LOST_TARGET, POLICY_APART, REOPENED
from postrender.hosts.export import earlier, fragment, helm_release, names, preconditions
from postrender.hosts.export.helm_release import HelmRelease
from postrender.hosts.export.partial_run import Limits, run_within
from postrender.hosts.export.patches import Writer
from postrender.hosts.export.reach import Reach
from postrender.hosts.export.secrecy import Secrecy
from postrender.hosts.export.targets import PatchTargets
from postrender.hosts.export.users_patches import UsersEdits
from postrender.kube import hooks, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Webhook
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import Change, Finding, grouped
from postrender.rules.base import RuleSettings
from postrender.rules.cert_hooks import rule as cert_hooks
from postrender.rules.fail_closed import admission_policy
from postrender.rules.fail_closed.choice import FailClosedSettings
from postrender.rules.unique_names import rule as unique_names


class Export(NamedTuple):
    """`content` is a part of a kustomization or a HelmRelease, or the whole of the one given."""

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
    originals = _require_render(stream)
    target = helm_release.read(into, originals) if into else None
    written = target.written if target else []
    if target and not settings.namespace and kinds.is_namespace_name(target.namespace):
        settings = settings._replace(namespace=target.namespace)
    hides_hooks = not settings.host.shows_hooks or bool(target and not target.shows_hooks)
    # The rules still learn from hooks that the patches cannot reach.
    if hides_hooks:
        settings = settings._replace(host=settings.host._replace(hooks=""))
    chart = release_of(originals, settings)
    flags = [operator.fail_on_error_flag.name for operator in chart.operators]
    closed = earlier.closed(written, flags)
    given = names.given_by(written)
    renames = renames or not target or bool(settings.options[unique_names.ID].get("renameExisting"))
    settings = _for_patches(settings, chart, was_closed=set(closed), for_flux=for_flux)
    settings = names.giving_again(given, settings, renames=renames)

    secrecy, targets = Secrecy(originals), PatchTargets(originals)
    reach = Reach(originals, targets, hides_hooks=hides_hooks, for_flux=for_flux)
    users = target.users if target else UsersEdits()
    limits = Limits(originals, reach, secrecy, users, None if renames else given)
    run = run_within(stream, settings, limits)
    tested = defaultdict(list)
    for field in preconditions.elsewhere(chart, run):
        if not reach.obstacle(field.resource, field.path):
            tested[field.resource].append(field.path)
    writer, dropped = Writer(targets, secrecy, tested), set(run.dropped)
    changed = {
        before: None if after in dropped else after
        for before, after in zip(originals, run.resources, strict=True)
        if after.edited is not None or after in dropped or before in tested
    }
    added = [each for each in run.added if each.kind in admission_policy.KINDS]
    policies = [each.data for each in added]
    steps = [f for each in added[:1] for f in finding_for(_apply_policy(each), "", settings)]
    run = run._replace(findings=[*grouped(steps), *run.findings])
    if not for_flux:
        entries = [e for old, new in changed.items() for e in writer.entries(old, new and new.data)]
        return Export({"patches": entries}, run.changes, run.findings, policies)

    spec = fragment.spec_for(changed, writer, target.users_ignored if target else [])
    changes = [c for c in run.changes if c.field not in map(data.dotted, fragment.ARGO_ONLY)]
    if not target:
        return Export({"spec": spec}, changes, run.findings, policies)
    if not renames and unique_names.ID in settings.enabled:
        names.require(given, run.resources)
    listed = Field(target.spec.resource, (), data.get(spec, ("postRenderers", 0, "kustomize")))
    still_closed = earlier.closed(earlier.read((listed / "patches").items()), flags)
    problems = [*_lost_targets(target, changed), *_reopened(closed - still_closed, run.release)]
    findings = grouped([f for each in problems for f in finding_for(each, "", settings)])
    return Export({"spec": target.updated(spec)}, changes, [*findings, *run.findings], policies)


def _apply_policy(policy: Resource) -> Problem:
    return POLICY_APART.at(
        (policy.anchor or policy).root,
        f"A patch cannot create {policy.title}. Until it is applied, incomplete pods are admitted.",
        "Run export on the same render and with the same options, but with --format policy and no "
        "--into. Deploy that output beside the release.",
    ).step()


def _require_render(stream: Stream) -> list[Resource]:
    """Anything else would give no patches, and so take away those that a release has."""
    found = resources_of(stream)
    if all(each.group.endswith(".fluxcd.io") or each.kind == "Namespace" for each in found):
        held = "only Flux's own objects, and not their charts" if found else "no object"
        raise InputError(f"{stream.file} holds {held}; give export what `helm template` prints")
    return found


def _for_patches(
    settings: Settings, chart: Release, *, was_closed: set[str], for_flux: bool
) -> Settings:
    options = settings.options
    choice = FailClosedSettings(RuleSettings(settings.enabled, options))
    # With an admission policy the webhook stays at Ignore, and blocks nothing if it is left behind.
    is_asked = choice.is_demanded or choice.flag.select == "pods"
    is_closed = any(op.fails_closed or op.resource.title in was_closed for op in chart.operators)
    # On a host that takes objects over, closing an operator and owning its configuration go
    # together. No patch can create that, so both are left out.
    host = settings.host._replace(takes_over=not (is_asked or is_closed), advice="Export with {}")
    # Only a hook brings back a Secret that is gone, and takes the image that Flux gives it later.
    if for_flux and all(map(hooks.is_hook, chart.of_kind("Job"))):
        options = {**options, cert_hooks.ID: {"generator": "keep", **options[cert_hooks.ID]}}
    return settings._replace(host=host, options=options)


def _lost_targets(
    target: HelmRelease, changed: dict[Resource, Resource | None]
) -> Iterator[Problem]:
    """Within one entry, kustomize follows a rename."""
    for patch in (
        each for each in target.users.patches if int(each.field.path[2]) > target.position
    ):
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


def _reopened(titles: Container[str], release: Release) -> Iterator[Problem]:
    """A chart that now closes a webhook itself needs no patch for that."""
    subjects: list[Webhook | Operator] = [*release.webhooks, *release.operators]
    for subject in subjects:
        if subject.resource.title in titles and not subject.fails_closed:
            yield REOPENED.at(
                subject.resource.root,
                "The old patches made a webhook here fail closed, and the new ones leave it open.",
                REOPENED.repair,
            )
