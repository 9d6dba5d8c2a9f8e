{{- with .Values.say }}
# The server reads this at start.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  say: {{ quote . }}
{{- end }}
