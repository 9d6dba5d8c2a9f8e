{{- if .Values.webhook.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-webhook-cleanup
  annotations:
    helm.sh/hook: pre-delete, pre-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      restartPolicy: OnFailure
      containers:
        - name: cleanup
          image: {{ .Values.image }}
          command:
            - sh
            - -c
            - |
              api=https://kubernetes.default.svc
              auth="Authorization: Bearer `cat /var/run/secrets/kubernetes.io/serviceaccount/token`"
              curl -k -H "$auth" -X DELETE $api/api/v1/namespaces/{{ .Release.Namespace }}/secrets/{{ .Release.Name }}-webhook-certs
              curl -k -H "$auth" -X DELETE $api/apis/batch/v1/namespaces/{{ .Release.Namespace }}/jobs/{{ .Release.Name }}-webhook-init
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-webhook-init
  {{- if not .Values.webhook.plainInitJob }}
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-weight: "50"
  {{- end }}
spec:
  template:
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      restartPolicy: OnFailure
      containers:
        - name: init
          image: {{ .Values.image }}
          command: [/usr/bin/gencerts.sh, -p]
          args: ["-n", {{ .Release.Namespace | quote }}, -s, {{ .Release.Name }}-webhook, -r, {{ .Release.Name }}-webhook-certs]
{{- end }}
