{{/* Takes root, and optionally the names of the certificate and key files, the volume's items and
the pod's annotations. */}}
{{- define "server.workload" }}
{{- $name := .root.Release.Name }}
{{- $port := .root.Values.webhook.port }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-server
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-webhook
spec:
  {{- with .root.Values.webhook.externalName }}
  type: ExternalName
  externalName: {{ . }}
  {{- end }}
  selector:
    app: {{ $name }}-server
  ports:
    - port: {{ $port }}
      targetPort: {{ $port }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-server
spec:
  selector:
    matchLabels:
      app: {{ $name }}-server
  template:
    metadata:
      labels:
        app: {{ $name }}-server
      {{- with .annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-server
      containers:
        - name: server
          image: {{ .root.Values.image }}
          args:
            - --port={{ $port }}
            - --tls-cert-file=/etc/tls/{{ .certificate | default "tls.crt" }}
            - --tls-key-file=/etc/tls/{{ .key | default "tls.key" }}
          ports:
            - containerPort: {{ $port }}
          volumeMounts:
            - name: tls
              mountPath: /etc/tls
      volumes:
        - name: tls
          secret:
            secretName: {{ $name }}-tls
            {{- with .items }}
            items:
              {{- toYaml . | nindent 14 }}
            {{- end }}
{{- end }}
