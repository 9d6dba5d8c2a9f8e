"""`postrender doctor`: names what is wrong with the webhooks of a live cluster."""
