# The base of the kustomize samples.
resources: [cert-jobs.yaml]
