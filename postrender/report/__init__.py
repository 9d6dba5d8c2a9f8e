"""Results as text, diff, JSON and SARIF."""
