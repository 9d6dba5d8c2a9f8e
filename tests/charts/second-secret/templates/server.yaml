{{- $ca := genCA "ca" 365 }}
{{- $host := printf "%s-webhook.%s.svc" .Release.Name .Release.Namespace }}
{{- $serving := genSignedCert "server" nil (list $host) 365 $ca }}
{{- $signing := printf "%s-signing" .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $serving.Cert }}
  tls.key: {{ b64enc $serving.Key }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $signing }}
stringData:
  signing.key: {{ .Values.signingKey }}
{{- $checksum := dict "checksum/tls" (sha256sum $serving.Cert) }}
{{- include "server.workload" (dict "root" . "annotations" $checksum "second" $signing) }}
{{- include "server.configurations" (dict "root" . "caBundle" (b64enc $ca.Cert)) }}
