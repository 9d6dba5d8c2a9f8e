"""Hazards that are reported and not repaired. Checks see the release after the rules."""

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
