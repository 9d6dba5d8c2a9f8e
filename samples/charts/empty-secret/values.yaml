# The real operator. This chart shows its webhook, and has neither the CRDs nor the permissions
# that Spark jobs need. For those, use the operator's own chart: see docs/spark.md.
image: kubeflow/spark-operator:v1beta2-1.6.1-3.5.0
replicas: 1
# Where Spark pods run. Empty means every namespace.
jobNamespace: spark-jobs
webhook:
  enable: true
  # A host name here sends calls to an operator outside the cluster.
  externalName: ""
  failOnError: false
  namespaceSelector: ""
  quotaEnforcement: false
