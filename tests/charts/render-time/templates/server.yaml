{{- $ca := genCA "ca" (int .Values.days) }}
{{- $host := printf "%s-webhook.%s.svc" .Release.Name .Release.Namespace }}
{{- $serving := genSignedCert "server" nil (list $host) (int .Values.days) $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $serving.Cert }}
  tls.key: {{ b64enc $serving.Key }}
{{- if .Values.client }}
---
apiVersion: v1
kind: Secret
metadata:
  name: client
stringData:
  kubeconfig: "certificate-authority-data: {{ b64enc $ca.Cert }}"
{{- end }}
{{- $checksum := dict "checksum/tls" (print $serving.Cert .Values.say | sha256sum) }}
{{- if not .Values.checksum }}{{ $checksum = dict }}{{ end }}
{{- include "server.workload" (dict "root" . "annotations" $checksum) }}
{{- include "server.configurations" (dict "root" . "caBundle" (b64enc $ca.Cert)) }}
