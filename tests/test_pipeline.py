"""`check` as a pipeline uses it: folders, baselines, formats for GitHub, and pre-commit."""

import json
import shutil
from urllib.parse import unquote

import pytest
import yaml

import postrender as api
from postrender.engine.catalogue import HAZARDS
from postrender.report import baseline
from tests.hosts.test_helm_exact import write
from tests.support.checkout import fresh_checkout
from tests.support.manifests import configuration, dump, sample, thing, webhook
from tests.support.programs import CHARTS, ROOT, helm, postrender, program, run
from tests.test_cli import fails

TEXT = sample("cert-jobs")
FIXED = api.render(TEXT, options={"cert-hooks.strip": "all"}).output
HOOKS = ROOT / ".pre-commit-hooks.yaml"
HELM_ERROR = "Error: chart not found\n"


def check(*arguments, form="json", status=1, **options):
    """The parsed report of `postrender check`."""
    return json.loads(
        postrender("check", "--format", form, *arguments, status=status, **options).stdout
    )


def found(*arguments, **options):
    """The id, resource and field of each finding."""
    findings = check(*arguments, **options)["findings"]
    return sorted((f["id"], p["resource"], p["field"]) for f in findings for p in f["locations"])


def results(*arguments, **options):
    """The results of the SARIF report."""
    return check(*arguments, form="sarif", **options)["runs"][0]["results"]


def place(location):
    """The file and the line of a SARIF location."""
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


@pytest.fixture
def folder(tmp_path):
    """A chart rendered with --output-dir."""
    run(
        helm(4),
        "template",
        "spark",
        CHARTS / "cert-jobs",
        "-n",
        "spark-operator",
        "--output-dir",
        tmp_path / "out",
    )
    return tmp_path / "out"


def test_a_folder_is_one_release(folder):
    (folder / "._jobs.yaml").write_bytes(b"\0\5\26\7")
    (folder / ".git").mkdir()
    (folder / ".git/old.yaml").write_text("a: [")
    (folder / "README.md").write_text("a: [")
    in_folder = found(folder, f"{folder}/")
    assert in_folder == found(stdin=TEXT)
    assert "cert-rotation-hook" in {name for name, *_ in in_folder}


def test_a_place_in_a_folder_is_a_line_of_its_file(folder):
    findings = check("out", cwd=folder.parent)["findings"]
    (hook,) = [each for each in findings if each["id"] == "cert-rotation-hook"]
    assert hook["file"] == "out/cert-jobs/templates/jobs.yaml"
    lines = (folder.parent / hook["file"]).read_text().splitlines()
    assert "helm.sh/hook" in lines[hook["line"] - 1]


