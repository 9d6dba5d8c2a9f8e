import json
import sys
from types import MappingProxyType

import pytest
from jsonschema import Draft202012Validator

import postrender as api
from postrender.profiles.matching import builtin
from postrender.rules import RULES
from tests.support.manifests import (
    configuration,
    dump,
    load,
)
from tests.support.programs import ROOT, SAMPLES, postrender, program, run
from tests.support.terminal import on_terminal

FILE = SAMPLES / "renders/cert-jobs.yaml"
TEXT = FILE.read_text()
FIXED = api.render(TEXT).output
REFUSED = TEXT.replace("-namespace=spark-jobs", "-namespace=")


def fails(*arguments, **options):
    """The one line of error of a run that must exit with 2 and print nothing on stdout."""
    done = postrender(*arguments, status=2, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def test_a_pipe_a_file_and_the_module_agree():
    assert postrender(stdin=TEXT).stdout == postrender("render", FILE).stdout == FIXED
    quiet = run(sys.executable, "-m", "postrender", "-q", FILE)
    assert quiet.stdout == FIXED
    assert quiet.stderr == ""
    assert postrender().stdout == ""


def test_strict_writes_nothing_on_a_warning():
    assert postrender("--strict", "--option=cert-hooks.strip=all", stdin=TEXT).stdout
    stopped = postrender("--strict", stdin=REFUSED, status=1)
    assert stopped.stdout == ""
    assert "fail-on-error-refused" in stopped.stderr


def test_the_report_explains_every_change_and_a_failure(tmp_path):
    report = tmp_path / "report.json"
    postrender("--report", report, FILE)
    changes = json.loads(report.read_text())["changes"]
    assert changes
    assert all(each["rule"] and each["resource"] and each["reason"] for each in changes)
    fails("--report", report, stdin="a: [")
    assert "malformed YAML" in json.loads(report.read_text())["error"]


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text("namespace: file\nrules: {unique-names: {pattern: '{name}.{namespace}'}}")
    variables = {"POSTRENDER_CONFIG": str(config), "HELM_NAMESPACE": "wrong"}
    assert "config.file" in postrender(FILE, env=variables).stdout
    variables |= {
        "POSTRENDER_NAMESPACE": "env",
        "POSTRENDER_SET": "unique-names.pattern={name}-x-{namespace}",
    }
    assert "config-x-env" in postrender(FILE, env=variables).stdout
    assert (
        "config-y-flag"
        in postrender(
            FILE, "-n", "flag", "--set=unique-names.pattern={name}-y-{namespace}", env=variables
        ).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--skip=cert-hoks"], "did you mean 'cert-hooks'"),
        (["--set=failure-policy.polcy=Fail"], "did you mean 'policy'"),
        (["--set=failure-policy.policy=fail"], "did you mean 'Fail'"),
        (["--set=fail-on-error.own=maybe"], "true or false"),
        (["--set=fail-on-error.namespaceSelector=a"], "KEY=VALUE"),
        (["--set=unique-names.pattern=x"], "{name} once"),
        (["--set=oops"], "RULE.OPTION=VALUE"),
        (["-n", "Bad_Name"], "not a valid namespace"),
        (["--hooks=flux"], "'flux' is not one of"),
        (["/no/such.yaml"], "cannot read /no/such.yaml"),
        (["-c", "/no/such.yaml"], "cannot read /no/such.yaml"),
        (["--report", "/no/such/report"], "cannot write"),
        (["chekc"], "did you mean 'check'"),
        (["rules", "unique-name"], "did you mean 'unique-names'"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in fails(*arguments, stdin=TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "rules:\n  failure-policy:\n    polcy: Fail",
            "c.yaml:3: rules[failure-policy].polcy: unknown key; did you mean 'policy'?",
        ),
        (
            "\nrules:\n  cert-hook: {}",
            "c.yaml:3: rules[cert-hook]: unknown key; did you mean 'cert-hooks'?",
        ),
        (
            "skip:\n- self-hael",
            "c.yaml:2: skip[0]: 'self-hael' is not valid; did you mean 'self-heal'?",
        ),
        ("silence: [fail-open]", "did you mean 'fails-open'"),
        ("apiVersion: postrender/v2", "must be postrender/v1"),
        ("strict: 3", "must be true or false"),
        ("- a", "must be a mapping"),
        ("{}\n---\n{}", "one document"),
        ("profiles: [{name: a, containers: [{}]}]", "needs flags, image or word"),
    ],
)
def test_bad_configuration(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    assert message in fails("-c", "c.yaml", stdin=TEXT, cwd=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["123", "no", "010", "1e3"])
def test_a_configuration_means_what_it_says_however_it_was_saved(tmp_path, encoding, word):
    text = (
        f"--- # mine\r\nnamespace: {word}\t\r\npatches:\r\n- target: {{kind: Service}}\r\n"
        f"  setAnnotations: {{n: {word}}}"
    )
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    output = api.render(TEXT, config=tmp_path / "c.yaml").output
    assert f"=spark-webhook-config-{word}\n" in output
    assert f'"n": "{word}"' in output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "          args:\n            - -namespace",
            "          args: 5\n          x:\n            - -namespace",
            "args must be a list, not a number",
        ),
        ("  replicas: 1", "\treplicas: 1", "indent with spaces"),
        ("  replicas: 1", "```yaml", "Markdown fence"),
        ("  replicas: 1", "  a:\xa0b: c: d", "no-break space"),
        ("  replicas: 1", "  replicas: *none", "alias has no anchor"),
    ],
)
def test_bad_input_names_the_document_its_source_and_the_line(old, new, message):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    said = fails(stdin=TEXT.replace(old, new))
    assert f"<stdin>:{line}: document 2 (# Source: cert-jobs/templates/deployment.yaml)" in said
    assert message in said


