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
        f"{start}: install plain; adopt cert-manager.enabled=true; rollback{how}": (
            "the command succeeds" if how else check,
            "A rollback past the cert-manager rule loses the old CA, so `postrender helm` stops it",
        )
        for start, check in (
            ("certgen helm3", "widgets are reviewed once"),
            ("certgen helm4", "widgets are reviewed once"),
            ("certgen argocd", "widgets are reviewed once"),
            ("render-time helm4", "widgets are admitted"),
        )
        for how in ("", " wrapped")[: 1 + ("helm" in start)]
    },
}


def reason_for(find):
    like = (why for text, (check, why) in KNOWN.items() if find.is_like(Story.parse(text), check))
    return next(like, None)
