"""postrender argocd adopt"""

import json
import shutil

import pytest

from tests.support.argocd import app_in, generate, probe_chart, values_of, write
from tests.support.manifests import IGNORE, configuration, dump, load, sample, thing, webhook
from tests.support.programs import CHARTS, postrender, program, run, with_helm

ON = {"name": "postrender.enabled", "value": "true"}
NO_RENAME = {"name": "postrender.skip", "value": "unique-names"}
AUTO = {"name": "postrender.options.cert-manager.enabled", "value": "auto"}
GUARD = {"name": "postrender.required", "path": "postrender-is-missing-from-the-repo-server"}
SOURCE = {"repoURL": "https://git.example/a.git", "path": "apps/spark"}
PRUNING = {"automated": {"prune": True}}


def application(source=None, kind="Application", name="spark", **fields):
    """An Application, or an ApplicationSet, with this source and these fields in its spec."""
    spec = {"destination": {"namespace": "ns"}, "syncPolicy": PRUNING, **fields}
    spec |= {} if source is None else {"source": SOURCE | source}
    if kind == "ApplicationSet":
        spec = {"template": {"metadata": {"name": "{{name}}"}, "spec": spec}}
    return thing("argoproj.io/v1alpha1", kind, name, spec=spec)


def adopt(given, *flags, status=0):
    """Runs `postrender argocd adopt` on an object or on text, through standard input."""
    text = given if isinstance(given, str) else dump(given)
    done = postrender("argocd", "adopt", "-", *flags, stdin=text, env=with_helm(4), status=status)
    assert not (status == 2 and done.stdout)
    return done


def guarded(*parameters):
    """A `helm:` block with these parameters and the guard file parameter."""
    return {"parameters": list(parameters), "fileParameters": [GUARD]}


def source_of(done):
    """The source of the Application that `adopt` printed."""
    return load(done.stdout)[0]["spec"]["source"]


def test_a_file_changes_only_where_it_must_and_only_once():
    own = {"name": "a", "value": "b"}
    given = "# mine\n" + dump(
        application({"helm": {"parameters": [own]}}),
        thing("v1", "ConfigMap", "other"),
        application({"chart": "spark"}, "ApplicationSet"),
    )
    done = adopt(given)
    one, _, many = load(done.stdout)
    assert one["spec"]["source"]["helm"] == guarded(own, ON, NO_RENAME, AUTO)
    assert many["spec"]["template"]["spec"]["source"]["helm"] == guarded(ON, NO_RENAME, AUTO)
    assert set(given.splitlines()) <= set(done.stdout.splitlines())
    assert done.stderr.endswith("\n2 opted in, 0 opted in already, 0 not converted.\n")
    assert adopt(done.stdout).stdout == done.stdout


def test_an_app_that_has_been_renamed_is_not_renamed_back():
    done = adopt(application({"helm": {}}), "--rename", "--no-cert-manager")
    assert source_of(done)["helm"] == guarded(ON)
    assert adopt(done.stdout).stdout == done.stdout
    plugin = source_of(adopt(done.stdout, "--via=plugin"))["plugin"]
    assert plugin == {"name": "postrender", "parameters": [{"name": "values", "string": "{}"}]}
    given = dump(application({"plugin": plugin}))
    assert adopt(given).stdout == given


def test_the_plugin_renders_what_the_helm_block_meant(tmp_path):
    chart = write(probe_chart(app_in(tmp_path)), {"v.yaml": "file: 1", "text": "read"})
    helm = {
        "releaseName": "own",
        "valueFiles": ["v.yaml", "none.yaml"],
        "ignoreMissingValueFiles": True,
        "skipCrds": False,
        "values": "replaced: 1",
        "valuesObject": {"object": {"on": "yes"}},
        "parameters": [
            {"name": "number", "value": "1"},
            {"name": "string", "value": "1", "forceString": True},
            {"name": "postrender.skip", "value": "self-heal"},
        ],
        "fileParameters": [{"name": "set", "path": "text"}],
    }
    source = source_of(adopt(application({"helm": helm}), "--via=plugin"))
    assert source.keys() == {*SOURCE, "plugin"}
    given = {each.pop("name"): each.popitem()[1] for each in source["plugin"]["parameters"]}
    assert given["skip"] == ["self-heal", "unique-names"]
    objects = generate(chart, **given)
    assert objects[0]["metadata"]["name"] == "own"
    assert values_of(objects) == {
        **{"file": 1, "object": {"on": "yes"}, "number": 1, "string": "1", "set": "read"}
    }


