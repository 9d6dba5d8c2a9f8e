{{/* Takes root, and optionally the caBundle, a url in place of the Service, and the configurations' annotations. */}}
{{- define "server.configurations" }}
{{- $widgets := dict "group" "example.com" "resource" "widgets" "policy" "Ignore" }}
{{- $ingresses := dict "group" "networking.k8s.io" "resource" "ingresses" "policy" "Fail" }}
{{- $mutating := list $widgets }}
{{- if .root.Values.webhook.extra }}
{{- $mutating = append $mutating (dict "group" "" "resource" "configmaps" "policy" "Fail") }}
{{- end }}
{{- $validating := list $ingresses }}
{{- if .root.Values.ownObjects }}
{{- $validating = append $validating (dict "group" "" "resource" "secrets" "policy" "Fail" "operation" "DELETE") }}
{{- end }}
{{- range $kind, $webhooks := dict "Mutating" $mutating "Validating" $validating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $.root.Release.Name }}-admission
  {{- with $.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  {{- range $webhooks }}
  - name: {{ .resource }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .policy }}
    {{- with $.root.Values.webhook.timeout }}
    timeoutSeconds: {{ . }}
    {{- end }}
    clientConfig:
      {{- with $.caBundle }}
      caBundle: {{ . }}
      {{- end }}
      {{- if $.url }}
      url: {{ $.url }}/{{ .resource }}
      {{- else }}
      service:
        name: {{ $.root.Release.Name }}-webhook
        namespace: {{ $.root.Release.Namespace }}
        port: {{ $.root.Values.webhook.port }}
        path: /{{ .resource }}
      {{- end }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $.root.Values.jobNamespace }}
    rules:
      - operations: [{{ .operation | default "CREATE" }}]
        apiGroups: [{{ quote .group }}]
        apiVersions: [v1]
        resources: [{{ .resource }}]
  {{- end }}
{{- end }}
{{- end }}
