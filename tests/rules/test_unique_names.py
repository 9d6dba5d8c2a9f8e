import pytest

import postrender
from tests.support.manifests import (
    CA,
    HOOK,
    Rendered,
    annotations,
    binding,
    configuration,
    container,
    dump,
    permission,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)
from tests.support.programs import postrender as postrender_command

INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
NEW = "hooks-marsh"


def run(*given, hooks="helm", namespace=None, **options):
    """Renders the objects with only unique-names, and these options of it."""
    options = {f"unique-names.{key}": value for key, value in options.items()}
    return Rendered(
        *given, hooks=hooks, namespace=namespace, only=["unique-names"], options=options
    )


def test_only_true_references_follow():
    result = run(sample("rendered-config"), namespace="ns")
    assert result.names("WebhookConfiguration") == ["spark-operator-ns"] * 2
    assert result.args[-2:] == [
        f"--{kind}-webhook-name=spark-operator-ns" for kind in ("mutating", "validating")
    ]
    assert result.one("ClusterRole")["rules"][1]["resourceNames"] == ["spark-operator-ns"]
    assert {
        *result.names("Deployment"),
        *result.names("ServiceAccount"),
        *result.names("ClusterRole"),
    } == {"spark-operator"}
    assert (
        "kubectl delete --ignore-not-found mutatingwebhookconfiguration/spark-operator "
        in result.message("old-name-remains")
    )
    assert "shared-cluster-objects" in result.ids


def test_a_name_that_is_only_a_flag_is_recorded_on_the_workload_and_derived_anew():
    first = run(sample("cert-jobs"))
    assert annotations(first.one("Deployment")) == {
        "postrender/original-name": "spark-webhook-config"
    }
    assert "-webhook-config-name=spark-webhook-config-spark-operator" in first.args
    assert (
        "-webhook-config-name=spark-webhook-config-other" in run(first.text, namespace="other").args
    )


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"args": ["--webhook-config-name=hooks"]}, {"args": [f"--webhook-config-name={NEW}"]}),
        (
            {"command": ["x", "--mutating-name", "hooks"]},
            {"command": ["x", "--mutating-name", NEW]},
        ),
        ({"args": ["--webhook-configs=a,hooks"]}, {"args": [f"--webhook-configs=a,{NEW}"]}),
        (
            {"env": [{"name": "TARGET", "value": "hooks"}]},
            {"env": [{"name": "TARGET", "value": NEW}]},
        ),
    ],
)
def test_flags_and_variables_are_evidence(kind, fields, expected):
    server = workload(kind=kind)
    container(server).update(fields)
    result = run(configuration(), server, *permission())
    assert result.names("WebhookConfiguration") == [NEW]
    assert expected.items() <= container(result.one(kind)).items()


def test_a_configuration_key_is_followed_and_its_reader_restarted():
    settings = thing(
        "v1",
        "ConfigMap",
        "settings",
        data={"c.yaml": "secretName: hooks\nwebhookConfigName: hooks\n"},
    )
    reader = workload(volumes=[{"name": "c", "configMap": {"name": "settings"}}])
    result = run(configuration(), settings, reader, *permission())
    assert (
        result.one("ConfigMap")["data"]["c.yaml"]
        == f"secretName: hooks\nwebhookConfigName: {NEW}\n"
    )
    assert annotations(result.one("Deployment")["spec"]["template"]) == {
        "postrender/renamed-bcb612b3": NEW
    }


@pytest.mark.parametrize(
    "release",
    [
        [configuration(annotations=INJECT), *permission()],
        [configuration(webhook(bundle=CA))],
        [configuration(webhook(bundle=CA)), *permission(verbs=["get"])],
        [
            configuration(webhook(bundle=CA)),
            workload("--secret-name=hooks", "--dns=hooks.marsh.svc"),
        ],
    ],
)
def test_a_name_that_nothing_looks_for_is_renamed_without_a_reference(release):
    result = run(*release)
    assert result.names("WebhookConfiguration") == [NEW]
    assert {change.resource for change in result.changes} == {"MutatingWebhookConfiguration/hooks"}


