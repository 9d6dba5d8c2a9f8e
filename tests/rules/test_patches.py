import pytest

import postrender
from tests.support import programs
from tests.support.manifests import (
    Rendered,
    annotations,
    configuration,
    container,
    dump,
    sample,
    secret,
    service,
    thing,
    working_server,
    workload,
)
from tests.support.programs import SAMPLES

DEPLOYMENT = {"target": {"kind": "Deployment"}}
FLAGS = {**DEPLOYMENT, "container": "main"}


def run(content, *patches):
    """Renders `content` with these patches in the configuration."""
    return Rendered(content, config={"patches": list(patches)})


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        (["--a=1"], {"setFlags": {"a": 2, "b": True, "-c": None}}, ["--a=2", "--b=true", "-c"]),
        (
            ["-a", "1", "file"],
            {"setFlags": {"a": "on", "b": "x y"}},
            ["-a", "on", "-b=x y", "file"],
        ),
        (["--a", "1", "--b", "--a=2"], {"removeFlags": ["--a"]}, ["--b"]),
        (["--a=1"], {"removeFlags": ["a"], "setFlags": {"b": 1}}, ["--b=1"]),
        (["serve"], {"setFlags": {"a": 1}}, ["serve", "--a=1"]),
    ],
)
def test_flags_are_set_and_removed(before, patch, after):
    result = run(workload(*before), FLAGS | patch)
    assert result.args == after
    assert {change.rule for change in result.changes} == {"patches"}


@pytest.mark.parametrize(
    ("command", "args", "after"),
    [
        ("", "-v=2", "| -v=2 --new=1"),
        ("", "--long -v=2", "| --long -v=2 --new=1"),
        ("", "--long -vv", "| --long -vv --new=1"),
        ("", "-long -v=2", "| -long -v=2 -new=1"),
        ("", "serve -- file", "| serve --new=1 -- file"),
        ("", "serve --", "| serve --new=1 --"),
        ("", "--long -- -other", "| --long --new=1 -- -other"),
        ("", "--long -- --new=0", "| --long --new=1 -- --new=0"),
        ("", "--long -- ls -l", "| --long --new=1 -- ls -l"),
        ("op --long -- file", "other", "op --long --new=1 -- file | other"),
        ("/sbin/tini -g -- op", "", "/sbin/tini -g -- op | --new=1"),
        ("", "tini -g -- op -- file", "| tini -g -- op --new=1 -- file"),
        ("starter --", "op", "starter -- | op --new=1"),
        ("wait-for db -- op -long", "", "wait-for db -- op -long -new=1 |"),
        ("", "exec --local -- /op --long", "| exec --local -- /op --long --new=1"),
    ],
)
def test_a_new_flag_is_one_that_the_program_reads(command, args, after):
    result = run(workload(*args.split(), command=command.split()), FLAGS | {"setFlags": {"new": 1}})
    edited = container(result.one("Deployment"))
    assert [*edited["command"], "|", *edited["args"]] == after.split()


def test_an_operand_that_looks_like_a_flag_is_not_removed():
    assert run(workload("--a", "--", "--a"), FLAGS | {"removeFlags": ["a"]}).args == ["--", "--a"]


def test_pflag_accepts_the_flags_as_they_are_added():
    patch = FLAGS | {"setFlags": {"output": "name", "dry-run": "client"}}
    words = run(workload("create", "job", "j", "--image=i", "-v=0", "--", "ls"), patch).args
    assert programs.run(programs.program("kubectl"), *words).stdout == "job.batch/j\n"


@pytest.mark.parametrize(
    "text", ["on", "123", "a: b", "two\nlines", "ends\n", " x", "null", "1e3", "0o7", "é #", ""]
)
def test_a_users_text_stays_a_string(text):
    result = run(workload(), DEPLOYMENT | {"setAnnotations": {text or "k": text}})
    assert annotations(result.one("Deployment")) == {text or "k": text}


def test_a_target_is_matched_by_name_and_labels():
    labelled = workload(name="egret")
    labelled["metadata"]["labels"] = {"tier": "a"}
    for target in ({"name": "eg*"}, {"labels": {"tier": "a"}}):
        result = run(dump(workload(), labelled), {"target": target, "setAnnotations": {"a": "b"}})
        assert [change.resource for change in result.changes] == ["Deployment/egret"]


