"""Argo CD's own Helm source, with the shipped `helm` ahead of the real one on PATH."""

import json
import os
import shutil

import pytest

from postrender.hosts.argocd.rendering import WARNINGS
from tests.support.argocd import DEPLOY, generate, probe_chart, values_of, write
from tests.support.manifests import annotations, configuration, dump, load, webhook
from tests.support.programs import CHARTS, helm, run, with_helm

ON = ("--set", "postrender.enabled=true")
TEMPLATE = ("template", ".", "--name-template", "spark", "--namespace", "ns", "--include-crds")
CLOSED_SCHEMA = {"additionalProperties": False, "properties": {"a": {}}}


def template(folder, *flags, major=4, **options):
    path = os.pathsep.join([str(DEPLOY / "native"), with_helm(major)["PATH"]])
    return run("helm", *TEMPLATE, *flags, cwd=folder, env={"PATH": path}, **options)


@pytest.fixture
def chart(tmp_path):
    return write(probe_chart(tmp_path), {"values.schema.json": json.dumps(CLOSED_SCHEMA)})


@pytest.mark.parametrize("major", [3, 4])
def test_an_app_that_opts_in_gets_what_the_plugin_gives(major):
    chart = CHARTS / "cert-jobs"
    rendered = load(template(chart, *ON, major=major).stdout)
    assert rendered == generate(chart, major)
    assert rendered != load(template(chart, major=major).stdout)


def test_no_other_app_needs_postrender(chart):
    """PATH has nothing but the two programs named helm."""
    only = {"PATH": os.pathsep.join([str(DEPLOY / "native"), os.path.dirname(helm(3))])}
    plain = ("--set", "a=postrender.enabled=true $(x) *")
    expected = run(helm(3), *TEMPLATE, *plain, cwd=chart).stdout
    off = ("--set", "postrender.skip=x", "--set-string", "postrender.enabled=false")
    for flags in (plain, (*off, *plain), (*plain, *off)):
        assert run("helm", *TEMPLATE, *flags, cwd=chart, env=only).stdout == expected
    assert run("helm", "version", "--short", env=only).stdout.startswith("v3.")
    assert not run("helm", *TEMPLATE, *ON, cwd=chart, env=only, status=127).stdout
    alone = {"PATH": os.pathsep.join([str(DEPLOY / "native")] * 2)}
    assert "no helm on PATH" in run("helm", "version", env=alone, status=127).stderr


def test_the_chart_does_not_see_the_parameters(chart):
    flags = (*ON, "--set", r"a=x\,y", "--set-string", r"postrender.skip=unique-names\,self-heal")
    assert values_of(load(template(chart, *flags).stdout)) == {"a": "x,y"}


@pytest.mark.parametrize(
    "flags",
    [
        ("--set", "postrender.options.unique-names.pattern={name}-mine"),
        ("--set", r"postrender.config=rules: {unique-names: {pattern: '{name}-mine'}\, }"),
        ("--set-file", "postrender.config=other.yaml"),
        (),
    ],
)
def test_the_ways_to_configure_it(tmp_path, flags):
    shutil.copytree(CHARTS / "empty-secret", tmp_path, dirs_exist_ok=True)
    config = "rules: {unique-names: {pattern: '{name}-mine'}}"
    write(tmp_path, {"other.yaml" if flags else "postrender.yaml": config})
    assert "-mine\n" in template(tmp_path, *ON, *flags).stdout


def test_warnings_are_annotations(chart):
    write(chart, {"templates/probe.yaml": dump(configuration(webhook(timeoutSeconds=99)))})
    (warned,) = load(template(chart, *ON).stdout)
    assert "[timeout-invalid] " in annotations(warned)[WARNINGS]
    assert WARNINGS not in template(chart, *ON, "--set", "postrender.annotateWarnings=false").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--set", "postrender.enable=true"), "did you mean 'postrender.enabled'"),
        (("--set", "postrender.skip=unique-names"), "set postrender.enabled"),
        (("--set", "postrender.enabled=yes"), 'must be "true" or "false"'),
        ((*ON, "--set", "postrender.config=values.schema.json"), "a path in fileParameters"),
        ((*ON, "--set-file", "postrender.skip=Chart.yaml"), "belongs in parameters"),
    ],
)
def test_bad_parameters(chart, flags, message):
    done = template(chart, *flags, status=2)
    assert message in done.stderr and not done.stdout


def test_argocd_still_learns_of_a_missing_dependency(chart):
    needs = "{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{name: d, version: 1.0.0}]}"
    write(chart, {"Chart.yaml": needs})
    done = template(chart, *ON, status=1)
    assert done.stdout == ""
    assert done.stderr == template(chart, status=1).stderr
    assert "found in Chart.yaml, but missing in charts" in done.stderr