@pytest.mark.parametrize(
    ("release", "reason"),
    [
        ([configuration()], "outside the release"),
        (
            [configuration(annotations={"cert-manager.io/inject-ca-from": "none"})],
            "outside the release",
        ),
        ([configuration(), *permission()], "nothing tells"),
        (
            [configuration(annotations=INJECT), *permission(resourceNames=["hooks"])],
            "RBAC names it",
        ),
        ([configuration(webhook(bundle=CA)), binding("cluster-admin")], "nothing tells"),
        (
            [
                configuration(webhook(bundle=CA)),
                *permission(apiGroups=["*"], resources=["*"], verbs=["*"]),
            ],
            "nothing tells",
        ),
        (
            [configuration(annotations=INJECT), workload("sh", "-c", "kubectl patch mwc hooks")],
            "might be a reference",
        ),
        (
            [
                configuration(annotations=INJECT),
                thing("x/v1", "Thing", "t", spec={"target": "hooks"}),
            ],
            "might be a reference",
        ),
        ([configuration(), workload("--webhook-config=hooks", kind="Job")], "does not run again"),
        (
            [
                configuration(),
                workload("--webhook-config=hooks", kind="Job", annotations={HOOK: "post-install"}),
            ],
            "does not run again",
        ),
        (
            [configuration(), configuration(kind="Validating"), workload("--mutating-name=hooks")],
            "outside the release",
        ),
        (
            [configuration(annotations=INJECT), configuration(name=NEW, annotations=INJECT)],
            "already has the new name",
        ),
    ],
)
def test_an_unsafe_rename_is_refused_with_its_reason(release, reason):
    result = run(*release)
    assert result.unchanged
    assert reason in result.message("rename-refused")


def test_hidden_hooks_may_hold_a_reference():
    assert "postrender helm" in run(configuration(), hooks="hidden").message("rename-refused")


def test_a_configuration_with_a_rendered_certificate_is_renamed_only_by_force():
    release = [
        configuration(webhook(bundle=CA)),
        service(),
        workload(secret="heron-certs"),
        secret(data={"tls.key": CA}),
    ]
    assert run(*release).unchanged
    assert run(*release, force=True).names("WebhookConfiguration") == [NEW]


def test_a_grant_that_covers_other_objects_keeps_the_old_name_too():
    result = run(
        configuration(),
        workload("--webhook-config=hooks"),
        *permission(resources=["*"], resourceNames=["hooks"]),
    )
    assert result.one("ClusterRole")["rules"][0]["resourceNames"] == ["hooks", NEW]


def test_a_url_webhook_needs_a_namespace():
    remote = configuration(webhook(clientConfig={"url": "https://127.0.0.1/", "caBundle": CA}))
    assert "--namespace" in run(remote).message("rename-refused")
    assert run(remote, namespace="no").names("WebhookConfiguration") == ["hooks-no"]


def test_the_pattern_gives_the_name_and_a_long_one_is_shortened():
    assert run(configuration(annotations=INJECT), pattern="{namespace}.{name}").names(
        "Configuration"
    ) == ["marsh.hooks"]
    assert run(configuration(name="a" * 250, annotations=INJECT)).names("Configuration") == [
        "a" * 244 + "-50eee9f2"
    ]


def test_cluster_scope_renames_roles_with_their_bindings():
    result = run(sample("cert-jobs"), scope="cluster", namespace="ns")
    assert (
        result.names("ClusterRole") == result.names("ClusterRoleBinding") == ["spark-operator-ns"]
    )
    assert result.one("ClusterRoleBinding")["roleRef"]["name"] == "spark-operator-ns"
    assert result.one("ClusterRoleBinding")["subjects"][0]["name"] == "spark-operator"


def test_an_opt_out_on_any_part_stops_the_whole_rename():
    skipping = workload("--webhook-config=hooks", annotations={"postrender/skip": "unique-names"})
    result = run(configuration(), skipping)
    assert result.unchanged
    assert result.ids == {"opted-out"}


