"""Looks resources up by name without parsing all of their kind."""

from collections import defaultdict
from collections.abc import Iterable

from postrender.kube import kinds
from postrender.kube.resource import Resource

_FEW_LOOKUPS = 4
_Index = dict[tuple[str, str], list[Resource]]


class NameIndex:
    """Resources of one kind, by namespace and name.

    The first few lookups parse only the resources whose text holds the name. After that, all are
    indexed.
    """

    def __init__(self, resources: list[Resource]) -> None:
        self._resources = resources
        self._narrow: dict[str, _Index] = {}
        self._whole: _Index | None = None

    def holding(self, name: str) -> _Index:
        """An index that has at least every resource of this name."""
        if self._whole is not None:
            return self._whole
        if name in self._narrow:
            return self._narrow[name]
        if len(self._narrow) == _FEW_LOOKUPS:
            self._whole = _indexed(self._resources)
            return self._whole
        self._narrow[name] = _indexed(
            resource for resource in self._resources if resource.may_contain(name.encode())
        )
        return self._narrow[name]


def _indexed(resources: Iterable[Resource]) -> _Index:
    """Resources by namespace and name. The namespace is empty for a cluster-scoped kind."""
    index = defaultdict(list)
    for resource in resources:
        is_cluster_scoped = kinds.is_cluster_scoped(resource.group, resource.kind)
        index["" if is_cluster_scoped else resource.namespace, resource.name].append(resource)
    return index
