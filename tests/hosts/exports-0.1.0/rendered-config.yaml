spec:
  postRenderers:
    - kustomize:
        patches:
          - target:
              kind: ClusterRole
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: /rules/1, value: {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], resourceNames: [spark-operator], verbs: [get, update]}}
              - {op: replace, path: /rules/1/resourceNames/0, value: spark-operator-spark-operator}
          - patch: |
              apiVersion: rbac.authorization.k8s.io/v1
              kind: ClusterRole
              metadata:
                name: spark-operator
          - target:
              kind: Deployment
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: /spec/template/spec/containers/0/name, value: operator}
              - {op: test, path: /spec/template/spec/containers/0/args/8, value: --mutating-webhook-name=spark-operator}
              - {op: test, path: /spec/template/spec/containers/0/args/9, value: --validating-webhook-name=spark-operator}
              - {op: replace, path: /spec/template/spec/containers/0/args/8, value: --mutating-webhook-name=spark-operator-spark-operator}
              - {op: replace, path: /spec/template/spec/containers/0/args/9, value: --validating-webhook-name=spark-operator-spark-operator}
          - patch: |
              apiVersion: apps/v1
              kind: Deployment
              metadata:
                name: spark-operator
          - target:
              kind: MutatingWebhookConfiguration
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: /webhooks/0/name, value: mutating.spark.example.com}
              - {op: test, path: /webhooks/0/rules, value: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
              - {op: test, path: /webhooks/0/namespaceSelector, value: {matchLabels: {kubernetes.io/metadata.name: spark-jobs}}}
              - {op: test, path: /webhooks/0/objectSelector, value: null}
              - {op: test, path: /webhooks/0/matchConditions, value: null}
              - {op: test, path: /webhooks/0/clientConfig/service, value: {name: spark-webhook, namespace: spark-operator, port: 443, path: /mutating}}
              - {op: test, path: "/metadata/annotations/postrender~1original-name", value: null}
              - {op: test, path: "/metadata/annotations/argocd.argoproj.io~1ignore-differences", value: null}
              - {op: test, path: /webhooks/0/failurePolicy, value: Ignore}
              - {op: replace, path: /metadata/name, value: spark-operator-spark-operator}
              - {op: add, path: "/metadata/annotations/postrender~1original-name", value: spark-operator}
              - {op: add, path: "/metadata/annotations/argocd.argoproj.io~1ignore-differences", value: "jsonPointers:\n- /webhooks/0/clientConfig/caBundle\n"}
              - {op: replace, path: /webhooks/0/failurePolicy, value: Fail}
          - patch: |
              apiVersion: admissionregistration.k8s.io/v1
              kind: MutatingWebhookConfiguration
              metadata:
                name: spark-operator
          - target:
              kind: ValidatingWebhookConfiguration
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: /webhooks/0/name, value: validating.spark.example.com}
              - {op: test, path: /webhooks/0/rules, value: [{operations: [CREATE], apiGroups: [sparkoperator.k8s.io], apiVersions: [v1beta2], resources: [sparkapplications]}]}
              - {op: test, path: /webhooks/0/namespaceSelector, value: {matchLabels: {kubernetes.io/metadata.name: spark-jobs}}}
              - {op: test, path: /webhooks/0/objectSelector, value: null}
              - {op: test, path: /webhooks/0/matchConditions, value: null}
              - {op: test, path: /webhooks/0/clientConfig/service, value: {name: spark-webhook, namespace: spark-operator, port: 443, path: /validating}}
              - {op: test, path: "/metadata/annotations/postrender~1original-name", value: null}
              - {op: test, path: "/metadata/annotations/argocd.argoproj.io~1ignore-differences", value: null}
              - {op: test, path: /webhooks/0/failurePolicy, value: Ignore}
              - {op: replace, path: /metadata/name, value: spark-operator-spark-operator}
              - {op: add, path: "/metadata/annotations/postrender~1original-name", value: spark-operator}
              - {op: add, path: "/metadata/annotations/argocd.argoproj.io~1ignore-differences", value: "jsonPointers:\n- /webhooks/0/clientConfig/caBundle\n"}
              - {op: replace, path: /webhooks/0/failurePolicy, value: Fail}
          - patch: |
              apiVersion: admissionregistration.k8s.io/v1
              kind: ValidatingWebhookConfiguration
              metadata:
                name: spark-operator
  driftDetection:
    ignore:
      - target:
          kind: MutatingWebhookConfiguration
          name: spark-operator-spark-operator
        paths:
          - /webhooks/0/clientConfig/caBundle
      - target:
          kind: ValidatingWebhookConfiguration
          name: spark-operator-spark-operator
        paths:
          - /webhooks/0/clientConfig/caBundle