def test_two_folders_are_two_installs(folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    assert "name-collision" in {name for name, *_ in found(folder, other)}


def test_other_text_in_a_folder_is_named_and_fails_under_strict(tmp_path):
    (tmp_path / "all.YML").write_text(FIXED)
    (tmp_path / "disabled.yaml").write_text("---\n# Source: chart/templates/disabled.yaml\n")
    (tmp_path / "kustomization.yaml").write_text("resources: [all.YML]")
    for _ in range(2):
        assert postrender("check", "--strict", "--report=r.json", ".", cwd=tmp_path).stderr == ""
    (tmp_path / "r.json").unlink()
    (tmp_path / "failed.yaml").write_text(HELM_ERROR)
    assert "failed.yaml holds text but no Kubernetes object" in postrender("check", tmp_path).stderr
    postrender("check", "--strict", tmp_path, status=1)
    (tmp_path / "all.YML").unlink()
    assert "failed.yaml holds text but no Kubernetes object" in fails("check", tmp_path)


def test_a_chart_is_not_taken_for_a_render():
    assert "is a chart, not a render" in fails("check", CHARTS / "cert-jobs")


def test_text_without_an_object_is_an_error():
    assert "<stdin> holds text but no Kubernetes object" in fails("check", stdin=HELM_ERROR)
    with pytest.raises(api.InputError, match="<input 2> holds text"):
        api.check(TEXT, "replicas: 1\n")


@pytest.mark.parametrize(
    "text", ["", "---\n# Source: a\n\n", "apiVersion: v1\nkind: List\nitems: []"]
)
def test_empty_input_gets_a_note_and_fails_under_strict(text):
    assert postrender("check", stdin=text).stderr == "<stdin> is empty.\n"
    assert "--strict" in postrender("check", "--strict", "-q", stdin=text, status=1).stderr


def test_an_empty_folder_and_an_empty_file_in_one_get_the_note_too(tmp_path):
    assert postrender("check", tmp_path).stderr == f"{tmp_path} is empty.\n"
    (tmp_path / "all.yaml").write_text(FIXED)
    (tmp_path / "failed.yaml").touch()
    assert postrender("check", tmp_path).stderr == f"{tmp_path}/failed.yaml is empty.\n"


def test_silence_adds_to_the_configuration(tmp_path):
    first, second, *rest = dict.fromkeys(name for name, *_ in found(stdin=TEXT))
    (tmp_path / "c.yaml").write_text(f"silence: [{first}]")
    flags = ("-c", tmp_path / "c.yaml", "--silence", ",".join(rest))
    assert {name for name, *_ in found(*flags, stdin=TEXT)} == {second}
    assert "did you mean 'fails-open'" in fails("check", "--silence=fail-open", stdin=TEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_excuses_findings_that_have_moved(encoding, tmp_path):
    known = tmp_path / "known.json"
    known.write_text(json.dumps(check(stdin=TEXT)), encoding)
    moved = "# one\n# two\n" + TEXT.replace("- -namespace=", "- -v=2\n            - -namespace=")
    (tmp_path / "moved.yaml").write_text(moved)
    assert found("--baseline", known, tmp_path / "moved.yaml", status=0) == []


def test_a_new_finding_fails_and_the_report_keeps_the_known_ones(tmp_path):
    known, report = tmp_path / "known.json", tmp_path / "report.json"
    postrender("check", "--report", known, stdin=TEXT, status=1)
    grown = TEXT + dump(configuration(webhook(bundle="Cg==")))
    new = found("--baseline", known, "--report", report, stdin=grown)
    assert {resource for _, resource, _ in new} == {"MutatingWebhookConfiguration/hooks"}
    assert found("--baseline", report, stdin=grown, status=0) == []


def occurring(*fields, severity="warning", file="a"):
    """A finding with one location for each of these fields."""
    places = tuple(api.Location("Kind/name", "", field, file) for field in fields)
    return api.Finding("id", severity, "message", "remedy", places)


@pytest.mark.parametrize(
    ("today", "new"),
    [
        ([occurring("w[4].p")], []),
        ([occurring("w[1].p", severity="info")], []),
        ([occurring("w[1].p")._replace(message="reworded")], []),
        ([occurring("w[0].p", "w[1].p")], [occurring("w[0].p")]),
        ([occurring("w[1].q")], [occurring("w[1].q")]),
        ([occurring("w[1].p", severity="error")], [occurring("w[1].p", severity="error")]),
        ([occurring("w[1].p", file="b"), occurring("w[2].p")], [occurring("w[1].p", file="b")]),
    ],
)
def test_one_known_occurrence_excuses_one(today, new):
    assert baseline.without(today, baseline.occurrences([occurring("w[1].p")])) == new


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "b.json:1: malformed JSON"),
        ("[]", "not a JSON report"),
        ('{"version": "2.1.0", "runs": []}', "not a JSON report"),
        ('{"version": 1, "findings": [{"id": "a"}]}', "not a JSON report"),
        (json.dumps({"version": 1, "findings": [occurring("a", file=[]).as_json()]}), "not a JSON"),
        ('{"version": 1, "error": "bad input", "findings": []}', "a run that failed"),
    ],
)
def test_a_bad_baseline_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(api.ConfigError, match=message):
        baseline.read(tmp_path / "b.json")


