# Every key is optional. Use it with `postrender -c postrender.yaml`.
# `postrender rules --schema` prints the JSON Schema, for your editor.
apiVersion: postrender/v1
kind: Postrender
metadata:
  name: spark

# Stop on any warning, and write no output.
strict: false

rules:
  fail-on-error:
    # Needed when the operator watches every namespace. Label the job namespaces to match.
    namespaceSelector: spark-webhook=enabled
  failure-policy:
    # Fail also excludes the namespaces that an outage would lock up.
    policy: Fail
  unique-names:
    # Two installs can then have the same release name.
    scope: cluster

# Findings that you have read and accepted.
silence: [outage-blocks-namespace]

# Your own edits, in place of a yq script.
patches:
  - target: {kind: Deployment, name: "*-operator"}
    container: operator
    setFlags:
      webhook-timeout: 10
