# A placeholder. This chart is for rendering: empty-secret and pod-labeler also run.
image: registry.example/spark-operator:v1beta2-1.3.8-3.1.1
replicas: 1
# Where Spark pods run. Empty means every namespace.
jobNamespace: spark-jobs
webhook:
  # A host name here sends calls to an operator outside the cluster.
  externalName: ""
  enabled: true
  failOnError: false
  namespaceSelector: ""
  quotaEnforcement: false
  # As in the oldest charts, where the init Job is no hook.
  plainInitJob: false
