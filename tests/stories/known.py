"""Finds that are not mended yet. They are faults, and no exceptions to the promises.

A soak counts them apart and does not shrink them again. Each is a test that is expected to fail:
once it passes, move its story to REGRESSIONS.
"""

from tests.stories.story import Story

# A story, the check that it breaks, and why.
KNOWN = {
    **{
        f"{chart} argocd: install plain; adopt; rollback first; deploy": (
            "pods are reviewed once",
            "A prune after the rollback deletes the operator's registration, and no pod restarts",
        )
        for chart in ("cert-jobs", "empty-secret", "all-namespaces")
    },
    **{
        f"{chart} argocd replace changed-only: install plain; adopt": (
            "widgets are admitted",
            "The first sync replaces the annotated configuration, and clears the server's CA",
        )
        for chart in ("conversion", "throwaway-ca")
    },
    **{
        f"cert-jobs {helm}: install plain; second-install namesake; adopt": (
            "second install: pods are reviewed once",
            "The old pod deletes the configuration that both shared, as on any restart",
        )
        for helm in ("helm3", "helm4")
    },
    **{
        f"no-checksum {helm}: install plain; deploy; adopt --atomic {fault}; rollback first": (
            "widgets are reviewed once",
            "Adoption replaced a stale pod, and the chart's rollback needs that pod's certificate",
        )
        for helm in ("helm3", "helm4")
        for fault in ("interrupted", "hook-fails")
    },
    "certgen argocd: install plain; adopt interrupted-early cert-manager.enabled=true;"
    " add-webhook pod-never-starts": (
        "configmaps are admitted",
        "A new webhook gets only cert-manager's CA, while the old pod still serves",
    ),
    "render-time helm4: install plain; adopt cert-manager.enabled=true; rollback": (
        "the command succeeds",
        "A plain rollback conflicts with the CA that cert-manager has injected",
    ),
    **{
        f"{chart} helm4: install cert-manager.enabled=true; add-webhook; rollback": (
            "configmaps are left alone",
            "A plain rollback cannot drop a webhook of which cert-manager claims a part",
        )
        for chart in ("render-time", "certgen")
    },
}


def reason_for(find):
    # A rollback through `postrender helm` counts as known only once it has shrunk to a plain one.
    if "wrapped" in find.story.steps[-1].words:
        return None
    like = (why for text, (check, why) in KNOWN.items() if find.is_like(Story.parse(text), check))
    return next(like, None)
