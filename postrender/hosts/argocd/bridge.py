"""The argocd-cm entry that makes Argo CD before 3.6 honour the ignore-differences annotation."""

from typing import Any

from postrender.kube.argo import IGNORE_DIFFERENCES
from postrender.kube.resource import Resource
from postrender.manifests import emit, text
from postrender.manifests.nodes import YamlError

KEY = "resource.customizations.ignoreDifferences.all"

# Argo CD runs del(EXPRESSION) on every object, so it yields only real paths, and never fails.
# jq cannot parse YAML. This reads the list under the top-level key, in block or flow style.
EXPRESSION = r"""def quoted: "\"(?:[^\"\\\\\\n]|\\\\.)*\"|'(?:[^'\\n]|'')*'";
def flat: "(?:\(quoted)|[^\"'\\[\\]{}])";
def nested(inner): "(?:\(flat)|[\\[{]\(inner)*[\\]}])";
def listed:
  gsub("(?<kept>\(quoted))|(?:^|\\s)#.*"; .kept // "") | sub("^\\s*---"; "")
  | (if test("^\\s*\\{") then "^\\s*\\{(?:\(nested(nested(flat)))*,)?\\s*"
    else "(?:^|\\n)" + capture("^(?:\\s*\\n)?(?<indent> *)").indent end) as $top
  | capture($top + "[\"']?jsonPointers[\"']? *:"
    + "(?:\\s*\\[(?<flow>\(flat)*)\\]|(?<block>(?:\\s*\\n *- .*)+))")
  | if .flow then .flow | scan("\(quoted)|[^\\s,][^,\\n]*")
    else .block | scan("\\n *- +(.*)")[0] end
  | sub("\\s+$"; "")
  | if startswith("\"") then fromjson?
    elif startswith("'") then .[1:-1] | gsub("''"; "'") else . end;
. as $object
| (.metadata.annotations["ANNOTATION"]? | strings
  | listed | select(startswith("/"))
  | split("/")[1:] | map(gsub("~1"; "/") | gsub("~0"; "~"))
  | try reduce .[] as $step ([]; . as $done
    | . + [if ($object | getpath($done) | type) == "array" then $step | tonumber else $step end])
  | select(. as $found | try ($object | getpath($found) != null) catch false)) as $path
| getpath($path)
""".replace("ANNOTATION", IGNORE_DIFFERENCES)


def entries(current: list[Resource]) -> dict[str, str]:
    """The argocd-cm entry with postrender's jq expression, and the user's rules kept.

    `current` may hold the live argocd-cm, since a patch replaces the whole entry.
    """
    entry: dict[str, Any] = {}
    for resource in current:
        field = resource / "data" / KEY
        try:
            if field.text():
                entry = text.load(field.text()) or entry
            others = [
                expression
                for expression in entry.get("jqPathExpressions") or ()
                if IGNORE_DIFFERENCES not in expression
            ]
        except (YamlError, AttributeError, TypeError):
            raise field.error("must be YAML with lists of pointers or expressions") from None
        entry = {**entry, "jqPathExpressions": others}
    entry["jqPathExpressions"] = [*entry.get("jqPathExpressions", ()), EXPRESSION]
    return {KEY: emit.document(entry)}