def test_sarif_has_a_result_and_a_lasting_fingerprint_for_each_occurrence():
    text = dump(configuration(*(webhook(f"w{n}.heron.example") for n in range(5))))
    (only,) = check("--info", form="sarif", stdin=text)["runs"]
    assert len(only["results"]) == len(found("--info", stdin=text)) > 5
    assert {len(result["locations"]) for result in only["results"]} == {1}
    prints = [result["partialFingerprints"] for result in only["results"]]
    assert len({each["primaryLocationLineHash"] for each in prints}) == len(prints)
    moved = results("--info", stdin="# moved\n" + text)
    assert [result["partialFingerprints"] for result in moved] == prints
    for rule in only["tool"]["driver"]["rules"]:
        hazard = HAZARDS[rule["id"]]
        assert hazard.summary in rule["fullDescription"]["text"]
        assert hazard.cause in rule["fullDescription"]["text"]
        assert all(part in rule["help"]["text"] for part in (hazard.check, hazard.repair))


def test_sarif_points_at_the_template_where_it_is_known(tmp_path):
    def first(*arguments, **options):
        every = results(*arguments, cwd=tmp_path, **options)
        (own,) = [each for each in every if each["ruleId"] == "cert-rotation-hook"]
        return [place(each) for each in own["locations"] + own["relatedLocations"]]

    (tmp_path / "my render.yaml").write_text(TEXT)
    assert first(stdin=TEXT) == [("cert-jobs/templates/jobs.yaml", 1)]
    ((uri, line),) = first("./my render.yaml")
    assert uri == "my%20render.yaml"
    assert "helm.sh/hook" in TEXT.splitlines()[line - 1]
    shutil.copytree(CHARTS / "cert-jobs", tmp_path / "charts/cert-jobs")
    assert first("my render.yaml") == [("charts/cert-jobs/templates/jobs.yaml", 1), (uri, line)]
    (tmp_path / "charts/cert-jobs").rename(tmp_path / "chart")
    assert first("--chart=chart/", stdin=TEXT) == [("chart/templates/jobs.yaml", 1)]


def test_github_gets_one_command_for_each_occurrence_whatever_the_names(tmp_path):
    name, file = "a%0A\n::error::[b](c)\x1b", "x,line=9::y%.yaml"
    (tmp_path / file).write_text(
        dump(configuration(webhook(bundle="Cg=="), webhook("b.example"), name=name))
    )
    done = postrender("check", "--format=github", "--info", "-q", file, cwd=tmp_path, status=1)
    findings = check("--info", file, cwd=tmp_path)["findings"]
    expected = [(finding, each) for finding in findings for each in finding["locations"]]
    for line, (finding, location) in zip(done.stdout.splitlines(), expected, strict=True):
        _, head, message = line.split("::", 2)
        level, listed = head.split(" ", 1)
        assert level == finding["severity"].replace("info", "notice")
        assert [unquote(each) for each in listed.split(",")] == [
            f"file={file}",
            f"line={location['line']}",
            f"title=postrender {finding['id']}",
        ]
        said, where, remedy = unquote(message).split("\n")
        assert said == finding["message"]
        assert remedy == f"Remedy: {finding['remedy']}"
        assert r"/a%0A\n::error::[b](c)\x1b" in where
    for result in results(file, cwd=tmp_path):
        assert r"\n::error::[b] (c)\x1b" in result["message"]["text"]


