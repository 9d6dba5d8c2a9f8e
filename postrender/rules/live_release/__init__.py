"""The rule live-release. `rule.py` has its manual, its options and its entry point."""
