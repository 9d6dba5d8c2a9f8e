# Added to a chart, this fails an upgrade once everything is applied, ahead of the chart's own hooks.
# Helm is then where a timeout would leave it, and no test depends on a clock.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-smoke-test
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-weight: "-100"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: test
          image: registry.example/smoke-test:1
          command: ["false"]
