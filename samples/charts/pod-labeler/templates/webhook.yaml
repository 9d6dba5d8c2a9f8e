{{- /*
The fault, which many charts share: each render makes a new CA, and nothing restarts the server.
After an upgrade, the API server no longer trusts the certificate that the pod serves.
*/}}
{{- $ca := genCA "pod-labeler-ca" 365 }}
{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $certificate := genSignedCert "pod-labeler" nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: pod-labeler.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    timeoutSeconds: 5
    clientConfig:
      caBundle: {{ b64enc $ca.Cert }}
      service:
        name: {{ .Release.Name }}
        namespace: {{ quote .Release.Namespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote .Values.jobNamespace }}
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
