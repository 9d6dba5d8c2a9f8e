"""An Application's source as the plugin's parameters, which mean what its own settings mean."""

from typing import Any

from postrender.hosts.argocd import native
from postrender.hosts.argocd.app import PARAMETERS
from postrender.hosts.argocd.sources import FOR_CHARTS
from postrender.kube.resource import Field
from postrender.manifests import emit

Parameters = dict[str, Any]
PLUGIN = "postrender"
# They choose the Helm program and its credentials, which in a sidecar are the sidecar's.
_NOT_CARRIED = ("version", "passCredentials")


def of_source(source: Field) -> Parameters:
    plugin = source / "plugin"
    if plugin:
        given = [(each.as_str("name"), each) for each in (plugin / "parameters").items()]
        return {name: value for name, each in given if (value := _value(each))}
    if (kustomize := source / "kustomize").mapping():
        raise kustomize.error("cannot be given to the plugin; move it into the kustomization")
    if (jsonnet := source / "directory" / "jsonnet").mapping():
        raise jsonnet.error("cannot be given to the plugin, which does not render Jsonnet")
    found = _of_helm(source / "helm")
    if source / "helm" and not any(found.get(name) for name in FOR_CHARTS):
        # Or a kustomization beside the chart would be built in its place.
        found["values"] = "{}"
    for name in ("recurse", "include", "exclude"):
        found[name] = _word(source / "directory" / name)
    return {name: value for name, value in found.items() if value}


def _value(parameter: Field) -> Any:
    return (
        parameter.as_str("string")
        or parameter.as_str_list("array")
        or (parameter / "map").as_str_map()
    )


def _word(field: Field) -> str:
    return "" if field.value is False else field.as_str()


def _of_helm(helm: Field) -> Parameters:
    found: Parameters = {}
    for name, field in helm.entries().items():
        if name in ("valueFiles", "apiVersions"):
            found[name] = field.as_str_list()
        elif name in PARAMETERS and PARAMETERS[name] == "string":
            found[name] = _word(field)
        elif name not in ("valuesObject", "parameters", "fileParameters", *_NOT_CARRIED):
            raise field.error("is not a Helm setting that postrender knows")
    if values := helm / "valuesObject":
        found["values"] = emit.document(values.mapping())
    own = own_parameters(helm)
    for entry in (helm / "parameters").items():
        if not (name := entry.as_str("name")).startswith(native.PREFIX):
            setter = "setString" if (entry / "forceString").value else "set"
            found.setdefault(setter, {})[name] = entry.as_str("value")
    found["config"] = own.get("config") and native.require_inline(own["config"])
    for entry in (helm / "fileParameters").items():
        name, path = entry.as_str("name"), entry.as_str("path")
        if name == f"{native.PREFIX}config":
            found["config"] = path
        elif name != native.GUARD:
            found.setdefault("setFile", {})[name] = path
    return found | {
        "options": native.options(own),
        "skip": native.skipped(own),
        "annotateWarnings": own.get("annotateWarnings"),
    }


def own_parameters(helm: Field) -> dict[str, str]:
    """The Helm parameters that are meant for postrender, without their prefix."""
    given = {p.as_str("name"): p.as_str("value") for p in (helm / "parameters").items()}
    return {
        native.require_known(name.removeprefix(native.PREFIX)): value
        for name, value in given.items()
        if name.startswith(native.PREFIX)
    }


def as_list(parameters: Parameters) -> list[dict[str, Any]]:
    shapes: dict[type, str] = {str: "string", list: "array", dict: "map"}
    return [{"name": name, shapes[type(value)]: value} for name, value in parameters.items()]
