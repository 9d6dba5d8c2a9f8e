"""`argocd ignore-differences --application` names the entries that match no rendered object."""

from tests.hosts.test_argocd_adopt import application
from tests.support.manifests import configuration, dump, load, sample, thing, webhook
from tests.support.programs import postrender

GROUP = "admissionregistration.k8s.io"


def test_only_entries_that_match_nothing_are_named(tmp_path):
    hooks = configuration(webhook())
    kind, name = hooks["kind"], hooks["metadata"]["name"]
    matching = [
        {"group": GROUP, "kind": kind, "name": name},
        {"group": "*", "kind": "*"},
        {"group": "*", "kind": "ConfigMap"},
        {"group": "admission*", "kind": "*WebhookConfiguration"},
        {"kind": "ConfigMap", "name": "settings", "namespace": "ns"},
        {"kind": "ConfigMap", "name": "{{name}}"},
    ]
    advice = {
        f"Did you mean group: {GROUP}?": {"kind": kind, "name": name},
        "Remove its group.": {"group": "core", "kind": "ConfigMap"},
        "Remove its namespace.": {"group": GROUP, "kind": kind, "namespace": "ns"},
        "Did you mean name: settings?": {"kind": "ConfigMap", "name": "sett*"},
        "Did you mean kind: ConfigMap?": {"kind": "configmap"},
        "Correct it or remove it, unless it is for another source of the app.": {
            "group": "apps",
            "kind": "Deployment",
        },
    }
    entries = [entry | {"jsonPointers": ["/a"]} for entry in [*matching, *advice.values()]]
    file = tmp_path / "app.yaml"
    file.write_text(dump(application({"helm": {}}, ignoreDifferences=entries)))
    render = dump(hooks, thing("v1", "ConfigMap", "settings"))
    command = ("argocd", "ignore-differences", "--skip=unique-names", "--application", file)
    done = postrender(*command, stdin=render)
    lines = done.stderr.splitlines()
    assert [line.partition("ignores nothing. ")[2] for line in lines] == list(advice)
    assert f"spec.ignoreDifferences[{len(matching)}] (kind: {kind}, name: {name})" in lines[0]
    assert load(done.stdout)[0]["spec"]["ignoreDifferences"][1:] == entries[1:]


def test_strict_stops_on_an_entry_that_matches_nothing_and_on_a_warning_of_the_render(tmp_path):
    file, chart = tmp_path / "app.yaml", sample("empty-secret")
    command = ("argocd", "ignore-differences", "--strict", "--application", file)
    file.write_text(dump(application({"helm": {}})))
    assert load(postrender(*command, stdin=chart).stdout)[0]["spec"]["ignoreDifferences"]

    unprotected = chart.replace("-namespace=spark-jobs", "-namespace=")
    done = postrender(*command, stdin=unprotected, status=1)
    assert (done.stdout, "[fail-on-error-refused]" in done.stderr) == ("", True)

    entry = {"kind": "Nest", "jsonPointers": ["/a"]}
    file.write_text(dump(application({"helm": {}}, ignoreDifferences=[entry])))
    done = postrender(*command, stdin=chart, status=1)
    assert (done.stdout, "ignores nothing" in done.stderr) == ("", True)
