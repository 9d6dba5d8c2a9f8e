---
# Source: empty-secret/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark-operator
---
# Source: empty-secret/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata:
  name: spark-webhook-certs
data:
  ca-cert.pem: ""
  ca-key.pem: ""
  server-cert.pem: ""
  server-key.pem: ""
---
# Source: empty-secret/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spark-operator
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create, get, update, delete]
  - apiGroups: [""]
    resources: [pods, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, scheduledsparkapplications]
    verbs: [list, watch]
---
# Source: empty-secret/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spark-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spark-operator
subjects:
  - kind: ServiceAccount
    name: spark-operator
    namespace: "spark-operator"
---
# Source: empty-secret/templates/service.yaml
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
# Source: empty-secret/templates/deployment.yaml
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
          image: kubeflow/spark-operator:v1beta2-1.6.1-3.5.0
          args:
            - -namespace=spark-jobs
            - -enable-webhook=true
            - -webhook-port=8080
            - -webhook-svc-name=spark-webhook
            - -webhook-svc-namespace=spark-operator
            - -webhook-config-name=spark-webhook-config
            - -webhook-namespace-selector=
            - -webhook-object-selector=
            - -webhook-secret-name=spark-webhook-certs
            - -webhook-secret-namespace=spark-operator
            - -enable-resource-quota-enforcement=false
