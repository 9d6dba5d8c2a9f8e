"""An app that `adopt` has converted renders through postrender, or not at all."""

import pytest

from postrender.hosts.argocd.rendering import WARNINGS
from tests.hosts.test_argocd_adopt import (
    AUTO,
    GUARD,
    NO_RENAME,
    ON,
    SOURCE,
    adopt,
    application,
    guarded,
    source_of,
)
from tests.hosts.test_argocd_cert_manager import INSTALLED, chart
from tests.hosts.test_argocd_native import TEMPLATE, template
from tests.support.argocd import app_in, generate, probe_chart, values_of, write
from tests.support.manifests import annotations, dump, load
from tests.support.programs import helm, run

OWN = {"name": "site", "value": "north"}
SCOPE = {"name": "postrender.options.unique-names.scope", "value": "cluster"}


def flags_of(block):
    """The arguments that Argo CD makes of a `helm:` block."""
    values = [f"{each['name']}={each['value']}" for each in block.get("parameters", ())]
    files = [f"{each['name']}={each['path']}" for each in block.get("fileParameters", ())]
    pairs = [*(("--set", each) for each in values), *(("--set-file", each) for each in files)]
    return [word for pair in pairs for word in pair]


@pytest.fixture
def adopted():
    """The `helm:` block of an Application after `adopt`."""
    return source_of(adopt(application({"helm": {}})))["helm"]


@pytest.mark.parametrize("major", [3, 4])
def test_helm_fails_on_a_repo_server_without_postrender(tmp_path, adopted, major):
    done = run(helm(major), *TEMPLATE, *flags_of(adopted), cwd=probe_chart(tmp_path), status=1)
    assert "postrender-is-missing-from-the-repo-server" in done.stderr and not done.stdout


def test_the_render_fails_when_the_parameters_are_replaced(tmp_path, adopted):
    flags = flags_of(adopted | {"parameters": [OWN]})
    done = template(probe_chart(tmp_path), *flags, status=2)
    assert done.stderr.startswith("postrender: error: ") and not done.stdout
    assert "Image Updater" in done.stderr


@pytest.mark.parametrize("value", ["true", "false"])
def test_the_chart_does_not_see_the_guard(tmp_path, value):
    flags = flags_of(guarded(OWN, ON | {"value": value}))
    assert values_of(load(template(probe_chart(tmp_path), *flags).stdout)) == {"site": "north"}


def test_two_renders_of_an_adopted_app_are_equal(tmp_path, adopted):
    def renders(block):
        return {template(tmp_path, *flags_of(block), *INSTALLED).stdout for _ in range(2)}

    chart(tmp_path)
    without = adopt(application({"helm": {}}), "--no-cert-manager")
    assert "cert-manager" not in without.stderr + without.stdout
    assert len(renders(adopted)) == 1
    assert len(renders(source_of(without)["helm"])) == 2


def test_the_preview_shows_the_conversion(tmp_path):
    chart(app_in(tmp_path))
    said = adopt(application({}), "--checkout", tmp_path / "repository").stderr
    assert "it gets cert-manager.enabled=auto" in said and "+kind: Certificate" in said


@pytest.mark.parametrize(
    "own",
    [
        AUTO | {"value": "true"},
        {"name": "postrender.skip", "value": "cert-manager"},
        {"name": "postrender.config", "value": "rules: {cert-manager: true}"},
    ],
)
def test_the_users_own_setting_of_cert_manager_stays(own):
    done = adopt(application({"helm": {"parameters": [own]}}), "--rename")
    assert source_of(done)["helm"] == guarded(own, ON)


PLACEHOLDERS_ONLY = {
    "name": "postrender.options.ignore-differences.placeholdersOnly",
    "value": "true",
}


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("RespectIgnoreDifferences=true", (ON, NO_RENAME, PLACEHOLDERS_ONLY)),
        ("Replace=true", (ON, NO_RENAME)),
    ],
)
def test_an_app_whose_syncs_keep_the_live_ca_is_converted_only_on_request(option, expected):
    given = application({"helm": {}}, syncPolicy={"syncOptions": [option]})
    done = adopt(given)
    assert source_of(done)["helm"] == guarded(*expected) and "is left out" in done.stderr
    assert source_of(adopt(given, "--cert-manager"))["helm"] == guarded(*expected, AUTO)


