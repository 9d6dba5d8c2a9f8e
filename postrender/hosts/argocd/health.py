"""The argocd-cm entries that show a webhook configuration which nobody filled as Degraded."""

from pathlib import Path

from postrender.kube import kinds


def entries() -> dict[str, str]:
    script = Path(__file__).with_name("health.lua").read_text(encoding="utf-8")
    return {
        f"resource.customizations.health.{kinds.ADMISSION_GROUP}_{kind}": script
        for kind in sorted(kinds.CONFIGURATIONS)
    }
