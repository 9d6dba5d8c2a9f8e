{{- range $verb, $phase := dict "create" "pre" "patch" "post" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-certgen-{{ $verb }}
  annotations:
    helm.sh/hook: {{ $phase }}-install,{{ $phase }}-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      serviceAccountName: {{ $.Release.Name }}-certgen
      restartPolicy: OnFailure
      containers:
        - name: {{ $verb }}
          image: registry.example/kube-webhook-certgen:1
          args:
            - {{ $verb }}
            {{- if eq $verb "create" }}
            - --host={{ $.Release.Name }}-webhook.{{ $.Release.Namespace }}.svc
            {{- else }}
            - --webhook-name={{ $.Release.Name }}-admission
            {{- end }}
            - --namespace={{ $.Release.Namespace }}
            - --secret-name={{ $.Release.Name }}-tls
{{- end }}