def test_a_directory_keeps_its_settings():
    given = application({"directory": {"recurse": True, "exclude": "x/*"}})
    assert source_of(adopt(given, "--via=plugin", "--rename"))["plugin"]["parameters"] == [
        {"name": "recurse", "string": "true"},
        {"name": "exclude", "string": "x/*"},
        {"name": "options", "map": {"cert-manager.enabled": "auto"}},
    ]


@pytest.mark.parametrize(
    "policy",
    [
        PRUNING | {"syncOptions": ["Prune=false"]},
        {"automated": {"prune": True, "enabled": False}},
        None,
    ],
)
def test_only_a_rename_needs_pruning(policy):
    given = application({"helm": {}}, syncPolicy=policy)
    assert "warning: Application/spark: pruning is off" in adopt(given, "--rename").stderr
    assert "warning" not in adopt(given).stderr


def test_under_replace_a_sync_keeps_what_an_operator_registered_and_nothing_else():
    policy = {"syncOptions": ["Replace=true"]}
    done = adopt(application({"helm": {}}, syncPolicy=policy, ignoreDifferences=[{"kind": "Pod"}]))
    spec = load(done.stdout)[0]["spec"]
    own, added = spec["ignoreDifferences"]
    assert spec["syncPolicy"]["syncOptions"] == ["Replace=true", "RespectIgnoreDifferences=true"]
    assert own == {"kind": "Pod"} and "every ignored field" in done.stderr
    assert adopt(done.stdout).stdout == done.stdout

    def is_kept(metadata):
        live = json.dumps(configuration(webhook()) | {"metadata": metadata})
        program_text = f"del({added['jqPathExpressions'][0]})"
        return "webhooks" not in json.loads(run(program("gojq"), program_text, stdin=live).stdout)

    rendered = load(postrender("--hooks=argocd", stdin=sample("empty-secret")).stdout)
    (empty,) = (each for each in rendered if each["kind"] == "MutatingWebhookConfiguration")
    assert is_kept(empty["metadata"]) and is_kept({"name": "registered-before-adoption"})
    assert not is_kept({"labels": {"app.kubernetes.io/instance": "spark"}})
    assert not is_kept({"annotations": {IGNORE: "jsonPointers:\n- /webhooks/0/clientConfig\n"}})


RESPECTING = {"syncOptions": ["RespectIgnoreDifferences=true"]}
PLACEHOLDERS_ONLY = "ignore-differences.placeholdersOnly"


@pytest.mark.parametrize("via", ["helm", "plugin"])
def test_an_app_that_respects_ignored_fields_lists_only_placeholders_until_it_replaces(via):
    done = adopt(application({"helm": {}}, syncPolicy=RESPECTING), f"--via={via}")
    assert PLACEHOLDERS_ONLY in done.stdout and f"{PLACEHOLDERS_ONLY}=true" in done.stderr
    assert adopt(done.stdout).stdout == done.stdout
    (app,) = load(done.stdout)
    app["spec"]["syncPolicy"]["syncOptions"].append("Replace=true")
    assert source_of(adopt(app)) == source_of(
        adopt(application({"helm": {}}, syncPolicy=app["spec"]["syncPolicy"]), f"--via={via}")
    )


@pytest.mark.parametrize(
    "own",
    [
        ON,
        {"name": f"postrender.options.{PLACEHOLDERS_ONLY}", "value": "false"},
        {"name": "postrender.skip", "value": "ignore-differences"},
    ],
)
def test_an_app_that_is_opted_in_or_has_chosen_keeps_its_ignored_fields(own):
    done = adopt(application({"helm": {"parameters": [own]}}, syncPolicy=RESPECTING))
    added = {"name": f"postrender.options.{PLACEHOLDERS_ONLY}", "value": "true"}
    assert added not in source_of(done)["helm"]["parameters"]


def test_a_first_sync_that_replaces_only_what_changed_gets_a_warning():
    policy = {"syncOptions": ["Replace=true", "ApplyOutOfSyncOnly=true"]}
    done = adopt(application({"helm": {}}, syncPolicy=policy))
    assert "Restart that server" in done.stderr and "warning" not in adopt(done.stdout).stderr


def test_a_source_that_was_chosen_once_need_not_be_chosen_again():
    done = adopt(application(sources=[{"chart": "a"}, {"chart": "b"}]), "--source=2")
    assert adopt(done.stdout).stdout == done.stdout
    assert adopt(done.stdout, "--source=1").stdout.count("postrender.enabled") == 2


