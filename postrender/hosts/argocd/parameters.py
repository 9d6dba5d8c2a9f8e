"""Translates an Application's source into plugin parameters that render the same manifests."""

from typing import Any

from postrender.hosts.argocd import native
from postrender.hosts.argocd.app import PARAMETERS
from postrender.hosts.argocd.sources import FOR_CHARTS
from postrender.kube.resource import Field
from postrender.manifests import emit

Parameters = dict[str, Any]
PLUGIN = "postrender"
# They choose the Helm program and its credentials, which in a sidecar are the sidecar's.
_DROPPED_HELM_SETTINGS = ("version", "passCredentials")


def of_source(source: Field) -> Parameters:
    """The source's plugin parameters, or those that equal its Helm or directory settings."""
    plugin = source / "plugin"
    if plugin:
        listed = [(entry.as_str("name"), entry) for entry in (plugin / "parameters").items()]
        return {name: value for name, entry in listed if (value := _parameter_value(entry))}
    if (kustomize := source / "kustomize").mapping():
        raise kustomize.error("cannot be given to the plugin; move it into the kustomization")
    if (jsonnet := source / "directory" / "jsonnet").mapping():
        raise jsonnet.error("cannot be given to the plugin, which does not render Jsonnet")
    parameters = _of_helm(source / "helm")
    if source / "helm" and not any(parameters.get(name) for name in FOR_CHARTS):
        # Or a kustomization beside the chart would be built in its place.
        parameters["values"] = "{}"
    for name in ("recurse", "include", "exclude"):
        parameters[name] = _as_string_parameter(source / "directory" / name)
    return {name: value for name, value in parameters.items() if value}


def _parameter_value(parameter: Field) -> Any:
    """The value of one entry of `plugin.parameters`: a string, a list or a mapping."""
    return (
        parameter.as_str("string")
        or parameter.as_str_list("array")
        or (parameter / "map").as_str_map()
    )


def _as_string_parameter(field: Field) -> str:
    """The field as a string, with `false` as "", so that the parameter is left out."""
    return "" if field.value is False else field.as_str()


def _of_helm(helm: Field) -> Parameters:
    """The plugin parameters that equal a source's `helm` block."""
    parameters: Parameters = {}
    for name, field in helm.entries().items():
        if name in ("valueFiles", "apiVersions"):
            parameters[name] = field.as_str_list()
        elif name in PARAMETERS and PARAMETERS[name] == "string":
            parameters[name] = _as_string_parameter(field)
        elif name not in ("valuesObject", "parameters", "fileParameters", *_DROPPED_HELM_SETTINGS):
            raise field.error("is not a Helm setting that postrender knows")
    if values := helm / "valuesObject":
        parameters["values"] = emit.document(values.mapping())
    for_postrender = postrender_parameters(helm)
    for entry in (helm / "parameters").items():
        if not (name := entry.as_str("name")).startswith(native.PREFIX):
            setter = "setString" if (entry / "forceString").value else "set"
            parameters.setdefault(setter, {})[name] = entry.as_str("value")
    inline_config = for_postrender.get("config")
    parameters["config"] = native.require_inline(inline_config) if inline_config else None
    for entry in (helm / "fileParameters").items():
        name, path = entry.as_str("name"), entry.as_str("path")
        if name == f"{native.PREFIX}config":
            parameters["config"] = path
        elif name != native.REQUIRED_FILE_PARAMETER:
            parameters.setdefault("setFile", {})[name] = path
    return parameters | {
        "options": native.options(for_postrender),
        "skip": native.skipped(for_postrender),
        "annotateWarnings": for_postrender.get("annotateWarnings"),
    }


def postrender_parameters(helm: Field) -> dict[str, str]:
    """The Helm parameters that are meant for postrender, without their prefix."""
    listed = {
        entry.as_str("name"): entry.as_str("value") for entry in (helm / "parameters").items()
    }
    return {
        native.require_known(name.removeprefix(native.PREFIX)): value
        for name, value in listed.items()
        if name.startswith(native.PREFIX)
    }


def as_list(parameters: Parameters) -> list[dict[str, Any]]:
    """The parameters as an Application's `plugin.parameters` lists them."""
    shapes: dict[type, str] = {str: "string", list: "array", dict: "map"}
    return [{"name": name, shapes[type(value)]: value} for name, value in parameters.items()]
