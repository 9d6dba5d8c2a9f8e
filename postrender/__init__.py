"""Rewrites rendered Helm output so that Kubernetes admission webhooks stay reliable."""

from postrender.api import check, render
from postrender.errors import ConfigError, InputError, PostrenderError, RefusalError
from postrender.results import Change, Finding, Location, Result
from postrender.version import __version__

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
