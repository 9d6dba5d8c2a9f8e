import pytest

from tests.support.live import Upgraded
from tests.support.manifests import (
    CA,
    HOOK,
    Rendered,
    annotations,
    configuration,
    dump,
    load,
    sample,
    secret,
    service,
    thing,
    webhook,
    without_hooks,
    workload,
)

CHART = sample("cert-jobs")
INIT = "spark-webhook-init"
POLICY = "helm.sh/hook-delete-policy"
MINT = (
    "openssl req -x509 -out c; kubectl create secret tls heron-certs --dry-run=client -o yaml | "
    "kubectl apply -f -"
)


def run(*given, hooks="helm", **options):
    """Renders the objects with only cert-hooks, and these options of it."""
    return Rendered(
        *given,
        hooks=hooks,
        only=["cert-hooks"],
        options={f"cert-hooks.{k}": v for k, v in options.items()},
    )


def hooks_of(result, kind="Job"):
    """The `helm.sh/hook` annotation of each object of this kind."""
    return [annotations(each).get(HOOK) for each in result.all(kind)]


def with_jobs(*scripts, hook="pre-install,pre-upgrade", **options):
    """Renders a webhook and its server, with one hook Job for each shell script."""
    jobs = [
        workload("sh", "-c", script, kind="Job", name=f"job{i}", annotations={HOOK: hook})
        for i, script in enumerate(scripts)
    ]
    return run(configuration(), service(), workload(secret="heron-certs"), *jobs, **options)


def test_spark_jobs_lose_their_upgrade_hooks():
    result = run(CHART)
    assert hooks_of(result) == ["pre-delete", None]
    assert annotations(result.all("Job")[1]) == {"postrender/original-name": INIT}
    assert annotations(result.one("ServiceAccount"))[POLICY] == "hook-failed, before-hook-creation"
    assert hooks_of(result, "ClusterRole") == ["pre-install, pre-upgrade"]


def test_the_service_account_keeps_its_hook_unless_it_is_known_to_exist():
    unknown, asked = run(CHART), run(CHART, strip="all")
    assert hooks_of(unknown, "ServiceAccount") == ["pre-install, pre-upgrade"]
    assert unknown.warnings == {"service-account-recreated"}
    assert hooks_of(asked, "ServiceAccount") == ["pre-install"]
    assert "service-account-frozen" in asked.ids
    assert hooks_of(upgrade_over(CHART, CHART), "ServiceAccount") == ["pre-install"]
    switched_on = upgrade_over(CHART, dump(thing("v1", "ConfigMap", "parent")))
    assert hooks_of(switched_on, "ServiceAccount") == ["pre-install, pre-upgrade"]


def test_the_hashed_name_is_stable_and_follows_only_the_pod_template():
    name = run(CHART).names("Job")[1]
    assert name == f"{INIT}-55a509aa"
    assert run(CHART.replace('hook-weight: "50"', 'hook-weight: "5"')).names("Job")[1] == name
    assert run(CHART.replace("3.1.1", "3.1.2")).names("Job")[1] != name


def test_a_long_job_name_fits_a_label():
    assert len(run(CHART.replace(INIT, "x" * 63)).names("Job")[1]) == 63


def test_argocd_keeps_the_account_and_its_permissions_by_their_delete_policy():
    result = run(CHART, hooks="argocd")
    assert hooks_of(result) == ["pre-delete", "pre-install, pre-upgrade"]
    assert hooks_of(result, "ServiceAccount") == ["pre-install, pre-upgrade"]
    for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
        assert annotations(result.one(kind))[POLICY] == "hook-failed"


def test_kubectl_never_gets_the_cleanup_job():
    assert [name.startswith(INIT) for name in run(CHART, hooks="inert").names("Job")] == [True]


def test_hidden_hooks_are_not_claimed_as_fixed():
    result = run(without_hooks(CHART), hooks=None)
    assert result.unchanged
    assert "postrender helm" in result.message("hooks-hidden")
    assert run(sample("empty-secret"), hooks=None).ids == set()
    for bundle, ids in ((None, {"hooks-hidden"}), (CA, set())):
        release = configuration(webhook(bundle=bundle)), service(), workload(secret="tls")
        assert run(dump(*release), hooks=None).ids == ids


