"""YAML text only: splitting, parsing and splicing. Nothing here knows about webhooks."""
