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
            {{- if .Values.webhook.enabled }}
            - -enable-webhook=true
            - -webhook-port=8080
            - -webhook-svc-name={{ .Release.Name }}-webhook
            - -webhook-svc-namespace={{ .Release.Namespace }}
            - -webhook-config-name={{ .Release.Name }}-webhook-config
            - -webhook-namespace-selector={{ .Values.webhook.namespaceSelector }}
            {{- if .Values.webhook.failOnError }}
            - -webhook-fail-on-error=true
            {{- end }}
            {{- if .Values.webhook.quotaEnforcement }}
            - -enable-resource-quota-enforcement=true
            {{- end }}
          volumeMounts:
            - name: certs
              mountPath: /etc/webhook-certs
      volumes:
        - name: certs
          secret:
            secretName: {{ .Release.Name }}-webhook-certs
            {{- end }}
