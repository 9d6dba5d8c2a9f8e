"""The benchmark's inputs, made from a sample or from a real chart's render."""

import re
from itertools import cycle, islice
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples"

_CONVERSION = """\
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        caBundle: Cg==
        service:
          name: converter
          namespace: operators
"""


def operators(count: int) -> str:
    """Operators in namespaces of their own, each with its webhooks, Service and RBAC."""
    template = (SAMPLES / "renders/rendered-config.yaml").read_text()
    return "".join(
        template.replace("spark-jobs", f"jobs{index}")
        .replace('namespace: "spark-operator"', f"namespace: ns{index}")
        .replace("namespace=spark-operator", f"namespace=ns{index}")
        .replace("spark-", f"app{index}-")
        for index in range(count)
    )


def operator_list(count: int) -> str:
    return _listed(operators(count), "v1", "List")


def joined(renders: list[Path]) -> str:
    return "".join("---\n" + render.read_text(encoding="utf-8") for render in renders)


def copies(render: Path, count: int) -> str:
    return joined([render] * count)


def _documents(render: str) -> list[str]:
    return [each for each in re.split(r"(?m)^---\n", render) if re.search(r"(?m)^kind:", each)]


def _is_definition(document: str) -> bool:
    return "\nkind: CustomResourceDefinition\n" in document


def _converted(document: str) -> str:
    if not _is_definition(document):
        return document
    return document.replace("\nspec:\n", "\nspec:\n" + _CONVERSION, 1)


def with_conversions(render: Path) -> str:
    """Each CRD gains a conversion webhook whose caBundle is a placeholder."""
    return "".join("---\n" + _converted(each) for each in _documents(joined([render])))


def definitions(render: Path, count: int) -> str:
    """Copies of the smaller CRDs under names of their own, each with such a webhook."""
    smallest = sorted(filter(_is_definition, _documents(joined([render]))), key=len)[:4]
    return "".join(
        "---\n" + _converted(each).replace("\n  name: ", f"\n  name: copy{index}-", 1)
        for index, each in enumerate(islice(cycle(smallest), count))
    )


def _listed(render: str, api_version: str, kind: str) -> str:
    items = (re.sub(r"\A(?:#.*\n|\n)*", "", each).rstrip("\n") for each in _documents(render))
    return f"apiVersion: {api_version}\nkind: {kind}\nitems:\n" + "".join(
        "- " + item.replace("\n", "\n  ") + "\n" for item in items
    )


def as_resource_list(render: Path) -> str:
    """What kustomize hands to a function."""
    return _listed(joined([render]), "config.kubernetes.io/v1", "ResourceList")
