{{- $name := printf "%s-tls" .Release.Name }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not (and $data .Values.keepCertificate) }}
{{- $ca := genCA "ca" 365 }}
{{- $host := printf "%s-webhook.%s.svc" .Release.Name .Release.Namespace }}
{{- $serving := genSignedCert "server" nil (list $host) 365 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- $checksum := dict "checksum/tls" (toYaml $data | sha256sum) }}
{{- include "server.workload" (dict "root" . "annotations" $checksum) }}
{{- include "server.configurations" (dict "root" . "caBundle" (index $data "ca.crt")) }}
