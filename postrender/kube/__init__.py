"""The object model: resources, workloads, webhooks, selectors and hooks."""
