image: registry.example/spark-operator:v1beta2-1.6.1-3.5.0
replicas: 1
# Where Spark pods run. Empty means every namespace.
jobNamespace: spark-jobs
webhook:
  # A host name here sends calls to an operator outside the cluster.
  externalName: ""
  failOnError: false
  namespaceSelector: ""
  quotaEnforcement: false
