{{- $ca := genCA "ca" 365 }}
{{- $host := printf "%s-webhook.%s.svc" .Release.Name .Release.Namespace }}
{{- $serving := genSignedCert "server" nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $serving.Cert }}
  tls.key: {{ b64enc $serving.Key }}
{{- $checksum := dict "checksum/tls" (sha256sum $serving.Cert) }}
{{- if not .Values.checksum }}{{ $checksum = dict }}{{ end }}
{{- include "server.workload" (dict "root" . "annotations" $checksum) }}
{{- include "server.configurations" (dict "root" . "caBundle" (b64enc $ca.Cert)) }}
