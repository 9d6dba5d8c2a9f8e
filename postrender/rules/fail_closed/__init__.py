"""Failing closed: one feature under two ids, for a flag and for a rendered field."""
