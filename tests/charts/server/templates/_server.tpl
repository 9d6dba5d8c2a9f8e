{{/* Takes root, and optionally the names of the certificate and key files, the volume's items,
the pod's annotations, more args and a second Secret to mount. With ownCertificate it mounts none. */}}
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
            {{- range .args }}
            - {{ . }}
            {{- end }}
            {{- if not .ownCertificate }}
            - --tls-cert-file=/etc/tls/{{ .certificate | default "tls.crt" }}
            - --tls-key-file=/etc/tls/{{ .key | default "tls.key" }}
            {{- end }}
          ports:
            - containerPort: {{ $port }}
          {{- if not .ownCertificate }}
          volumeMounts:
            - name: tls
              mountPath: /etc/tls
            {{- if .second }}
            - name: second
              mountPath: /etc/second
            {{- end }}
      volumes:
        - name: tls
          secret:
            secretName: {{ $name }}-tls
            {{- with .items }}
            items:
              {{- toYaml . | nindent 14 }}
            {{- end }}
        {{- with .second }}
        - name: second
          secret:
            secretName: {{ . }}
        {{- end }}
          {{- end }}
{{- end }}
