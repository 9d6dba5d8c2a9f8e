{{- include "server.workload" (dict "root" . "certificate" "cert" "key" "key") }}
{{- include "server.configurations" (dict "root" . "caBundle" .Values.placeholder) }}
