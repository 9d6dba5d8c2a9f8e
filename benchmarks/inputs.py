"""Inputs for the benchmark that need no corpus."""

from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples" / "renders"


def operators(count: int) -> str:
    """Operators in namespaces of their own, each with its webhooks, Service and RBAC."""
    template = (SAMPLES / "rendered-config.yaml").read_text()
    return "".join(
        template.replace("spark-jobs", f"jobs{index}")
        .replace('namespace: "spark-operator"', f"namespace: ns{index}")
        .replace("namespace=spark-operator", f"namespace=ns{index}")
        .replace("spark-", f"app{index}-")
        for index in range(count)
    )
