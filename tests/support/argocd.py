"""An app as Argo CD hands it to the plugin, and to the `helm` on its PATH."""

import json

import yaml

from tests.support.manifests import load
from tests.support.programs import ROOT, run, with_helm

DEPLOY = ROOT / "deploy/argocd"
PLUGIN = yaml.safe_load((DEPLOY / "plugin.yaml").read_text())["spec"]
PROBE = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }
data:
  kube: {{ .Capabilities.KubeVersion.Version }}
  api: "{{ .Capabilities.APIVersions.Has "birds.example/v1/Nest" }}"
  values: {{ toJson .Values | quote }}
"""


def app_in(tmp_path):
    """Creates the folder of an app in a repository, and returns it."""
    folder = tmp_path / "repository/apps/spark"
    folder.mkdir(parents=True)
    return folder


def write(folder, files):
    """Writes the files, given by relative path, into the folder, and returns the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def probe_chart(folder):
    """Writes a chart whose one ConfigMap shows what Helm was given."""
    chart = "{apiVersion: v2, name: probe, version: 1.0.0}"
    return write(folder, {"Chart.yaml": chart, "templates/probe.yaml": PROBE})


def values_of(objects):
    """The Helm values that the probe chart was rendered with."""
    return json.loads(objects[-1]["data"]["values"])


def generate(folder, major=4, status=0, flags=(), env=None, **parameters):
    """Runs the plugin's generate command as Argo CD does, with the Application's `parameters`.

    Returns the objects, or stderr if `status` expects a failure.
    """
    parameter_types = {str: "string", list: "array", dict: "map"}
    environment = {
        "ARGOCD_APP_NAME": "team_spark",
        "ARGOCD_APP_NAMESPACE": "ns",
        "ARGOCD_APP_SOURCE_PATH": "apps/spark",
        "KUBE_VERSION": "1.31.2",
        "KUBE_API_VERSIONS": "v1,birds.example/v1/Nest",
        "SIDECAR_TOKEN": "private",
        "ARGOCD_APP_PARAMETERS": json.dumps(
            [
                {"name": name, parameter_types[type(value)]: value}
                for name, value in parameters.items()
            ]
            or None
        ),
    }
    done = run(
        *PLUGIN["generate"]["command"],
        *flags,
        cwd=folder,
        env=with_helm(major) | environment | (env or {}),
        status=status,
    )
    assert not (status and done.stdout)
    return done.stderr if status else load(done.stdout)
