# Flags identify an operator where they can, because users mirror and retag images.
- name: spark-operator-1
  product: Spark
  containers:
    - flags: [enable-webhook, webhook-config-name, webhook-svc-name]
    - flags: [enable-webhook]
      image: "*spark-operator*:v1beta2-*"
  customResources:
    - sparkapplications.sparkoperator.k8s.io
    - scheduledsparkapplications.sparkoperator.k8s.io
  booleanFlags:
    - alsologtostderr
    - enable-batch-scheduler
    - enable-metrics
    - enable-resource-quota-enforcement
    - enable-ui-service
    - enable-webhook
    - leader-election
    - logtostderr
    - webhook-fail-on-error
  registers:
    webhooks: [webhook.sparkoperator.k8s.io, quotaenforcer.sparkoperator.k8s.io]
    resources: [pods]
    enabledFlag: enable-webhook
    nameFlag: webhook-config-name
    serviceFlag: webhook-svc-name
    serviceNamespaceFlag: webhook-svc-namespace
    portFlag: webhook-port
    failOnErrorFlag: webhook-fail-on-error
    namespaceSelectorFlag: webhook-namespace-selector
    watchedNamespaceFlag: namespace
    objectSelectorFlag: webhook-object-selector
    objectSelector: sparkoperator.k8s.io/launched-by-spark-operator=true
    filterFlag: label-selector-filter
    validatingFlag: enable-resource-quota-enforcement
    caFileFlag: webhook-ca-cert
    defaults:
      webhook-config-name: spark-webhook-config
      webhook-svc-name: spark-webhook
      webhook-port: "8080"
      webhook-ca-cert: /etc/webhook-certs/ca-cert.pem

- name: spark-operator-1-jobs
  containers:
    - flags: [enable-webhook, webhook-config-name, webhook-svc-name]
      withoutFlags: [webhook-secret-name]
  harmfulHooks: true

- name: spark-operator-1.6
  containers:
    - flags: [enable-webhook, webhook-config-name, webhook-svc-name, webhook-secret-name]
  singleReplica: Real high availability needs chart 2.x.

- name: spark-operator-2
  containers:
    - flags: [mutating-webhook-name, validating-webhook-name, webhook-secret-name, webhook-svc-name]
  nameKeys: [mutating-webhook-name, validating-webhook-name]

- name: spark-webhooks
  product: Spark
  containers:
    - flags: [mutating-webhook-name, validating-webhook-name, webhook-secret-name, webhook-svc-name]
  webhooks: ["*.sparkoperator.k8s.io"]
  safeToClose: true
  jobs:
    word: controller
    namespacesFlag: namespaces
    selectorFlag: namespace-selector
    advice: >-
      List every job namespace in the chart's value spark.jobNamespaces, and unset
      spark.jobNamespaceSelector. The server ignores other namespaces, so a wider selector alone
      does not help.
  customResources:
    - sparkapplications.sparkoperator.k8s.io
    - scheduledsparkapplications.sparkoperator.k8s.io

- name: spark-gencerts
  containers:
    - word: "*/gencerts.sh"
      flags: [p]
  certificateJob: creates
  secret:
    nameFlag: r
    defaultName: spark-webhook-certs
    certificate: server-cert.pem
    key: server-key.pem
    ca: ca-cert.pem

- name: kube-webhook-certgen
  containers:
    - word: create
      flags: [host, secret-name]
    - word: patch
      flags: [webhook-name, secret-name]
  certificateJob: maintains
  secret:
    nameFlag: secret-name
    hostsFlag: host
    certificate: cert
    certificateFlag: cert-name
    key: key
    keyFlag: key-name
    ca: ca
    caFlag: ca-name
  nameKeys: [webhook-name]
  failurePolicyFlag: patch-failure-policy

- name: volcano
  webhooks: ["*.volcano.sh"]
  fixedNames: true
  harmfulHooks: true

- name: volcano-init
  containers:
    - word: "*gen-admission-secret.sh"
      flags: [service, secret]
  certificateJob: rotates

- name: istiod
  webhooks: ["*sidecar-injector.istio.io", "*validation.istio.io"]
  namespacedNames: true
  ownsFailurePolicy: true

- name: kyverno
  containers:
    - flags: [caSecretName, tlsSecretName, autoUpdateWebhooks]
  registersUnseen: true

- name: keda
  webhooks: [vscaledobject.kb.io]
  fixedNames: true

- name: metallb
  webhooks: ["*.metallb.io"]
  fixedNames: true

- name: cloudnative-pg
  webhooks: ["*.cnpg.io"]
  fixedNames: true

# `linkerd check` looks the names up.
- name: linkerd
  webhooks: ["linkerd-*.linkerd.io"]
  fixedNames: true

# `linkerd check` and `linkerd viz check` read the Secrets by name.
- name: linkerd-secrets
  webhooks: ["linkerd-*.linkerd.io", tap-injector.linkerd.io]
  fixedSecretNames: true

- name: vault
  containers:
    - word: agent-inject
  nameKeys: [AGENT_INJECT_TLS_AUTO]
