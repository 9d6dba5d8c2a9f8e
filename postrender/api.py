"""The Python API. It reads no environment variables and prints nothing."""

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from postrender.config import file
from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import render_stream
from postrender.engine.settings import Settings
from postrender.manifests.stream import Stream
from postrender.results import Finding, Result

ConfigSource = Mapping[str, Any] | str | os.PathLike[str] | None


def render(
    text: str,
    *,
    namespace: str | None = None,
    hooks: str | None = None,
    config: ConfigSource = None,
    options: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> Result:
    """Rewrites manifests. `config` is a path or a mapping; `options` is keyed by RULE.OPTION.

    Raises a PostrenderError for bad input, a bad option, or an unsafe edit that was demanded.
    """
    settings = _settings(config, namespace, hooks, options, only, skip)
    with closing(_stream(text, "<input>")) as stream:
        rendering = render_stream(stream, settings)
        return Result(
            b"".join(rendering.pieces()).decode(), rendering.run.changes, rendering.run.findings
        )


def check(
    *texts: str,
    namespace: str | None = None,
    hooks: str | None = None,
    config: ConfigSource = None,
    options: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> list[Finding]:
    """Checks rendered manifests without changing them, and returns every finding, advice included.

    Each text is the render of one release. Several are also checked for colliding names. The other
    arguments are those of `render`.
    """
    from postrender.engine.auditing import Render, audit

    settings = _settings(config, namespace, hooks, options, only, skip)
    with ExitStack() as stack:
        streams = [
            stack.enter_context(closing(_stream(text, f"<input {number}>")))
            for number, text in enumerate(texts, 1)
        ]
        return audit([Render(stream.file, [stream]) for stream in streams], settings).findings


def _stream(text: str, name: str) -> Stream:
    """The text as a stream of YAML documents, which messages call `name`."""
    return Stream(io.BytesIO(text.encode(errors="surrogatepass")), name)


def _settings(
    config: ConfigSource,
    namespace: str | None,
    hooks: str | None,
    options: Mapping[str, Any] | None,
    only: Sequence[str],
    skip: Sequence[str],
) -> Settings:
    """The settings for one call. The other arguments override what `config` says."""
    configuration = None
    if isinstance(config, Mapping):
        configuration = file.from_mapping(config)
    elif config is not None:
        configuration = file.from_path(config)
    only, skip = (ids.split(",") if isinstance(ids, str) else ids for ids in (only, skip))
    overrides = Overrides(namespace, hooks, only, skip, None, list((options or {}).items()))
    return merge(overrides, configuration)
