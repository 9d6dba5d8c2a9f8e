"""Changes a copy of a chart so that its hook templates edit their own output.

The original template becomes a partial. A new one includes it and swaps the lines that changed,
so values that differ on each render, such as passwords, still come from Helm's one real render.
"""

import posixpath
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

from postrender.errors import HostError
from postrender.hosts.helm.chart_files import Files, packed, unpacked
from postrender.hosts.helm.hook_split import HelmDocument
from postrender.manifests import text

# Some lines of a hook, and the lines that replace them.
Swap = tuple[str, str]

# "-----BEGIN" in base64, and what follows it.
_ENCODED_PEM = r"LS0tLS1CRUdJT[A-Za-z0-9+/=]+"
_CHANGED = (
    "postrender: this hook rendered differently the second time, so it cannot be edited; use Helm 4"
)


def wrap(
    files: Files,
    ordinary: Sequence[HelmDocument],
    hooks: Sequence[HelmDocument],
    edited: Sequence[str],
) -> None:
    """Changes the chart's `files` so that each of the `hooks` renders as its text in `edited`."""
    outputs: dict[str, str] = defaultdict(str)
    for document in (*ordinary, *hooks):
        outputs[document.source] += f"---\n{document.text}\n"
    swaps: dict[str, list[Swap]] = defaultdict(list)
    for hook, new in zip(hooks, edited, strict=True):
        if new == hook.text:
            continue
        for old_part, new_part in _swaps(hook, new, outputs[hook.source]):
            swaps[hook.source].append((old_part, new_part))
            outputs[hook.source] = outputs[hook.source].replace(old_part, new_part)
    for source, template_swaps in swaps.items():
        _chart_name, *steps = source.split("/")
        if not _wrap_in_chart(files, steps, source, template_swaps):
            raise HostError(f"cannot find {source} in the chart, so its hooks cannot be edited")


def _swaps(hook: HelmDocument, new: str, output: str) -> list[Swap]:
    """The smallest replacements that turn the hook into `new`, each matching `output` once."""
    old_lines, new_lines = hook.text.splitlines(keepends=True), new.splitlines(keepends=True)
    for context in range(1, len(old_lines) + 1):
        swaps = []
        matcher = SequenceMatcher(None, old_lines, new_lines, autojunk=False)
        for hunk in matcher.get_grouped_opcodes(context):
            _, old_start, _, new_start, _ = hunk[0]
            _, _, old_end, _, new_end = hunk[-1]
            old_part, new_part = old_lines[old_start:old_end], new_lines[new_start:new_end]
            swaps.append(("".join(old_part), "".join(new_part)))
        if _apply_cleanly(swaps, output):
            return swaps
    raise HostError(
        f"{hook.source} renders the same hook twice, so it cannot be edited; use Helm 4"
    )


def _pattern(old: str, new: str) -> str:
    """A regular expression for the old lines.

    A base64 certificate or key that the swap removes matches any other, since each render makes a
    new one.
    """
    return "".join(
        _ENCODED_PEM if index % 2 and part not in new else re.escape(part)
        for index, part in enumerate(re.split(f"({_ENCODED_PEM})", old))
    )


def _apply_cleanly(swaps: list[Swap], output: str) -> bool:
    """Whether each swap, applied in turn, matches the output exactly once."""
    for old, new in swaps:
        if len(re.findall(_pattern(old, new), output)) != 1:
            return False
        output = output.replace(old, new)
    return True


def _wrap_in_chart(
    files: Files, steps: list[str], source: str, swaps: list[Swap], chart: str = ""
) -> bool:
    """Finds the template, in a subchart too, and wraps it. Returns whether it was found.

    `steps` is what remains of the source path, below the chart whose folder is `chart`.
    """
    if steps[0] != "charts":
        return _wrap_template(files, chart, "/".join(steps), source, swaps)
    _charts, alias, *inner_steps = steps
    name, found = _real_name(files, chart, alias), False
    for path in [path for path in files if path.startswith(f"{chart}charts/")]:
        _subchart, *in_subchart = path.removeprefix(f"{chart}charts/").split("/")
        if in_subchart == ["Chart.yaml"] and _metadata(files, path).get("name") == name:
            found |= _wrap_in_chart(
                files, inner_steps, source, swaps, path.removesuffix("Chart.yaml")
            )
        elif not in_subchart and path.endswith(".tgz"):
            inner = unpacked(files[path])
            if _metadata(inner, "Chart.yaml").get("name") == name and _wrap_in_chart(
                inner, inner_steps, source, swaps
            ):
                files[path], found = packed(inner), True
    return found


def _metadata(files: Files, path: str) -> dict[str, object]:
    """The parsed Chart.yaml or requirements.yaml at that path, or an empty mapping."""
    content = text.load(files.get(path, b"").decode("utf-8-sig", errors="replace"))
    return content if isinstance(content, dict) else {}


def _real_name(files: Files, chart: str, alias: str) -> object:
    """The name of the subchart that has this alias."""
    for file in ("Chart.yaml", "requirements.yaml"):
        dependencies = _metadata(files, chart + file).get("dependencies")
        if not isinstance(dependencies, list):
            continue
        for dependency in dependencies:
            if dependency.get("alias") == alias:
                return dependency.get("name")
    return alias


def _template_string(value: str) -> str:
    """A Go template expression for the text. Base64 saves escaping it."""
    return f'(b64dec "{b64encode(value.encode()).decode()}")'


def _wrap_template(files: Files, chart: str, template: str, source: str, swaps: list[Swap]) -> bool:
    """Moves the template to a partial, and writes one that includes it and makes the swaps.

    Returns whether the chart has that template.
    """
    if chart + template not in files:
        return False
    folder, base = posixpath.split(template)
    # One subchart can be wrapped once for each of its aliases.
    while chart + (partial := f"{folder}/_postrender.{base}") in files:
        base = "_" + base
    included = _template_string(partial.removeprefix("templates"))
    base_path = _template_string(source.removesuffix(template) + "templates")
    lines = [
        f'$text := include (print $.Template.BasePath {included}) . | replace "<no value>" ""',
        f"if eq $.Template.BasePath {base_path}",
    ]
    for old, new in swaps:
        pattern = _template_string(_pattern(old, new))
        lines += [f"if ne (len (regexFindAll {pattern} $text -1)) 1", f'fail "{_CHANGED}"', "end"]
        lines.append(f"$text = regexReplaceAllLiteral {pattern} $text {_template_string(new)}")
    files[chart + partial] = files[chart + template]
    files[chart + template] = "\n".join(
        f"{{{{- {line} -}}}}" for line in (*lines, "end", "$text")
    ).encode()
    return True
