"""Reads manifests, runs the rules and writes the result.

This module does not import click, so that a run without options starts faster.
"""

import time

from postrender.cli import console
from postrender.cli.request import UserRequest
from postrender.engine.rendering import Rendering, render_stream
from postrender.engine.settings import Settings
from postrender.hosts import kustomize
from postrender.kube.host import KUSTOMIZE


def render(request: UserRequest, path: str) -> int:
    """Rewrites plain manifests, or a kustomize function's ResourceList. Returns the exit status."""
    with console.reading(path) as stream:
        if function_input := kustomize.resource_list(stream):
            settings = request.settings(KUSTOMIZE, kustomize.function_config(function_input))
            return finish(request, settings, kustomize.render_function(stream, settings))
        settings = request.settings()
        if console.is_under_forcing_helm():
            settings = settings._replace(host=settings.host._replace(replaces_at=time.time_ns()))
        return finish(request, settings, render_stream(stream, settings))


def finish(request: UserRequest, settings: Settings, rendering: Rendering) -> int:
    """Reports, writes the output unless --strict stops it, and gives the exit status."""
    if not request.deliver(settings, rendering.run.changes, rendering.run.findings):
        return 1
    console.write(rendering.pieces())
    return 0
