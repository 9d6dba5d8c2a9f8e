{{- range $kind := list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $.Release.Name }}-operator
webhooks:
  - name: {{ lower $kind }}.spark.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    clientConfig:
      {{- if kindIs "string" $.Values.webhook.caBundle }}
      caBundle: {{ quote $.Values.webhook.caBundle }}
      {{- end }}
      service:
        name: {{ $.Release.Name }}-webhook
        namespace: {{ quote $.Release.Namespace }}
        port: {{ $.Values.webhook.port }}
        path: /{{ lower $kind }}
    {{- with $.Values.jobNamespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
    {{- end }}
    rules:
      - operations: [CREATE]
        {{- if eq $kind "Mutating" }}
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        {{- else }}
        apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
        {{- end }}
  {{- if and $.Values.webhook.extra (eq $kind "Validating") }}
  - name: scheduled.spark.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    clientConfig:
      service:
        name: {{ $.Release.Name }}-webhook
        namespace: {{ quote $.Release.Namespace }}
        port: {{ $.Values.webhook.port }}
        path: /scheduled
    {{- with $.Values.jobNamespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
    {{- end }}
    rules:
      - operations: [CREATE]
        apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [scheduledsparkapplications]
  {{- end }}
{{- end }}
