"""Rewrites rendered Helm output so that Kubernetes admission webhooks stay reliable."""

from typing import TYPE_CHECKING

from postrender.errors import ConfigError, InputError, PostrenderError, RefusalError
from postrender.version import __version__

if TYPE_CHECKING:
    from postrender.api import check, render
    from postrender.results import Change, Finding, Location, Result
else:
    # Imported on first use, so that the command line can set itself up before the engine loads.
    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'postrender' has no attribute '{name}'")
        module = "postrender.api" if name in ("check", "render") else "postrender.results"
        return getattr(import_module(module), name)


__all__ = [
    "Change",
    "ConfigError",
    "Finding",
    "InputError",
    "Location",
    "PostrenderError",
    "RefusalError",
    "Result",
    "__version__",
    "check",
    "render",
]
