"""What the documents mean to Kubernetes: workloads, webhooks, selectors, hooks and references."""
