spec:
  postRenderStrategy: combined
  postRenderers:
    - kustomize:
        patches:
          - target:
              kind: Deployment
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: /spec/template/spec/containers/0/name, value: operator}
              - {op: test, path: /spec/template/spec/containers/0/args, value: [-namespace=spark-jobs, -enable-webhook=true, -webhook-port=8080, -webhook-svc-name=spark-webhook, -webhook-svc-namespace=spark-operator, -webhook-config-name=spark-webhook-config, -webhook-namespace-selector=]}
              - {op: replace, path: /spec/template/spec/containers/0/args/6, value: -webhook-namespace-selector=kubernetes.io/metadata.name=spark-jobs}
              - {op: add, path: /spec/template/spec/containers/0/args/7, value: -webhook-fail-on-error=true}
          - patch: |
              apiVersion: apps/v1
              kind: Deployment
              metadata:
                name: spark-operator
          - target:
              kind: ServiceAccount
              name: spark-operator
            patch: |
              - {op: test, path: /metadata/name, value: spark-operator}
              - {op: test, path: "/metadata/annotations/helm.sh~1hook", value: "pre-install, pre-upgrade"}
              - {op: replace, path: "/metadata/annotations/helm.sh~1hook", value: pre-install}
          - patch: |
              apiVersion: v1
              kind: ServiceAccount
              metadata:
                name: spark-operator
          - target:
              kind: Job
              name: spark-webhook-cleanup
            patch: |
              - {op: test, path: /metadata/name, value: spark-webhook-cleanup}
              - {op: test, path: "/metadata/annotations/helm.sh~1hook", value: "pre-delete, pre-upgrade"}
              - {op: replace, path: "/metadata/annotations/helm.sh~1hook", value: pre-delete}
          - patch: |
              apiVersion: batch/v1
              kind: Job
              metadata:
                name: spark-webhook-cleanup
          - target:
              kind: Job
              name: spark-webhook-init
            patch: |
              - {op: test, path: /metadata/name, value: spark-webhook-init}
              - {op: test, path: /spec/template, value: {spec: {serviceAccountName: spark-operator, restartPolicy: OnFailure, containers: [{name: init, image: "registry.example/spark-operator:v1beta2-1.3.8-3.1.1", command: [/usr/bin/gencerts.sh, -p], args: [-n, spark-operator, -s, spark-webhook, -r, spark-webhook-certs]}]}}}
              - {op: test, path: "/metadata/annotations/helm.sh~1hook", value: "pre-install, pre-upgrade"}
              - {op: test, path: "/metadata/annotations/helm.sh~1hook-weight", value: "50"}
              - {op: test, path: "/metadata/annotations/postrender~1original-name", value: null}
              - {op: replace, path: /metadata/name, value: spark-webhook-init-5d5b8eae}
              - {op: remove, path: "/metadata/annotations/helm.sh~1hook"}
              - {op: remove, path: "/metadata/annotations/helm.sh~1hook-weight"}
              - {op: add, path: "/metadata/annotations/postrender~1original-name", value: spark-webhook-init}
          - patch: |
              apiVersion: batch/v1
              kind: Job
              metadata:
                name: spark-webhook-init
