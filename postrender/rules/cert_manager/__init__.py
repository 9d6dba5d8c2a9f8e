"""The rule cert-manager. `rule.py` has its manual, its options and its entry point."""
