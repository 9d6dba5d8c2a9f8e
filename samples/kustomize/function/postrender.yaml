apiVersion: postrender/v1
kind: Postrender
metadata:
  name: spark
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: postrender
