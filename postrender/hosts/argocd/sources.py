"""Renders an app's folder, as a chart, a kustomization or plain manifests."""

from postrender import temporary
from postrender.errors import ConfigError
from postrender.hosts.argocd import chart, directory, kustomization
from postrender.hosts.argocd.app import App
from postrender.hosts.user_files import KUSTOMIZATION_FILES

# The plugin parameters that only a Helm chart can take.
FOR_CHARTS = ("valueFiles", "values", "set", "setString", "setFile")


def is_chart(app: App) -> bool:
    """Whether the app's folder is a Helm chart, and not a kustomization or plain manifests.

    As in Argo CD, a kustomization wins over a chart, unless Helm settings are given. `render` also
    passes over the chart if the app has `include` or `exclude`.
    """
    has_settings = any(name in app.parameters for name in FOR_CHARTS)
    return (app.folder / "Chart.yaml").exists() and (has_settings or not _is_kustomization(app))


def _is_kustomization(app: App) -> bool:
    return any((app.folder / name).exists() for name in KUSTOMIZATION_FILES)


def render(app: App, enable_helm: bool) -> bytes:
    """The app's manifests before postrender, from the tool that Argo CD would choose.

    Raises if a symlink leads outside the repository, or a parameter does not suit that tool.
    """
    with temporary.folder() as scratch:
        app.repository.require_confined_links(app.folder)
        is_directory = "include" in app.parameters or "exclude" in app.parameters
        if is_chart(app) and not is_directory:
            return chart.render(app, scratch)
        if for_charts := [name for name in FOR_CHARTS if name in app.parameters]:
            reason = "include and exclude are for plain manifests"
            raise ConfigError(
                f"the parameter {for_charts[0]} needs a Helm chart, and "
                + (reason if is_directory else "the app has no Chart.yaml")
            )
        if _is_kustomization(app) and not is_directory:
            return kustomization.render(app, scratch, enable_helm)
        return directory.render(app)
