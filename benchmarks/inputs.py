"""The benchmark's inputs, made from a sample or from a real chart's render."""

import os
import re
import shutil
import subprocess
import tempfile
from itertools import cycle, islice
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples"

_KUSTOMIZATION = "resources: [render.yaml]\ntransformers: [function.yaml]\n"
_FUNCTION = """\
apiVersion: postrender/v1
kind: Postrender
metadata:
  name: postrender
  annotations:
    config.kubernetes.io/function: "exec: {path: ./record}"
"""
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


def joined(renders: list[Path]) -> str:
    return "".join("---\n" + render.read_text(encoding="utf-8") for render in renders)


def copies(render: Path, count: int) -> str:
    return joined([render] * count)


def umbrella(count: int) -> str:
    """One render with that many Spark operators, each with its own names and certificate Jobs."""
    render = (SAMPLES / "renders/cert-jobs.yaml").read_text(encoding="utf-8")
    name = re.compile(r"(?<![\w/])spark-(?=operator|webhook)")
    return "".join("---\n" + name.sub(f"team{number}-", render) for number in range(count))


def _documents(render: str) -> list[str]:
    return [each for each in re.split(r"(?m)^---\n", render) if re.search(r"(?m)^kind:", each)]


def _is_definition(document: str) -> bool:
    return "\nkind: CustomResourceDefinition\n" in document


def _converted(document: str) -> str:
    return document.replace("\nspec:\n", "\nspec:\n" + _CONVERSION, 1)


def definitions(render: Path, count: int) -> str:
    """Copies of the smaller CRDs under names of their own, each with a conversion webhook."""
    smallest = sorted(filter(_is_definition, _documents(joined([render]))), key=len)[:4]
    return "".join(
        "---\n" + _converted(each).replace("\n  name: ", f"\n  name: copy{index}-", 1)
        for index, each in enumerate(islice(cycle(smallest), count))
    )


def as_resource_list(render: Path, kustomize: str) -> str:
    """What kustomize hands to a function."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copyfile(render, folder / "render.yaml")
        (folder / "kustomization.yaml").write_text(_KUSTOMIZATION)
        (folder / "function.yaml").write_text(_FUNCTION)
        (folder / "record").write_text('#!/bin/sh\nexec tee "$RECORD"\n')
        (folder / "record").chmod(0o755)
        subprocess.run(
            [kustomize, "build", "--enable-alpha-plugins", "--enable-exec", folder],
            env={**os.environ, "RECORD": str(folder / "recorded")},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return (folder / "recorded").read_text(encoding="utf-8")
