image: registry.example/server:1
# The namespace whose objects the webhooks intercept.
jobNamespace: apps
webhook:
  # A host name here sends calls to a server outside the cluster.
  externalName: ""
  port: 9443
  # Adds a second webhook to the mutating configuration.
  extra: false
# Without it, the pod goes on serving the old certificate.
checksum: true
days: 365
# A setting that the checksum covers too.
say: ""
# Adds a kubeconfig that holds the CA.
client: false
