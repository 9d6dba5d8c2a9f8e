# Any image with Python 3.9 or later. The server is files/server.py, from a ConfigMap.
image: python:3.13-slim
replicas: 1
# New pods in this namespace get the label `labeled-by`, with the value below.
jobNamespace: apps
label: pod-labeler
# Seconds before the server listens, to act like one that starts slowly.
startDelay: 0
webhook:
  failurePolicy: Ignore
