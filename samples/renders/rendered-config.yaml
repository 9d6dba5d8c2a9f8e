---
# Source: rendered-config/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark-operator
---
# Source: rendered-config/templates/rbac.yaml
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
    resourceNames:
      - spark-operator
    verbs: [get, update]
---
# Source: rendered-config/templates/rbac.yaml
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
# Source: rendered-config/templates/service.yaml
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
# Source: rendered-config/templates/deployment.yaml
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
          image: registry.example/spark-operator:2.0.2
          args:
            - webhook
            - start
            - --namespaces=spark-jobs
            - --webhook-port=8080
            - --webhook-svc-name=spark-webhook
            - --webhook-svc-namespace=spark-operator
            - --webhook-secret-name=spark-webhook-certs
            - --webhook-secret-namespace=spark-operator
            - --mutating-webhook-name=spark-operator
            - --validating-webhook-name=spark-operator
---
# Source: rendered-config/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: spark-operator
webhooks:
  - name: mutating.spark.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        name: spark-webhook
        namespace: "spark-operator"
        port: 443
        path: /mutating
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "spark-jobs"
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
---
# Source: rendered-config/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: spark-operator
webhooks:
  - name: validating.spark.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        name: spark-webhook
        namespace: "spark-operator"
        port: 443
        path: /validating
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "spark-jobs"
    rules:
      - operations: [CREATE]
        apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
