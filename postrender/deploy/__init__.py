"""A deploy to a live cluster: read, plan, carry out."""
