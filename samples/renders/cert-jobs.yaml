---
# Source: cert-jobs/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: spark-webhook
spec:
  selector:
    app: spark-operator
  ports:
    - port: 443
      targetPort: 8080
---
# Source: cert-jobs/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spark-operator
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: spark-operator
  template:
    metadata:
      labels:
        app: spark-operator
    spec:
      serviceAccountName: spark-operator
      containers:
        - name: operator
          image: registry.example/spark-operator:v1beta2-1.3.8-3.1.1
          args:
            - -namespace=spark-jobs
            - -enable-webhook=true
            - -webhook-port=8080
            - -webhook-svc-name=spark-webhook
            - -webhook-svc-namespace=spark-operator
            - -webhook-config-name=spark-webhook-config
            - -webhook-namespace-selector=
          volumeMounts:
            - name: certs
              mountPath: /etc/webhook-certs
      volumes:
        - name: certs
          secret:
            secretName: spark-webhook-certs
---
# Source: cert-jobs/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark-operator
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-delete-policy: hook-failed, before-hook-creation
    helm.sh/hook-weight: "-10"
---
# Source: cert-jobs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spark-operator
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-delete-policy: hook-failed, before-hook-creation
    helm.sh/hook-weight: "-10"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create, get, update, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [delete]
---
# Source: cert-jobs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spark-operator
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-delete-policy: hook-failed, before-hook-creation
    helm.sh/hook-weight: "-10"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spark-operator
subjects:
  - kind: ServiceAccount
    name: spark-operator
    namespace: "spark-operator"
---
# Source: cert-jobs/templates/jobs.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: spark-webhook-cleanup
  annotations:
    helm.sh/hook: pre-delete, pre-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      serviceAccountName: spark-operator
      restartPolicy: OnFailure
      containers:
        - name: cleanup
          image: registry.example/spark-operator:v1beta2-1.3.8-3.1.1
          command:
            - sh
            - -c
            - |
              api=https://kubernetes.default.svc
              auth="Authorization: Bearer `cat /var/run/secrets/kubernetes.io/serviceaccount/token`"
              curl -k -H "$auth" -X DELETE $api/api/v1/namespaces/spark-operator/secrets/spark-webhook-certs
              curl -k -H "$auth" -X DELETE $api/apis/batch/v1/namespaces/spark-operator/jobs/spark-webhook-init
---
# Source: cert-jobs/templates/jobs.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: spark-webhook-init
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-weight: "50"
spec:
  template:
    spec:
      serviceAccountName: spark-operator
      restartPolicy: OnFailure
      containers:
        - name: init
          image: registry.example/spark-operator:v1beta2-1.3.8-3.1.1
          command: [/usr/bin/gencerts.sh, -p]
          args: ["-n", "spark-operator", -s, spark-webhook, -r, spark-webhook-certs]