@pytest.mark.parametrize(
    ("generator", "hook"), [("pre-install", "pre-install"), ("keep", "pre-install, pre-upgrade")]
)
def test_the_generator_option_decides_what_becomes_of_the_job(generator, hook):
    assert hooks_of(run(CHART, generator=generator)) == ["pre-delete", hook]


def test_init_stays_a_hook_when_its_permissions_are_short_lived():
    assert (
        hooks_of(run(CHART.replace("hook-failed,", "hook-succeeded,")))[1]
        == "pre-install, pre-upgrade"
    )


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (MINT, "pre-install"),
        ("kubectl delete secret heron-certs --ignore-not-found", "pre-install"),
        ("NAME=heron-certs\nkubectl -n marsh delete secret $NAME", "pre-install"),
        (f"kubectl get secret heron-certs && exit; {MINT}", "pre-install,pre-upgrade"),
        (f"{MINT}; kubectl patch mutatingwebhookconfiguration hooks", "pre-install,pre-upgrade"),
        ("kubectl delete secret heron-certs-old", "pre-install,pre-upgrade"),
        ("# kubectl delete secret heron-certs", "pre-install,pre-upgrade"),
        ("migrate --all", "pre-install,pre-upgrade"),
    ],
)
def test_any_charts_job_is_judged_by_its_script(script, expected):
    assert hooks_of(with_jobs(script)) == [expected]


def test_a_rotating_job_with_no_hook_left_is_removed():
    assert with_jobs(MINT, hook="post-upgrade").all("Job") == []


def test_argocd_is_told_that_a_rotating_job_still_runs():
    result = with_jobs(MINT, hooks="argocd")
    assert result.unchanged
    assert result.warnings == {"cert-rotation-hook"}


def test_cleanup_stays_when_its_partner_may_need_it_unless_strip_is_all():
    scripts = ("kubectl delete secret heron-certs", "./make-cert --secret heron-certs")
    assert with_jobs(*scripts).unchanged
    assert with_jobs(*scripts).warnings == {"cert-rotation-hook"}
    assert hooks_of(with_jobs(*scripts, strip="all")) == ["pre-install"] * 2


def test_another_projects_job_kind_is_no_job():
    assert run(thing("batch.volcano.sh/v1alpha1", "Job", "j", spec={"template": 5})).unchanged


@pytest.mark.parametrize("generator", ["job", "pre-install"])
def test_init_keeps_running_for_as_long_as_cleanup_does(generator):
    cleanup = "helm.sh/hook: pre-delete, pre-upgrade"
    opted_out = CHART.replace(cleanup, f"{cleanup}\n    postrender/skip: cert-hooks")
    assert hooks_of(run(opted_out, generator=generator))[1] == "pre-install, pre-upgrade"
    on_every_sync = CHART.replace(cleanup, "helm.sh/hook: pre-install")
    assert (
        hooks_of(run(on_every_sync, hooks="argocd", generator=generator))[1]
        == "pre-install, pre-upgrade"
    )


def test_the_ordinary_job_syncs_no_later_than_the_server():
    wave = "argocd.argoproj.io/sync-wave"
    early = CHART.replace(
        "spark-operator\nspec:", f'spark-operator\n  annotations: {{{wave}: "-1"}}\nspec:'
    )
    assert annotations(run(early, hooks="argocd", generator="job").all("Job")[1])[wave] == "-1"


def test_kubectl_keeps_an_install_hook_that_may_also_make_the_certificate():
    result = with_jobs("kubectl delete secret heron-certs; ./mint", hooks="inert")
    assert len(result.all("Job")) == 1
    assert result.warnings == {"cert-rotation-hook"}


def test_a_job_that_argo_cd_skips_stays_skipped():
    objects = load(sample("cert-jobs"))
    for job in (each for each in objects if each["kind"] == "Job"):
        job["metadata"]["annotations"]["argocd.argoproj.io/hook"] = "Skip"
    for host in ("argocd", "helm"):
        jobs = Rendered(*objects, hooks=host).all("Job")
        assert [annotations(job)["argocd.argoproj.io/hook"] for job in jobs] == ["Skip"] * 2


def test_only_a_plain_certgen_job_without_a_zero_ttl_is_named_after_its_template():
    def name(image="certgen:1", marks=None, **spec):
        words = ("create", "--host=h", "--secret-name=s")
        job = workload(*words, kind="Job", image=image, annotations=marks)
        job["spec"] |= spec
        return Rendered(job, hooks="inert").names("Job")[0]

    assert len({name(), name("certgen:2"), "heron"}) == 3
    assert name(ttlSecondsAfterFinished=0) == name(marks={HOOK: "pre-install"}) == "heron"


