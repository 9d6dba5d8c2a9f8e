"""The findings of a deploy that no rule makes."""

from postrender.analysis.outcomes import Hazard

NOT_WORKING = Hazard(
    "not-working-after-deploy",
    "warning",
    "The API server could not call the webhook before Helm's timeout ended.",
    cause="The server is not up, has no trusted certificate, or cannot be reached from the API "
    "server.",
    repair="Run `postrender doctor -n NAMESPACE`, and follow its remedy.",
    check="Run `postrender doctor -n NAMESPACE`.",
)
HAZARDS = (NOT_WORKING,)