def test_a_configuration_that_is_a_hook():
    def hook(events):
        return configuration(webhook(bundle=CA, failurePolicy="Fail"), annotations={HOOK: events})

    assert run(hook("post-install")).unchanged
    assert run(hook("post-install,post-upgrade"), evidence="lenient").warnings >= {
        "old-name-blocks"
    }


def test_an_uninstall_job_follows_a_rename_and_is_no_evidence_for_one():
    job = workload("--webhook-config=hooks", kind="Job", annotations={HOOK: "pre-delete"})
    assert run(configuration(), job).unchanged
    result = run(configuration(annotations=INJECT), job)
    assert container(result.one("Job"))["args"] == [f"--webhook-config={NEW}"]


def test_cluster_scope_leaves_a_role_that_a_program_knows_by_name():
    result = run(configuration(), workload("--cluster-role=heron"), *permission(), scope="cluster")
    assert result.unchanged
    assert "role-rename-refused" in result.warnings


def granted_to(subject, **rule):
    """A ClusterRole on webhook configurations, bound to this subject."""
    role, role_binding = permission(**rule)
    return role, role_binding | {"subjects": [subject]}


PATCH = ("patch", "--webhook-name=hooks", "--secret-name=s")
AFTER = {HOOK: "post-install,post-upgrade"}
SERVER = (service(), workload())
GROUP = {"kind": "Group", "name": "system:serviceaccounts:marsh"}
USER = {"kind": "User", "name": "system:serviceaccount:marsh:heron"}
SETTINGS = thing("v1", "ConfigMap", "settings", data={"webhookConfigName": "hooks"})


@pytest.mark.parametrize(
    ("reason", "hooks", "release"),
    [
        (
            "a hook supplies",
            "helm",
            [configuration(), workload(*PATCH, kind="Job", annotations=AFTER)],
        ),
        (
            "a hook supplies",
            "argocd",
            [configuration(), workload("--webhook-config=hooks", kind="Job", annotations=AFTER)],
        ),
        ("it is a hook", "helm", [configuration(annotations=INJECT | AFTER)]),
        ("no rules", "hidden", [configuration(webhook(rules=[]), annotations=INJECT)]),
        ("only a ConfigMap", "hidden", [configuration(), SETTINGS, *permission()]),
        (
            "may read it",
            "helm",
            [configuration(annotations=INJECT), *SERVER, *permission(verbs=["get"])],
        ),
        (
            "may read it",
            "helm",
            [configuration(annotations=INJECT), *SERVER, *granted_to(GROUP, verbs=["list"])],
        ),
        (
            "may read it",
            "helm",
            [configuration(annotations=INJECT), *SERVER, *granted_to(USER, verbs=["watch"])],
        ),
        (
            "might be a reference",
            "helm",
            [
                configuration(annotations=INJECT),
                workload("--target=hooks", name="hooks"),
                *granted_to(GROUP),
            ],
        ),
    ],
)
def test_a_rename_that_could_harm_in_transit_needs_lenient(reason, hooks, release):
    kept = run(*release, hooks=hooks)
    assert kept.unchanged
    assert reason in kept.message("rename-refused")
    assert "rename-refused" not in kept.warnings
    assert run(*release, hooks=hooks, evidence="lenient").names("Configuration") == [NEW]


def test_lenient_still_obeys_a_profile():
    linkerd = configuration(webhook("linkerd-proxy-injector.linkerd.io"), annotations=INJECT)
    assert run(linkerd, evidence="lenient").unchanged


def test_a_refusal_of_the_users_own_request_is_a_warning():
    assert run(configuration()).warnings == set()
    assert run(configuration(), pattern="{namespace}-{name}").warnings == {"rename-refused"}


def test_a_moment_without_a_ca_is_noted():
    assert "--skip unique-names" in Rendered(sample("rendered-config")).message("rename-ca-gap")
    assert "rename-ca-gap" not in run(configuration(webhook(bundle=CA, failurePolicy="Fail"))).ids


