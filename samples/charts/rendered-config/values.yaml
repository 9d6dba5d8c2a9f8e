# A placeholder. This chart is for rendering: empty-secret and pod-labeler also run.
image: registry.example/spark-operator:2.0.2
replicas: 1
# Where Spark pods run. Empty means every namespace.
jobNamespace: spark-jobs
webhook:
  # A host name here sends calls to an operator outside the cluster.
  externalName: ""
  port: 443
  failurePolicy: Ignore
  # Many charts put a placeholder here, such as Cg==.
  caBundle: null
  # Adds a second webhook to the validating configuration.
  extra: false
