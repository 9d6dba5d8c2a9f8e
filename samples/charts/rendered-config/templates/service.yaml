apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-webhook
spec:
  {{- if .Values.webhook.externalName }}
  type: ExternalName
  externalName: {{ .Values.webhook.externalName }}
  {{- else }}
  selector:
    app: {{ .Release.Name }}-operator
  ports:
    - port: 443
      targetPort: 8080
  {{- end }}