@pytest.mark.parametrize(
    ("policy", "chosen", "is_noted"),
    [
        ("Ignore", {}, False),
        ("Ignore", {"options": {"failure-policy.policy": "Fail"}}, True),
        ("Fail", {}, True),
    ],
)
def test_that_note_goes_by_the_policy_that_the_webhook_ends_with(policy, chosen, is_noted):
    pods = [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}]
    labelled = {"matchLabels": {"for": "heron"}} if policy == "Fail" else {}
    own = webhook(failurePolicy=policy, rules=pods, objectSelector=labelled)
    hooks = configuration(own, annotations=INJECT)
    result = Rendered(hooks, hooks="helm", **chosen)
    assert result.names("WebhookConfiguration") == [NEW]
    assert ("rename-ca-gap" in result.ids) == is_noted


def test_that_note_is_left_out_where_no_rule_closes_the_webhook():
    assert "rename-ca-gap" not in run(sample("rendered-config")).ids


@pytest.mark.parametrize("namespace", ["${NAMESPACE}", "Marsh", "a.b"])
def test_no_name_is_built_from_an_invalid_namespace(namespace):
    client = {"service": {"name": "heron", "namespace": namespace}}
    release = [configuration(webhook(clientConfig=client), annotations=INJECT), *permission()]
    result = run(*release, scope="cluster")
    assert result.unchanged
    assert result.warnings == {"rename-refused"}


def injected(name="hooks", **fields):
    """A webhook configuration whose CA cert-manager injects."""
    annotated = configuration(webhook(**fields), annotations=INJECT)
    annotated["metadata"]["name"] = name
    return annotated


PODS = [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}]
IN_A_HOOK = secret(annotations={"helm.sh/hook": "pre-upgrade"}, data={"tls.crt": CA, "tls.key": CA})
WITH_ITS_CA = [configuration(webhook(bundle=CA)), service(), workload(secret="heron-certs")]


@pytest.mark.parametrize(
    ("release", "hooks", "reason"),
    [
        ([*WITH_ITS_CA, IN_A_HOOK], "helm", "generated again in a hook"),
        (WITH_ITS_CA, "hidden", "generated again in a hook"),
        ([injected(rules=PODS, failurePolicy="Fail")], "helm", "an injector that is down"),
        ([injected("in"), injected("in-all")], "helm", "in-all would then be called before in"),
    ],
)
def test_a_harmful_rename_takes_lenient_evidence(release, hooks, reason):
    kept = run(*release, hooks=hooks)
    assert kept.unchanged
    assert reason in kept.message("rename-refused")
    names = run(*release, hooks=hooks, evidence="lenient").names("Configuration")
    assert all(name.endswith("-marsh") for name in names)


def test_renames_that_keep_the_order_are_made():
    assert run(injected("in"), injected("in-time")).names("Configuration") == [
        "in-marsh",
        "in-time-marsh",
    ]


@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("spelt", ['"a\\nheron0"', '"her\\\n    on0"', '"\\x68eron0"'])
def test_a_name_counts_however_a_quoted_string_spells_it(count, spelt):
    text = dump(*(injected(f"heron{number}") for number in range(count)))
    text += f"---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  notes: {spelt}\n"
    assert run(text).names("Configuration")[0] == "heron0"


def test_one_line_tells_of_a_rename():
    said = postrender_command(stdin=dump(injected("a"), injected("b"))).stderr.splitlines()
    (line,) = (each for each in said if "[renamed]" in each)
    assert line.endswith("should pass --skip unique-names.")


ROLE = permission()[0]
RELEASES_ROLE = ROLE | {
    "metadata": {"name": "east-heron", "labels": {"app.kubernetes.io/instance": "east"}}
}


@pytest.mark.parametrize(
    ("release", "hooks", "severity"),
    [
        ([injected()], "helm", "warning"),
        ([injected(), ROLE], "helm", "info"),
        ([injected(), ROLE], "inert", "info"),
        ([injected(), RELEASES_ROLE], "inert", "warning"),
        ([injected("a-marsh-b")], "helm", "info"),
    ],
)
def test_a_shared_name_is_a_warning_only_where_a_rename_helps(release, hooks, severity):
    found = postrender.check(dump(*release), hooks=hooks)
    assert [each.severity for each in found if each.id == "shared-name"] == [severity]
