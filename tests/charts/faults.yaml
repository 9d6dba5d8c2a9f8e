{{/* Added to a chart, this stops a deploy at a known point, ahead of the chart's own hooks.
After the apply, Helm is then where a timeout would leave it, and no test depends on a clock. */}}
{{- with .Values.fault }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-smoke-test
  annotations:
    helm.sh/hook: {{ .phase }}-install,{{ .phase }}-upgrade
    helm.sh/hook-weight: "-100"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: test
          image: registry.example/smoke-test:1
          command: [{{ quote .command }}]
{{- end }}
