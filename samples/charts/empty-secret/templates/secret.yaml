{{- if .Values.webhook.enable }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-webhook-certs
data:
  ca-cert.pem: ""
  ca-key.pem: ""
  server-cert.pem: ""
  server-key.pem: ""
{{- end }}
