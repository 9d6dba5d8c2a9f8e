"""The CRDs and charts that the life-cycle tests use."""

from tests.support.custom_kinds import DEFINITIONS
from tests.support.programs import TEST_CHARTS

__all__ = ["DEFINITIONS", "TEST_CHARTS"]
