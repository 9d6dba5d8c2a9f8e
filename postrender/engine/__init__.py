"""Runs the patches, the rules and the checks over a release, and writes the result."""
