"""The hazards that only a live cluster can show. `doctor` finds them."""

from postrender.analysis.outcomes import Hazard

EMPTY_BUNDLE = Hazard("ca-bundle-empty", "error", "The caBundle holds no certificate.")
EXPIRED = Hazard(
    "certificate-expired",
    "error",
    "The CA or the serving certificate is expired, or not valid yet.",
)
EXPIRING = Hazard(
    "certificate-expiring", "warning", "The CA or the serving certificate expires within 21 days."
)
UNTRUSTED = Hazard("ca-mismatch", "error", "The caBundle did not sign the serving certificate.")
WRONG_NAME = Hazard(
    "certificate-name-mismatch", "error", "The serving certificate is for another name."
)
EMPTY_SECRET = Hazard("secret-empty", "error", "The server's certificate Secret is empty or gone.")
STALE_POD = Hazard(
    "pod-older-than-certificate", "warning", "A pod started before its certificate was made."
)
NO_SERVICE = Hazard("service-missing", "error", "The webhook's Service does not exist.")
NO_ENDPOINTS = Hazard(
    "no-ready-endpoints", "error", "No ready pod is behind the webhook's Service."
)
UNREACHABLE = Hazard(
    "server-unreachable", "warning", "A webhook's URL does not answer from this machine."
)
UNREGISTERED = Hazard(
    "configuration-missing", "error", "The configuration that an operator's flags name is missing."
)
TAKEN = Hazard(
    "configuration-taken", "error", "An operator's configuration points at another install."
)
ORPHAN = Hazard("orphaned-webhook", "error", "A fail-closed webhook has outlived its server.")
UNCHECKED = Hazard(
    "could-not-check", "warning", "Something could not be read, so it may hide a fault."
)

LIVE_HAZARDS = (
    EMPTY_BUNDLE,
    EXPIRED,
    EXPIRING,
    UNTRUSTED,
    WRONG_NAME,
    EMPTY_SECRET,
    STALE_POD,
    NO_SERVICE,
    NO_ENDPOINTS,
    UNREACHABLE,
    UNREGISTERED,
    TAKEN,
    ORPHAN,
    UNCHECKED,
)
