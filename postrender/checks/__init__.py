"""Hazards that are reported and not repaired. Checks see the release after the rules."""

from postrender.checks import collisions, interception, servers, trust, tuning

CHECKS = (interception.CHECK, servers.CHECK, trust.CHECK, tuning.CHECK, collisions.CHECK)
