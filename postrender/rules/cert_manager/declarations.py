"""The options and findings of the rule cert-manager, and the exception with which it refuses."""

import re
from typing import Annotated, Literal, NamedTuple

from postrender.analysis.outcomes import Hazard, Objection
from postrender.kube import naming

ID = "cert-manager"
UNMANAGED = Hazard(
    "certificate-not-managed",
    "info",
    "Nothing renews the certificate, and cert-manager could.",
    cause="The chart generates the certificate once in a Job, or again on each render.",
    repair="Pass --option cert-manager.enabled=true.",
)
REFUSED = Hazard(
    "cert-manager-refused",
    "warning",
    "The certificate was not handed to cert-manager, since that is not safe.",
    cause="A controller manages the certificate, or something depends on the old CA or Secret. The "
    "finding says what.",
    repair="Use the chart's own switch for cert-manager, or turn the rule off for this release.",
)
CHECKSUM = Hazard(
    "checksum-may-drift",
    "info",
    "A pod annotation may hash the old certificate.",
    cause="The chart hashes text that one render does not show.",
    repair="Render twice. If the annotation differs, set it to a fixed value with a patch.",
    check="Compare the annotation in two renders.",
)
HAZARDS = (UNMANAGED, REFUSED, CHECKSUM)

YEAR_HOURS = 365 * 24
# Twice this, for the CA, still fits the 292 years that a Go duration can hold.
MOST_HOURS = 100 * YEAR_HOURS


USE_CHARTS_SWITCH = "Use the chart's own switch for cert-manager, or turn this rule off."


class CannotConvert(Exception):
    """Ends the conversion of one certificate. `objection` says why, and what the user can do."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.objection = Objection(reason, USE_CHARTS_SWITCH)


def _duration_problem(text: str) -> str:
    if not text or (re.fullmatch("[1-9][0-9]{0,5}h", text) and int(text[:-1]) <= MOST_HOURS):
        return ""
    return f"must be a number of hours from 1h to {MOST_HOURS}h, such as 2160h"


def _name_problem(text: str) -> str:
    return "" if not text or naming.is_object_name(text) else "must be an object's name"


class Options(NamedTuple):
    issuer: Annotated[
        str,
        "The name of an existing issuer to use, in place of a new CA for this release. It has to "
        "fill `ca.crt`.",
        _name_problem,
    ] = ""
    issuer_kind: Annotated[Literal["Issuer", "ClusterIssuer"], "The kind of `issuer`."] = "Issuer"
    duration: Annotated[
        str,
        "The serving certificate's lifetime, such as `2160h`. Empty means as long as the chart's "
        "own certificate, and at least a year.",
        _duration_problem,
    ] = ""