def test_a_comment_outlives_the_block_that_it_was_in():
    given = dump(application({"helm": {"releaseName": "own"}})).replace(" own\n", " own # why\n")
    done = adopt(given)
    assert "# why" in done.stdout and "warning" not in done.stderr
    assert "\n    # why\n    plugin:\n" in adopt(given, "--via=plugin").stdout


REPLACING = {"syncOptions": ["Replace=true", "RespectIgnoreDifferences=false"]}


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        (application({}), (), "may not be a Helm chart"),
        (application({"kustomize": {}}), (), "use --via plugin"),
        (application({"plugin": {"name": "other"}}), (), "another plugin"),
        (application({"kustomize": {"namePrefix": "a"}}), ("--via=plugin",), "move it into"),
        (application({"helm": {"valueFiles": ["$v/a.yaml"]}}), ("--via=plugin",), "--via helm"),
        (application({"helm": {"valueFile": []}}), ("--via=plugin",), "valueFile is not a Helm"),
        (application({"helm": {"parameters": "a=b"}}), (), "must be a list"),
        (application(sources=[{"chart": "a"}, {"ref": "v"}, {"chart": "b"}]), (), "--source: 1, 3"),
        (application({"helm": {}}, "ApplicationSet"), ("--checkout=.",), "cannot be previewed"),
        (application({"helm": {}}), (f"--checkout={CHARTS}",), "has no folder apps/spark"),
        (application({"chart": "a"}), ("--checkout=.",), "is not the chart a"),
        (application({"helm": {}}, syncPolicy=REPLACING), (), "empties an operator's webhook"),
        (application({"helm": {}}), ("--write",), "--write needs files"),
        (thing("v1", "ConfigMap", "a"), (), "has no Application"),
    ],
)
def test_what_cannot_be_adopted(given, flags, message):
    assert message in adopt(given, *flags, status=2).stderr


def test_the_preview_reads_another_sources_values(tmp_path):
    chart = shutil.copytree(CHARTS / "empty-secret", tmp_path / "chart")
    write(chart, {".argocd-source.yaml": "helm: {parameters: [{name: a, value: b}]}"})
    write(chart, {"templates/needs.yaml": '# {{ required "no values" .Values.needed }}'})
    values = write(tmp_path / "values", {"prod/v.yaml": "needed: given"})
    sources = [
        {"repoURL": "https://git.example/values.git", "ref": "values"},
        {
            "repoURL": "https://a.example",
            "chart": "empty-secret",
            "helm": {"valueFiles": ["$values/*/v.yaml"]},
        },
    ]
    given = application(sources=sources)
    assert "add --ref values DIRECTORY" in adopt(given, "--checkout", chart, status=2).stderr
    done = adopt(given, "--checkout", chart, "--ref", "values", values)
    first, second = load(done.stdout)[0]["spec"]["sources"]
    assert first == sources[0]
    assert second["helm"]["parameters"][0] == ON
    assert "--- Secret/spark-webhook-certs" in done.stderr
    assert "helm.parameters in .argocd-source.yaml overrides" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--rename",)])
def test_a_checkout_does_not_decide_about_names(tmp_path, flags):
    shutil.copytree(CHARTS / "cert-jobs", tmp_path / "apps/spark")
    done = adopt(application({}), "--checkout", tmp_path, *flags)
    assert source_of(done)["helm"]["parameters"] == ([ON, AUTO] if flags else [ON, NO_RENAME, AUTO])
    assert ("# unique-names:" in done.stderr) == bool(flags)
    assert "+kind: MutatingWebhookConfiguration" in done.stderr


def test_a_fleet_goes_on_past_what_it_cannot_convert(tmp_path):
    off = {"helm": {"parameters": [ON | {"value": "false"}]}}
    files = {
        "a.yaml": dump(application({"kustomize": {}}, name="k"), application({"helm": {}})),
        "done.yml": dump(application({"helm": guarded(ON)}, name="done")),
        "off.yaml": dump(application(off, name="off-on-purpose")),
        "team/b.yaml": dump(application({"chart": "b"}, name="b")).replace("\n", "\r\n"),
        "team/broken.yaml": "apiVersion: argoproj.io/v1alpha1\nkind: Application\n{{- if a }}\n",
        "team/template.yaml": "{{- if a }}\n",
        ".git/c.yaml": dump(application({"helm": {}})),
    }
    write(tmp_path, files)

    def changed():
        return [name for name in files if (tmp_path / name).read_bytes() != files[name].encode()]

    command = ("argocd", "adopt", tmp_path, tmp_path / "a.yaml")
    done = postrender(*command, status=1)
    assert done.stdout == ""
    assert changed() == []
    assert done.stderr.splitlines()[-4:] == [
        "2 to opt in with --write, 1 opted in already, 3 not converted:",
        f"  {tmp_path}/team/broken.yaml",
        f"  Application/k in {tmp_path}/a.yaml",
        f"  Application/off-on-purpose in {tmp_path}/off.yaml",
    ]
    postrender(*command, "--write", status=1)
    assert changed() == ["a.yaml", "team/b.yaml"]
    assert (tmp_path / "a.yaml").read_text() == adopt(files["a.yaml"], status=1).stdout
    assert "0 opted in, 3 opted in already" in postrender(*command, "--write", status=1).stderr
    assert postrender(*command[:3], "--name=b", status=1).stderr.count("1 opted in already") == 1
    postrender("argocd", "adopt", tmp_path / "team/b.yaml", tmp_path / "done.yml")


