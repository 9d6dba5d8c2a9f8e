"""The argocd-cm entry that makes Argo CD before 3.6 honour the ignore-differences annotation."""

from typing import Any

from postrender.kube.argo import IGNORE_DIFFERENCES
from postrender.kube.resource import Resource
from postrender.manifests import emit, text
from postrender.manifests.nodes import YamlError

KEY = "resource.customizations.ignoreDifferences.all"

# Argo CD runs del(EXPRESSION) on every object, so it yields only real paths, and never fails.
EXPRESSION = rf""". as $object
| (.metadata.annotations["{IGNORE_DIFFERENCES}"]? | strings
  | gsub("(^|\\s)#[^\\n]*"; "")
  | scan("(?:^|[\\s\\[,])[\"']?(/[^\\s\"',\\]}}]+)")[0]
  | split("/")[1:] | map(gsub("~1"; "/") | gsub("~0"; "~"))
  | try reduce .[] as $step ([]; . as $done
    | . + [if ($object | getpath($done) | type) == "array" then $step | tonumber else $step end])
  | select(. as $found | try ($object | getpath($found) != null) catch false)) as $path
| getpath($path)
"""


def patch(current: list[Resource]) -> dict[str, Any]:
    """`current` may hold the live argocd-cm, since a patch replaces the whole entry."""
    entry: dict[str, Any] = {}
    for resource in current:
        field = resource / "data" / KEY
        try:
            entry = text.load(field.text()) or entry if field.text() else entry
            others = [
                each
                for each in entry.get("jqPathExpressions") or ()
                if IGNORE_DIFFERENCES not in each
            ]
        except (YamlError, AttributeError, TypeError):
            raise field.error("must be YAML with lists of pointers or expressions") from None
        entry = {**entry, "jqPathExpressions": others}
    entry["jqPathExpressions"] = [*entry.get("jqPathExpressions", ()), EXPRESSION]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-cm"},
        "data": {KEY: emit.document(entry)},
    }