def test_json_patch_keeps_the_text_around_it():
    operations = [
        {"op": "test", "path": "/spec/replicas", "value": 1},
        {"op": "replace", "path": "/spec/replicas", "value": 2},
        {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "-v=4"},
    ]
    text = sample("cert-jobs")
    output = postrender.render(
        text, only=["patches"], config={"patches": [DEPLOYMENT | {"jsonPatch": operations}]}
    ).output
    assert output == text.replace("replicas: 1", "replicas: 2").replace(
        "selector=\n", "selector=\n            - -v=4\n"
    )


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (
            {"target": {"kind": "Deploymnet"}, "setAnnotations": {"a": "b"}},
            "did you mean 'Deployment'",
        ),
        (FLAGS | {"container": "mian", "setFlags": {"a": 1}}, "did you mean 'main'"),
        (
            DEPLOYMENT | {"jsonPatch": [{"op": "remove", "path": "/spec/x"}]},
            "cannot remove /spec/x",
        ),
        (DEPLOYMENT | {"jsonPatch": [{"op": "add", "path": "/x"}]}, "'value' is a required"),
        (DEPLOYMENT, "needs setFlags"),
    ],
)
def test_a_mistake_in_a_patch_is_named(patch, message):
    with pytest.raises(postrender.ConfigError, match=message):
        run(workload(), patch)


def test_an_optional_patch_may_match_nothing():
    assert run(
        workload(), {"target": {"name": "x"}, "optional": True, "setAnnotations": {"a": "b"}}
    ).unchanged


def test_a_failed_test_does_not_quote_a_secret():
    patch = {
        "target": {"kind": "Secret"},
        "jsonPatch": [{"op": "test", "path": "/data/k", "value": "x"}],
    }
    with pytest.raises(postrender.ConfigError) as caught:
        run(secret(data={"k": "c2VjcmV0"}), patch)
    assert "c2VjcmV0" not in str(caught.value)


def test_a_patch_and_a_rule_that_contradict_each_other_are_an_error():
    patch = DEPLOYMENT | {"container": "operator", "setFlags": {"webhook-fail-on-error": False}}
    with pytest.raises(
        postrender.ConfigError, match=r"patches\[0\] and fail-on-error write different values"
    ):
        run(sample("cert-jobs"), patch)
    operation = {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}
    closed = dump(configuration(), *working_server()).replace("Ignore", "Fail")
    with pytest.raises(postrender.ConfigError, match="failure-policy write different values"):
        run(closed, {"target": {"name": "hooks"}, "jsonPatch": [operation]})


def test_a_users_profile_teaches_the_rules_a_new_operator():
    text = (SAMPLES / "profile/heron.yaml").read_text()
    assert Rendered(text).unchanged
    assert Rendered(text, config=SAMPLES / "profile/postrender.yaml").args == [
        "--register-as=heron-hooks-heron-system",
        "--service=heron",
        "--watch=wetland",
        "--strict-admission=true",
        "--select-namespaces=kubernetes.io/metadata.name=wetland",
    ]


EVERYTHING = {"target": {"name": "*"}}
SHOP = [
    service(),
    workload(),
    thing("v1", "ConfigMap", "old", {"helm.sh/hook": "pre-install"}),
]


def test_a_label_goes_on_each_object_and_into_no_selector():
    result = run(dump(*SHOP), EVERYTHING | {"setLabels": {"example.com/team": "birds", "tier": 1}})
    labels = {"example.com/team": "birds", "tier": "1"}
    assert result.objects == [o | {"metadata": o["metadata"] | {"labels": labels}} for o in SHOP]


@pytest.mark.parametrize("index", range(3))
def test_delete_drops_the_object_and_nothing_else(index):
    patch = {"target": {"kind": SHOP[index]["kind"]}, "delete": True, "optional": True}
    assert run(dump(*SHOP), patch).objects == [o for o in SHOP if o is not SHOP[index]]


@pytest.mark.parametrize(
    ("patch", "error"),
    [
        ({"delete": True}, "deletes the last object"),
        ({"delete": False}, "must be true"),
        ({"delete": True, "setLabels": {"a": "b"}}, "cannot both delete"),
        ({"setLabels": {"team": "two words"}}, "must be a label value"),
        ({"setLabels": {"a/b/c": "d"}}, "no valid label name"),
    ],
)
def test_a_patch_that_could_not_be_applied_is_refused(patch, error):
    with pytest.raises(postrender.ConfigError, match=error):
        run(dump(*SHOP), EVERYTHING | patch)
