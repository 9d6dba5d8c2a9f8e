apiVersion: postrender/v1
kind: Postrender
metadata:
  name: spark
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: postrender
# This output goes to Argo CD, which runs hooks. Leave it out for kubectl apply.
hooks: argocd
