"""Typed declarations of what a configuration may hold, and the schema published from them."""
