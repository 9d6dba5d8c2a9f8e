"""Hazards that are reported and not repaired. Checks see the release after the rules."""

from postrender.analysis import rollouts, routing
from postrender.analysis.certificates import issuance, origin
from postrender.checks import (
    collisions,
    interception,
    job_namespaces,
    operator_flags,
    servers,
    trust,
    tuning,
)

CHECKS = (
    interception.find,
    servers.find,
    job_namespaces.find,
    operator_flags.find,
    trust.find,
    tuning.find,
    collisions.find,
)
HAZARDS = (
    *interception.HAZARDS,
    *servers.HAZARDS,
    *routing.HAZARDS,
    *rollouts.HAZARDS,
    *job_namespaces.HAZARDS,
    *operator_flags.HAZARDS,
    *trust.HAZARDS,
    *issuance.HAZARDS,
    *origin.HAZARDS,
    *tuning.HAZARDS,
    *collisions.HAZARDS,
)