@pytest.mark.parametrize(
    ("host", "marks", "seconds", "expected"),
    [
        ("argocd", {HOOK: "post-install"}, 0, None),
        ("argocd", {HOOK: "pre-upgrade", POLICY: "hook-succeeded"}, 0, None),
        ("argocd", {"argocd.argoproj.io/hook": "PostSync"}, 0, None),
        ("argocd", {HOOK: "post-install"}, 60, 60),
        ("argocd", {HOOK: "post-install", POLICY: "hook-failed"}, 0, 0),
        ("argocd", {}, 0, 0),
        ("helm", {HOOK: "post-upgrade"}, 0, 0),
    ],
)
def test_argocd_gets_to_see_a_hook_finish(host, marks, seconds, expected):
    job = workload("patch", kind="Job", annotations=marks)
    job["spec"]["ttlSecondsAfterFinished"] = seconds
    spec = run(configuration(), job, hooks=host).one("Job")["spec"]
    assert spec.get("ttlSecondsAfterFinished") == expected
    assert run(job, hooks=host).unchanged


def test_a_selector_of_the_charts_own_stays():
    job = workload("create", "--host=h", "--secret-name=s", kind="Job")
    job["spec"] |= {"manualSelector": True, "selector": {"matchLabels": {"app": "job"}}}
    assert run(job).one("Job")["spec"] == job["spec"]


def upgrade_over(new, deployed, *live):
    objects = [*load(deployed), *live]
    rules = ["cert-hooks", "live-release"]
    return Upgraded(new, deployed, objects, namespace="spark-operator", only=rules)


def test_the_job_runs_again_and_the_server_restarts_once_when_the_secret_is_gone():
    made, first = secret("spark-webhook-certs"), run(CHART)
    assert upgrade_over(CHART, first.text, made).names("Job") == first.names("Job")
    again = upgrade_over(CHART, first.text)
    assert again.names("Job") != first.names("Job")
    assert again.one("Deployment") != first.one("Deployment")
    after = upgrade_over(CHART, again.text, made)
    assert after.all("Job") == again.all("Job")
    assert after.one("Deployment") == again.one("Deployment")


def test_permissions_are_recreated_only_where_they_would_change():
    def hooks_after(new, live):
        rules = ["cert-hooks", "unique-names", "live-release"]
        result = Upgraded(new, CHART, load(live), namespace="spark-operator", only=rules)
        return hooks_of(result, "ClusterRole") + hooks_of(result, "ClusterRoleBinding")

    kept, anew = "pre-install", "pre-install, pre-upgrade"
    wider = CHART.replace("verbs: [delete]", "verbs: [get, delete]")
    taken = CHART.replace('namespace: "spark-operator"', "namespace: other")
    assert hooks_after(CHART, CHART) == [kept, kept]
    assert hooks_after(wider, CHART) == hooks_after(CHART, wider) == [anew, kept]
    assert hooks_after(CHART, taken)[1] == anew
    assert hooks_after(CHART, sample("empty-secret").replace("spark-operator\n", "x\n")) == [
        anew,
        anew,
    ]


def test_permissions_that_become_hooks_are_not_deleted_as_dropped():
    def policies_after(deployed):
        result = Upgraded(CHART, deployed, namespace="spark-operator")
        kinds = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding")
        return [annotations(result.one(kind)).get("helm.sh/resource-policy") for kind in kinds]

    assert policies_after(CHART.replace(HOOK, "was/no-hook")) == ["keep"] * 3
    assert policies_after(CHART) == [None] * 3
    marked = Upgraded(CHART, CHART.replace(HOOK, "was/no-hook"), namespace="spark-operator")
    again = Upgraded(CHART, marked.objects, namespace="spark-operator")
    assert hooks_of(again, "ServiceAccount") == ["pre-install"]


def test_cleanup_runs_once_more_when_the_certificate_is_for_another_service():
    def jobs_after(deployed):
        return hooks_of(upgrade_over(CHART, deployed))

    assert jobs_after(CHART) == ["pre-delete", None]
    other = CHART.replace("svc-name=spark-webhook", "svc-name=other")
    assert jobs_after(other) == ["pre-delete, pre-upgrade", None]
