"""The rule unique-names. `rule.py` has its manual, its options and its entry point."""
