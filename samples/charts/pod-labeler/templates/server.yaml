apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-script
data:
  server.py: {{ .Files.Get "files/server.py" | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app: {{ .Release.Name }}
  ports:
    - port: 443
      targetPort: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 65534
      containers:
        - name: server
          image: {{ .Values.image }}
          command: [python3, /app/server.py]
          env:
            - name: LABEL
              value: {{ quote .Values.label }}
            - name: START_DELAY
              value: {{ quote .Values.startDelay }}
          ports:
            - containerPort: 8443
          volumeMounts:
            - name: script
              mountPath: /app
            - name: tls
              mountPath: /tls
      volumes:
        - name: script
          configMap:
            name: {{ .Release.Name }}-script
        - name: tls
          secret:
            secretName: {{ .Release.Name }}-tls
