"""A chart's crds/ folder is checked, and a patch for it is refused."""

import os

import pytest

from tests.hosts.test_helm import each_major, template
from tests.support.manifests import certificate, dump, service, thing, workload
from tests.support.programs import postrender, with_helm

PATCH = "patches: [{target: {kind: CustomResourceDefinition, name: %s}, setAnnotations: {a: b}}]"


def definition(name, service_name):
    """A CRD whose conversion webhook calls that Service."""
    client = {"service": {"name": service_name, "namespace": "marsh"}}
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "birds.example",
        "scope": "Namespaced",
        "names": {"kind": name.title(), "plural": name},
        "versions": [
            {"name": each, "served": True, "storage": each == "v1", "schema": schema}
            for each in ("v1", "v2")
        ],
        "conversion": {
            "strategy": "Webhook",
            "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]},
        },
    }
    kind = "CustomResourceDefinition"
    inject = {"cert-manager.io/inject-ca-from": "marsh/heron"}
    return thing("apiextensions.k8s.io/v1", kind, f"{name}.birds.example", inject, spec=spec)


@pytest.fixture
def chart(tmp_path):
    """One of its CRDs expects the chart in the namespace marsh. The other is not for it."""
    objects = [service(), workload(secret="heron-certs"), certificate("heron.marsh.svc")]
    for each in objects:
        each["metadata"]["namespace"] = "{{ .Release.Namespace }}"
    files = {
        "Chart.yaml": "{apiVersion: v2, name: heron, version: 1.0.0}",
        "templates/all.yaml": dump(*objects),
        "crds/all.yaml": dump(definition("eggs", "elsewhere"), definition("nests", "heron")),
    }
    for name, text in files.items():
        (tmp_path / "chart" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "chart" / name).write_text(text)
    return tmp_path / "chart"


@each_major
def test_a_fault_in_the_folder_is_reported(chart, major):
    said = template(major, "a", chart, "-n", "lagoon").stderr
    assert "CustomResourceDefinition/nests.birds.example" in said
    assert "crds/ folder" in said
    assert "eggs" not in said
    assert "crds/" not in template(major, "a", chart, "-n", "lagoon", "--skip-crds").stderr


def test_a_patch_for_the_folder_is_refused_before_helm_installs_it(chart, api, tmp_path):
    (tmp_path / "c.yaml").write_text(PATCH % "nests.*")
    command = "helm", "--config", tmp_path / "c.yaml", "install", "a", chart
    done = postrender(*command, env=os.environ | with_helm(4), status=2)
    assert "nests.birds.example in crds/all.yaml" in done.stderr
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nests.birds.example"
    assert done.stdout == ""
    assert api.get(path) is None


def test_helm_3_can_patch_the_folder_in_a_template_that_includes_it(chart, tmp_path):
    (tmp_path / "c.yaml").write_text(PATCH % "nests.*")
    done = template(3, "a", chart, "--include-crds", own=["--config", tmp_path / "c.yaml"])
    assert "a: b" in done.stdout
