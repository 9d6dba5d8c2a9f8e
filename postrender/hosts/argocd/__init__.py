"""Argo CD: the config-management plugin, and settings that make it honour the annotation."""
