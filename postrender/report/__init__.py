"""Formats results: text, diffs, JSON, SARIF, GitHub annotations, metrics and the manual."""
