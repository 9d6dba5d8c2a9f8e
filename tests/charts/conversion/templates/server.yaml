{{- $name := .Release.Name }}
{{- $group := printf "%s.example.com" .Release.Namespace }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nests.{{ $group }}
spec:
  group: {{ $group }}
  scope: Namespaced
  names: {kind: Nest, plural: nests}
  versions:
    {{- range list "v1" "v2" }}
    - name: {{ . }}
      served: true
      storage: {{ eq . "v1" }}
      schema:
        openAPIV3Schema: {type: object}
    {{- end }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        {{- with .Values.throwawayCA }}
        caBundle: {{ . }}
        {{- end }}
        service:
          name: {{ $name }}-webhook
          namespace: {{ .Release.Namespace }}
          port: {{ .Values.webhook.port }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-server
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-server
subjects:
  - kind: ServiceAccount
    name: {{ $name }}-server
    namespace: {{ .Release.Namespace }}
{{- $args := list
  (printf "--crd-name=nests.%s" $group)
  (printf "--webhook-name=%s-admission" $name)
  (printf "--webhook-secret-name=%s-tls" $name)
  (printf "--service-name=%s-webhook" $name) }}
{{- include "server.workload" (dict "root" . "ownCertificate" true "args" $args) }}
{{- include "server.configurations" (dict "root" .) }}
