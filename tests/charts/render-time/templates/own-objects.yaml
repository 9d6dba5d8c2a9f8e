{{/* Objects that the release's own webhooks have to admit: one on install, one on uninstall. */}}
{{- if .Values.ownObjects }}
{{- /* The first hooks take the moment that the API server needs to learn of the webhooks. */}}
{{- range until 9 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wait-{{ . }}
  annotations: {helm.sh/hook: post-install}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: {{ .Values.jobNamespace }}
  annotations: {helm.sh/hook: post-install, helm.sh/hook-weight: "1"}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
---
apiVersion: v1
kind: Secret
metadata:
  name: guarded
  namespace: {{ .Values.jobNamespace }}
{{- end }}
