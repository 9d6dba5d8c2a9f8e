"""postrender argocd status, on a real API server."""

import json

from tests.hosts.test_argocd_adopt import ON, application, guarded
from tests.support.custom_kinds import defined, definition
from tests.support.programs import postrender

FAILED = {"type": "ComparisonError", "message": "cannot render"}


def test_each_application_is_listed_with_its_warnings(api):
    namespace = api.new_namespace("apps")
    warned = {"name": "settings", "annotations": {"postrender/warnings": "[one] A.\n[two] B."}}
    api.must("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": warned})
    resources = [
        {"version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "settings"},
        {"version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "missing"},
        {"group": "absent.example", "version": "v1", "kind": "Nest", "name": "a"},
    ]
    here, there = {"server": "https://kubernetes.default.svc"}, {"name": "north"}
    apps = {
        "broken": ({"helm": guarded(ON)}, here, {"conditions": [FAILED]}),
        "old": ({"helm": {"parameters": [ON]}}, here, {}),
        "plain": ({"helm": {}}, here, {"resources": resources, "conditions": [FAILED]}),
        "remote": ({"helm": guarded(ON)}, there, {"resources": resources}),
        "stopped": ({"helm": guarded(ON | {"value": "false"})}, here, {}),
        "typo": ({"helm": guarded({"name": "postrender.enable", "value": "true"})}, here, {}),
        "warned": ({"plugin": {"name": "postrender"}}, here, {"resources": resources}),
    }
    path = f"/apis/argoproj.io/v1alpha1/namespaces/{namespace}/applications"
    command = ("argocd", "status", "-n", namespace)
    with defined(api, [definition("argoproj.io/v1alpha1", "Application")]):
        assert postrender(*command).stderr == "No Applications found.\n"
        for name, (source, destination, status) in apps.items():
            api.must("POST", path, application(source, name=name, destination=destination))
            api.must("PATCH", f"{path}/{name}/status", {"status": status})
        listed = json.loads(postrender(*command, "--format=json", status=1).stdout)
        table = postrender(*command, status=1).stdout
    assert [(a["name"], a["opted_in"], len(a["warnings"]), len(a["notes"])) for a in listed] == [
        ("broken", "helm", 1, 0),
        ("old", "helm", 1, 0),
        ("plain", "no", 0, 0),
        ("remote", "helm", 0, 1),
        ("stopped", "off", 0, 0),
        ("typo", "invalid", 1, 0),
        ("warned", "plugin", 2, 0),
    ]
    assert table.endswith(
        f"{namespace}/warned   plugin    2\n"
        "  warning: ConfigMap/settings: [one] A.\n"
        "  warning: ConfigMap/settings: [two] B.\n"
    )
    assert "warning: ComparisonError: cannot render" in table
