{{- $url := printf "https://127.0.0.1:%v" .Values.webhook.port }}
{{- include "server.configurations" (dict "root" . "url" $url "caBundle" .Values.caBundle) }}
