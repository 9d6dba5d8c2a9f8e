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
            - -namespace={{ .Values.jobNamespace }}
            - -enable-webhook={{ .Values.webhook.enable }}
            - -webhook-port=8080
            - -webhook-svc-name={{ .Release.Name }}-webhook
            - -webhook-svc-namespace={{ .Release.Namespace }}
            - -webhook-config-name={{ .Release.Name }}-webhook-config
            - -webhook-namespace-selector={{ .Values.webhook.namespaceSelector }}
            {{- if .Values.webhook.failOnError }}
            - -webhook-fail-on-error=true
            {{- end }}
            - -webhook-object-selector=
            - -webhook-secret-name={{ .Release.Name }}-webhook-certs
            - -webhook-secret-namespace={{ .Release.Namespace }}
            - -enable-resource-quota-enforcement={{ .Values.webhook.quotaEnforcement }}