def previewed(checkout, **sources):
    """Adopts an app for each source, and returns the names of those that got a preview."""
    given = dump(*(application(source, name=name) for name, source in sources.items()))
    done = adopt(given, "--checkout", checkout)
    assert done.stdout.count("postrender.enabled") == len(sources)
    return [name for name in sources if f"Application/{name}: nothing would change" in done.stderr]


def test_an_unpacked_chart_previews_only_the_apps_of_that_chart(tmp_path):
    probe, elsewhere = {"chart": "probe"}, {"repoURL": "https://other.example"}
    assert previewed(
        probe_chart(tmp_path),
        same=probe | {"targetRevision": "1.0.0"},
        newer=probe | {"targetRevision": "2.0.0"},
        other={"chart": "other"},
        git={"helm": {}, "path": "."} | elsewhere,
    ) == ["same"]
    assert previewed(tmp_path, one=probe, namesake=probe | elsewhere) == []


def test_a_repository_previews_only_its_own_apps(tmp_path):
    probe_chart(tmp_path / "apps/spark")
    ours, theirs = {"helm": {}}, {"helm": {}, "repoURL": "https://git.example/team/b"}
    assert previewed(tmp_path, ours=ours, chart={"chart": "a"}) == ["ours"]
    assert previewed(tmp_path, ours=ours, theirs=theirs) == []
    run(program("git"), "init", tmp_path)
    run(program("git"), "-C", tmp_path, "remote", "add", "origin", "git@git.example:a.git")
    assert previewed(tmp_path, ours=ours, theirs=theirs) == ["ours"]
    assert "no Git remote" in adopt(application(theirs), "--checkout", tmp_path, status=2).stderr


def test_an_app_of_apps_names_the_children_that_are_not_opted_in(tmp_path):
    children = [
        application({"helm": {}}, name="left"),
        application({"helm": {"parameters": [ON]}}, name="done"),
    ]
    write(tmp_path, {"apps/spark/children.yaml": dump(*children)})
    said = "these children are not opted in: Application/left. "
    assert said in adopt(application({}), "--checkout", tmp_path, status=2).stderr
    write(probe_chart(tmp_path / "apps/spark"), {"templates/children.yaml": dump(*children)})
    assert said in adopt(application({}), "--checkout", tmp_path).stderr
    parent = application({"helm": {}}, destination={"namespace": "argocd"})
    assert "if this is an app of apps" in adopt(parent).stderr


def test_a_kustomization_with_a_chart_needs_the_plugins_flag(tmp_path):
    folder = write(app_in(tmp_path), {"kustomization.yaml": "helmCharts: [{name: probe}]"})
    write(probe_chart(folder / "charts/probe"), {"values.yaml": "{}"})
    said = "plugin.yaml needs --enable-helm"
    done = adopt(application({}), "--via=plugin", "--checkout", tmp_path / "repository")
    assert said in done.stderr and "nothing would change" in done.stderr
    assert said in generate(folder, status=2)
    assert "--enable-helm" in adopt(application({}), "--via=plugin").stderr


def test_the_preview_leaves_the_checkout_as_it_is(tmp_path):
    shutil.copytree(CHARTS / "empty-secret", tmp_path / "needed")
    needed = "{name: empty-secret, version: 0.1.0, repository: 'file://../../needed'}"
    chart = f"{{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{needed}]}}"
    write(tmp_path, {"apps/spark/Chart.yaml": chart})
    before = sorted(tmp_path.rglob("*"))
    assert "--- Secret/" in adopt(application({}), "--checkout", tmp_path).stderr
    assert sorted(tmp_path.rglob("*")) == before