def test_the_hooks_under_pre_commit(folder, tmp_path):
    def git(*words, cwd):
        settings = ("user.name=test", "user.email=test@example.com", "commit.gpgsign=false")
        return run(program("git"), *(w for s in settings for w in ("-c", s)), *words, cwd=cwd)

    def pre_commit(status):
        git("add", ".", cwd=folder)
        home = {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")}
        return run(program("pre-commit"), "run", cwd=folder, env=home, status=status).stdout

    source = fresh_checkout(tmp_path / "postrender")
    shutil.copy(HOOKS, source)
    git("add", ".", cwd=source)
    git("commit", "--amend", "--no-edit", cwd=source)
    hooks = [
        {"id": "postrender-check", "files": "^renders/"},
        {"id": "postrender-check-folder", "args": ["cert-jobs"]},
    ]
    revision = git("rev-parse", "HEAD", cwd=source).stdout.strip()
    config = {"repos": [{"repo": str(source), "rev": revision, "hooks": hooks}]}
    (folder / ".pre-commit-config.yaml").write_text(json.dumps(config))
    (folder / "renders").mkdir()
    (folder / "renders/spark.yaml").write_text(TEXT)
    git("init", cwd=folder)
    said = pre_commit(1)
    assert said.count("[cert-rotation-hook]") == 2
    assert "(renders/spark.yaml:" in said
    assert "(cert-jobs/templates/jobs.yaml:" in said

    shutil.rmtree(folder / "cert-jobs/templates")
    for name in ("renders/spark.yaml", "cert-jobs/all.yaml"):
        (folder / name).write_text(FIXED)
    assert pre_commit(0).count("Passed") == 2


def test_the_hooks_defaults_in_a_repository_of_sources(tmp_path):
    shutil.copytree(CHARTS / "cert-jobs", tmp_path / "charts/cert-jobs")
    patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n"
    files = {
        "overlay/kustomization.yaml": "patches: [{path: patches/a.yaml}]",
        "overlay/patches/a.yaml": patch,
        "environments/production.yaml": FIXED,
        "environments/staging.yaml": FIXED,
        "other/all.yaml": FIXED,
        "playbook.yaml": "- hosts: all\n",
        "values.yaml": "replicas: 2\n",
    }
    write(tmp_path, files)
    changed = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.yaml")]
    per_file, whole = (each["args"] for each in yaml.safe_load(HOOKS.read_text()))
    for arguments in ([*per_file, *changed], whole):
        write(tmp_path, files)
        said = postrender("check", *arguments, cwd=tmp_path).stderr
        assert "charts/cert-jobs/Chart.yaml was not built" in said
        assert "overlay/kustomization.yaml was not built" in said
        postrender("check", "--strict", *arguments, cwd=tmp_path, status=1)
        (tmp_path / "environments/staging.yaml").write_text(TEXT)
        findings = check(*arguments, cwd=tmp_path)["findings"]
        assert {each["file"].removeprefix("./") for each in findings} == {
            "environments/staging.yaml"
        }


@pytest.mark.parametrize("folder", ["../renders", "../../far/renders"])
def test_a_kustomization_in_the_working_directory_claims_no_file_outside_it(tmp_path, folder):
    overlay = tmp_path / "near/overlay"
    write(overlay, {"kustomization.yaml": "resources: []"})
    write(overlay / folder, {"all.yaml": TEXT})
    findings = check("--repository", folder, cwd=overlay)["findings"]
    assert {each["file"] for each in findings} == {f"{folder}/all.yaml"}


@pytest.mark.parametrize(
    ("version", "kind"),
    [("helm.toolkit.fluxcd.io/v2", "HelmRelease"), ("argoproj.io/v1alpha1", "Application")],
)
def test_a_pointer_to_a_chart_is_not_taken_for_the_chart(version, kind):
    text = FIXED + dump(thing(version, kind, "heron"))
    assert f"No chart was examined for {kind}/heron" in postrender("check", stdin=text).stderr
    postrender("check", "--strict", stdin=text, status=1)
    postrender("check", "--strict", stdin=FIXED + dump(thing("app.k8s.io/v1beta1", kind, "heron")))
