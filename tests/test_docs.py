"""The docs are current, and their commands work."""

import re
import sys

import pytest
import yaml

import postrender as api
from postrender.rules import RULES
from tests.cluster.site import ours
from tests.support.checkout import fresh_checkout
from tests.support.live import Upgraded, written_by
from tests.support.manifests import load, sample
from tests.support.programs import ROOT, postrender, run, with_helm

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Each block, with the comment before it."""
    return re.findall(rf"(?:<!-- (.*) -->\n)?```{language}\n((?:.*\n)*?)```", page.read_text())


def test_the_reference_is_not_stale():
    assert (ROOT / "docs/rules.md").read_text() == postrender("rules", "--markdown").stdout, (
        "run `make docs`"
    )


@pytest.mark.parametrize(
    ("page", "major"),
    [(page, 4) for page in PAGES if any(not note for note, _ in blocks(page, "sh"))]
    + [(ROOT / "docs/helm.md", 3)],
    ids=lambda value: getattr(value, "stem", value),
)
def test_the_commands_of_a_page(page, major, api, tmp_path):
    checkout = fresh_checkout(tmp_path / "checkout")
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": "argocd"}})
    api.request("POST", "/api/v1/namespaces/argocd/configmaps", {"metadata": {"name": "argocd-cm"}})
    scripts = [
        script for note, script in blocks(page, "sh") if note in ("", f"only on Helm {major}")
    ]
    if page.stem in ("helm", "README"):
        scripts.append("helm uninstall spark -n spark-operator")
    if page.stem == "troubleshooting":
        scripts = [
            script.replace("spark-operator", api.new_namespace("empty")) for script in scripts
        ]
    shell = ("bash", "-eo", "pipefail", "-c")
    runs = [run(*shell, script, cwd=checkout, env=with_helm(major)) for script in scripts]
    assert "".join(done.stdout for done in runs)
    if page.stem == "README":
        ((_, summary),) = blocks(page, "text")
        assert ours(runs[0].stderr) == summary.splitlines()


def test_the_python_and_configuration_examples():
    ((_, code),) = blocks(ROOT / "docs/findings.md", "python")
    assert "unique-names" in run(sys.executable, "-c", code, cwd=ROOT).stdout
    (_, releases), (_, patches) = blocks(ROOT / "docs/configuration.md", "yaml")
    by_release = ("--config=/dev/stdin", "--release=spark", ROOT / "samples/renders/cert-jobs.yaml")
    assert "ValidatingAdmissionPolicy" in postrender(*by_release, stdin=releases).stdout
    assert (
        "- -logtostderr\n" in api.render(sample("cert-jobs"), config=yaml.safe_load(patches)).output
    )
    ((_, profile),) = blocks(ROOT / "docs/profiles.md", "yaml")
    assert profile == (ROOT / "samples/profile/postrender.yaml").read_text()


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_each_rules_example_is_real(rule):
    lines = re.search(r"```diff\n(.*)```", rule.manual, re.DOTALL)[1].splitlines(keepends=True)
    before, after = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    pattern = ".*".join(map(re.escape, re.split(r" *\.\.\.\n", after)))
    assert before != after
    if rule.id == "live-release":
        live = written_by("a controller", load(before)[0], "failurePolicy", "Fail")
        output = Upgraded(before, before, [live], only=[rule.id]).text
    else:
        output = api.render(before, only=[rule.id]).output
    assert re.fullmatch(pattern, output, re.DOTALL), output


@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret", "rendered-config"])
def test_the_sample_renders_are_current(name):
    command = ("helm", "template", "spark", ROOT / "samples/charts" / name, "-n", "spark-operator")
    assert run(*command, env=with_helm(3)).stdout == sample(name)


def test_the_readmes_diff_is_a_part_of_the_real_one():
    ((_, excerpt),) = blocks(ROOT / "README.md", "diff")
    printed = postrender("diff", ROOT / "samples/renders/empty-secret.yaml").stdout
    assert [part for part in excerpt.split(" ...\n") if part not in printed] == []


def anchors(page):
    """The fragment that GitHub gives each heading."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, fragment in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not fragment or fragment in anchors(target), f"{path}#{fragment}"
