{{- $ca := genCA "ca" 365 }}
{{- $host := printf "%s-webhook.%s.svc" .Release.Name .Release.Namespace }}
{{- $serving := genSignedCert "server" nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $serving.Cert }}
  tls.key: {{ b64enc $serving.Key }}
{{- include "server.workload" (dict "root" . "args" (list "--watch-certificate")) }}
{{- include "server.configurations" (dict "root" . "caBundle" (b64enc $ca.Cert)) }}
