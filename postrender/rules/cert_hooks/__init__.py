"""The rule cert-hooks. `rule.py` has its manual, its options and its entry point."""
