# Flags identify an operator where they can, because users mirror and retag images.
- name: spark-operator-1
  product: Spark
  containers:
    - flags: [enable-webhook, webhook-config-name, webhook-svc-name]
    - flags: [enable-webhook]
      image: "*spark-operator*:v1beta2-*"
    # With the webhook off, the charts pass none of its flags.
    - flags: [controller-threads, ingress-url-format, logtostderr, resync-interval]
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
    howToEnable: Set the chart's value webhook.enable=true.
    nameFlag: webhook-config-name
    serviceFlag: webhook-svc-name
    serviceNamespaceFlag: webhook-svc-namespace
    secretNamespaceFlag: webhook-secret-namespace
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

# From pkg/webhook/patch.go of v1beta2-1.3.8 and v1beta2-1.6.1. An executor's `lifecycle` is left
# out, since neither adds it to a Spark 3 executor.
- name: spark-pods
  containers:
    - flags: [enable-webhook, webhook-config-name, webhook-svc-name]
    - flags: [enable-webhook]
      image: "*spark-operator*:v1beta2-*"
    - flags: [controller-threads, ingress-url-format, logtostderr, resync-interval]
  pods: &spark-pods
    apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
    labels: {sparkoperator.k8s.io/launched-by-spark-operator: "true"}
    applicationLabel: sparkoperator.k8s.io/app-name
    roleLabel: spark-role
    otherLabels:
      - spark-app-name
      - spark-app-selector
      - spark-exec-id
      - spark-exec-resourceprofile-id
      - spark-version
      - sparkoperator.k8s.io/submission-id
    roles:
      driver: [spark-kubernetes-driver]
      executor: [spark-kubernetes-executor, executor]
    fields:
      - source: spec.{role}.env
        target: container.env
        compare: items
      - source: spec.{role}.envFrom
        target: container.envFrom
        compare: items
        by: {configMapRef.name: configMapRef.name, secretRef.name: secretRef.name}
      # A pod with a mount is valid only with its volume.
      - source: spec.{role}.volumeMounts
        target: container.volumeMounts
        compare: items
        by: {name: name, mountPath: mountPath}
        skipPrefix: spark-local-dir-
        declaredIn: spec.volumes
      - source: spec.{role}.sidecars
        target: spec.containers
        compare: items
      - source: spec.{role}.initContainers
        target: spec.initContainers
        compare: items
      - source: spec.{role}.configMaps
        target: container.volumeMounts
        compare: items
        by: {path: mountPath}
      - source: spec.sparkConfigMap
        target: container.volumeMounts
        compare: item
        item: {name: spark-configmap-volume}
      - source: spec.hadoopConfigMap
        target: container.volumeMounts
        compare: item
        item: {name: hadoop-configmap-volume}
      - source: spec.monitoring.exposeDriverMetrics
        target: container.volumeMounts
        compare: item
        item: {mountPath: /etc/metrics/conf}
        roles: [driver]
        when: [spec.monitoring.prometheus]
        unless: [spec.monitoring.metricsPropertiesFile, spec.monitoring.prometheus.configFile]
      - source: spec.monitoring.exposeExecutorMetrics
        target: container.volumeMounts
        compare: item
        item: {mountPath: /etc/metrics/conf}
        roles: [executor]
        when: [spec.monitoring.prometheus]
        unless: [spec.monitoring.metricsPropertiesFile, spec.monitoring.prometheus.configFile]
      - source: spec.{role}.ports
        target: container.ports
        compare: items
        by: {containerPort: containerPort}
      - source: spec.{role}.tolerations
        target: spec.tolerations
        compare: items
        by: {key: key, effect: effect, value: value}
      - source: spec.{role}.nodeSelector
        target: spec.nodeSelector
        compare: keys
      - source: spec.{role}.affinity
        target: spec.affinity
        compare: present
      - source: spec.{role}.hostAliases
        target: spec.hostAliases
        compare: items
        by: {ip: ip}
      - source: spec.{role}.dnsConfig
        target: spec.dnsConfig
        compare: present
      - source: spec.{role}.hostNetwork
        target: spec.hostNetwork
        compare: value
        default: "false"
      - source: spec.{role}.shareProcessNamespace
        target: spec.shareProcessNamespace
        compare: value
        default: "false"
      - source: spec.{role}.terminationGracePeriodSeconds
        target: spec.terminationGracePeriodSeconds
        compare: value
        default: "30"
      - source: spec.batchScheduler
        target: spec.schedulerName
        compare: value
        default: default-scheduler
      - source: spec.{role}.schedulerName
        target: spec.schedulerName
        compare: value
        default: default-scheduler
        unless: [spec.batchScheduler]
      - source: spec.batchSchedulerOptions.priorityClassName
        target: spec.priorityClassName
        compare: value
      # The operator drops keys that are newer than its Kubernetes library.
      - source: spec.{role}.podSecurityContext
        target: spec.securityContext
        compare: keys
        keys: [fsGroup, fsGroupChangePolicy, runAsGroup, runAsNonRoot, runAsUser, seLinuxOptions,
          seccompProfile, supplementalGroups, sysctls, windowsOptions]
      - source: spec.{role}.securityContext
        target: container.securityContext
        compare: keys
        keys: [allowPrivilegeEscalation, capabilities, privileged, readOnlyRootFilesystem,
          runAsGroup, runAsNonRoot, runAsUser, seLinuxOptions, seccompProfile, windowsOptions]
      - name: gpu
        source: spec.{role}.gpu.name
        target: container.resources.limits
        compare: key
        when: ["spec.{role}.gpu.quantity"]
      - source: spec.driver.lifecycle
        target: container.lifecycle
        compare: present
        roles: [driver]
      - name: ownerReferences
        source: metadata.name
        target: metadata.ownerReferences
        compare: item
        item: {kind: SparkApplication}
        roles: [driver]

- name: spark-pods-2
  containers:
    - flags: [mutating-webhook-name, validating-webhook-name, webhook-secret-name, webhook-svc-name]
  pods:
    <<: *spark-pods
    without: [priorityClassName]

- name: spark-gencerts
  containers:
    - word: "*/gencerts.sh"
      flags: [p]
  certificateJob: creates
  secret:
    nameFlag: r
    namespaceFlag: "n"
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
  webhooks: ["validate*.volcano.sh", "mutate*.volcano.sh"]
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