def test_a_misspelt_opt_out_is_an_error():
    assert "did you mean 'unique-names'" in fails(
        stdin=dump(configuration(annotations={"postrender/skip": "uniqe-names"}))
    )


def test_colour_only_on_a_terminal_and_never_with_no_color():
    command = (program("postrender"), "check", FILE)
    assert "\x1b[" in on_terminal(*command, status=1, env={"TERM": "xterm", "NO_COLOR": ""})
    assert "\x1b[" not in on_terminal(*command, status=1, env={"TERM": "xterm", "NO_COLOR": "1"})
    assert "\x1b[" not in run(*command, status=1).stdout


def test_the_published_schema_is_current_and_accepts_what_ships():
    printed = postrender("rules", "--schema").stdout
    assert (ROOT / "postrender/schemas/config.json").read_text() == printed, "run `make docs`"
    schema = json.loads(printed)
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate({"profiles": builtin()})
    assert "-webhook-timeout=10" in api.render(TEXT, config=SAMPLES / "postrender.yaml").output


def test_rules_version_and_completion():
    assert all(rule.id in postrender("rules").stdout for rule in RULES)
    assert "generator=auto" in postrender("rules", "cert-hooks").stdout
    version = load((ROOT / "plugin.yaml").read_text())[0]["version"]
    assert postrender("--version").stdout == f"postrender {version}\n"
    assert "_POSTRENDER_COMPLETE" in postrender("completion", "zsh").stdout
    asking = {
        "_POSTRENDER_COMPLETE": "bash_complete",
        "COMP_WORDS": "postrender do",
        "COMP_CWORD": "1",
    }
    assert postrender(env=asking).stdout == "plain,doctor\n"


def test_jsonschema_is_not_imported_without_a_configuration():
    assert (
        "jsonschema" not in run(sys.executable, "-X", "importtime", "-m", "postrender", FILE).stderr
    )


@pytest.mark.parametrize("arguments", [(), (FILE,)], ids=["pipe", "file"])
def test_a_run_without_options_spares_the_parser_and_says_the_same(arguments):
    plain = run(sys.executable, "-X", "importtime", "-m", "postrender", *arguments, stdin=TEXT)
    parsed = postrender("render", *arguments, stdin=TEXT)
    lines = plain.stderr.splitlines()
    messages = [line for line in lines if not line.startswith("import time:")]
    assert plain.stdout == parsed.stdout
    assert messages == parsed.stderr.splitlines()
    assert "click" not in {line.rpartition("|")[2].strip() for line in lines}


def test_a_variable_counts_in_a_run_without_options():
    done = postrender(stdin=TEXT, env={"POSTRENDER_QUIET": "1"})
    assert done.stdout == FIXED
    assert done.stderr == ""


def test_options_can_differ_by_release(tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text(
        "skip: [cert-hooks]\nreleases:\n  old: {skip: [unique-names]}\n"
        "  marsh/old: {rules: {unique-names: {pattern: '{name}-x'}}}\n"
    )

    def rules(*flags):
        postrender("-c", config, f"--report={tmp_path}/{{release}}.json", *flags, stdin=TEXT)
        changes = json.loads((tmp_path / f"{flags[1]}.json").read_text())["changes"]
        return {each["rule"] for each in changes} & {"cert-hooks", "unique-names"}

    assert rules("--release", "new") == {"unique-names"}
    assert rules("--release", "old") == set()
    assert "config-x" in postrender("-c", config, "--release=old", "-nmarsh", stdin=TEXT).stdout
    assert "pass --release" in fails("-c", config, stdin=TEXT)
    config.write_text("releases:\n  old:\n    rules: {unique-names: {scop: x}}\n")
    assert "c.yaml:3: releases.old.rules" in fails("-c", config, "--release=new", stdin=TEXT)


def test_the_api_takes_any_mapping_as_its_configuration():
    config = MappingProxyType({"rules": MappingProxyType({"unique-names": {"enabled": False}})})
    assert api.render(TEXT, config=config) == api.render(TEXT, skip=["unique-names"])
    with pytest.raises(api.ConfigError, match="configuration: a set cannot"):
        api.render(TEXT, config={"skip": {"unique-names"}})
