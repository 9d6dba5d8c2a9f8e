apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-operator
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: {{ .Release.Name }}-operator
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}-operator
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      containers:
        - name: operator
          image: {{ .Values.image }}
          args:
            - webhook
            - start
            - --namespaces={{ .Values.jobNamespace }}
            - --webhook-port=8080
            - --webhook-svc-name={{ .Release.Name }}-webhook
            - --webhook-svc-namespace={{ .Release.Namespace }}
            - --webhook-secret-name={{ .Release.Name }}-webhook-certs
            - --webhook-secret-namespace={{ .Release.Namespace }}
            - --mutating-webhook-name={{ .Release.Name }}-operator
            - --validating-webhook-name={{ .Release.Name }}-operator