def test_a_configuration_file_that_sets_cert_manager_is_not_overruled(tmp_path):
    write(probe_chart(tmp_path / "apps/spark"), {"postrender.yaml": "rules: {cert-manager: false}"})
    done = adopt(application({}), "--checkout", tmp_path)
    assert source_of(done)["helm"] == guarded(ON, NO_RENAME) and "is left out" in done.stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), [ON, NO_RENAME]),
        (("--cert-manager",), [ON, NO_RENAME, AUTO]),
        (("--rename",), [ON]),
    ],
)
def test_an_app_that_the_last_release_adopted_is_upgraded(flags, expected):
    done = adopt(application({"helm": {"parameters": [ON, NO_RENAME]}}), *flags)
    assert source_of(done)["helm"] == guarded(*expected)
    assert adopt(done.stdout, *flags).stdout == done.stdout


def test_an_app_of_the_plugin_can_be_changed_later():
    skip = {"name": "skip", "array": ["self-heal", "unique-names"]}
    options = {"name": "options", "array": ["failure-policy.policy=keep"]}
    given = application({"plugin": {"name": "postrender", "parameters": [skip, options]}})
    assert source_of(adopt(given, "--rename", "--cert-manager"))["plugin"]["parameters"] == [
        {"name": "skip", "array": ["self-heal"]},
        {
            "name": "options",
            "map": {"failure-policy.policy": "keep", "cert-manager.enabled": "auto"},
        },
    ]


def test_an_option_of_a_skipped_rule_is_reported(tmp_path):
    folder = probe_chart(app_in(tmp_path))
    given = application({"helm": {"parameters": [SCOPE]}})
    assert "unique-names.scope has no effect" in adopt(given).stderr
    assert "no effect" not in adopt(given, "--rename").stderr

    (native,) = load(template(folder, *flags_of(guarded(ON, NO_RENAME, SCOPE))).stdout)
    write(folder, {"postrender.yaml": "rules: {unique-names: {scope: cluster}}"})
    assert [native] == [
        each | {"data": native["data"]} for each in generate(folder, skip=["unique-names"])
    ]
    assert annotations(native)[WARNINGS].startswith(
        "[option-of-skipped-rule] The app skips the rule that would read unique-names.scope."
    )
    assert WARNINGS not in annotations(generate(folder)[0])


def with_generator(spec, **fields):
    """An ApplicationSet with a generator whose template has this spec."""
    given = application({"helm": {}}, "ApplicationSet")
    generators = [{"clusters": {}}, {"list": {"template": {"metadata": {}, "spec": spec}}}]
    return given | {"spec": given["spec"] | {"generators": generators, **fields}}


VALUES_FILE = {"name": "text", "path": "a.txt"}
IN_PLUGIN = [
    {"name": "set", "map": {"site": "north"}},
    {"name": "skip", "array": ["unique-names"]},
    {"name": "options", "map": {"cert-manager.enabled": "auto"}},
]


@pytest.mark.parametrize(
    ("own", "flags", "expected"),
    [
        ({"source": {"path": "b"}}, (), {"source": {"path": "b"}}),
        (
            {"source": {"helm": {"parameters": [OWN]}}},
            (),
            {"source": {"helm": {"parameters": [OWN, ON, NO_RENAME, AUTO]}}},
        ),
        (
            {"source": {"helm": {"fileParameters": [VALUES_FILE]}}},
            (),
            {"source": {"helm": {"fileParameters": [VALUES_FILE, GUARD]}}},
        ),
        (
            {"sources": [{"ref": "values"}, {"chart": "b"}]},
            (),
            {"sources": [{"ref": "values"}, {"chart": "b", "helm": guarded(ON, NO_RENAME, AUTO)}]},
        ),
        (
            {"source": {"repoURL": "b", "helm": {"parameters": [OWN]}}},
            ("--via=plugin",),
            {"source": {"repoURL": "b", "plugin": {"parameters": IN_PLUGIN}}},
        ),
    ],
)
def test_a_generators_template_is_opted_in_too(own, flags, expected):
    done = adopt(with_generator(own), *flags)
    assert (
        load(done.stdout)[0]["spec"]["generators"] == with_generator(expected)["spec"]["generators"]
    )
    assert adopt(done.stdout, *flags).stdout == done.stdout


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (with_generator({"source": {"plugin": {"name": "other"}}}), "another kind of source"),
        (with_generator({}, templatePatch=dump({"spec": {"sources": [SOURCE]}})), "sets `sources`"),
    ],
)
def test_a_set_that_would_override_the_opt_in_is_refused(given, message):
    assert message in adopt(given, status=2).stderr
