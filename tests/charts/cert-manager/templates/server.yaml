{{- $items := list (dict "key" "tls.crt" "path" "server.pem") (dict "key" "tls.key" "path" "key.pem") }}
{{- include "server.workload" (dict "root" . "certificate" "server.pem" "key" "key.pem" "items" $items) }}
{{- $source := printf "%s/%s-serving" .Release.Namespace .Release.Name }}
{{- include "server.configurations" (dict "root" . "annotations" (dict "cert-manager.io/inject-ca-from" $source)) }}
