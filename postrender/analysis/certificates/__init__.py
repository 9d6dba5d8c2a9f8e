"""Which certificate each webhook server has, who makes it, and who trusts it."""
