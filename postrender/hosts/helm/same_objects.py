"""Checks that a chart's copy renders the same objects as the chart. Their values may differ."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from postrender.errors import HostError
from postrender.hosts.helm.hook_split import HelmDocument
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream


def require(first: bytes, second: bytes) -> None:
    """Raises unless both renders hold objects of the same kinds, names and namespaces."""
    _compare(_objects(first), _objects(second))


def require_hooks(
    first: Sequence[HelmDocument], edited: Sequence[str], second: Sequence[HelmDocument]
) -> None:
    """Raises unless the second render has the hooks that remain after the edits.

    They are matched by template and not by name, since charts often give a hook a random name.
    """
    kept = [hook for hook, text in zip(first, edited, strict=True) if text]
    _compare(*(Counter(f"a hook of {each.source}" for each in hooks) for hooks in (kept, second)))


def _objects(manifest: bytes) -> Counter[str]:
    """Counts the objects by `Kind/name` and namespace, as a message would name them."""
    with closing(Stream(io.BytesIO(manifest), "<helm>")) as stream:
        return Counter(
            each.title + (f" in {each.namespace}" if each.namespace else "")
            for each in resources_of(stream)
        )


def _compare(first: Counter[str], second: Counter[str]) -> None:
    """Raises, naming the first object that is in only one of the two renders."""
    for verb, objects in (("lacks", first - second), ("adds", second - first)):
        if objects:
            raise HostError(
                "Helm 3 has to render this chart again to edit its hooks, and the second render "
                f"{verb} {min(objects)}; use Helm 4, or skip the rule that edits them"
            )
