# The chart is samples/charts/rendered-config, in a GitRepository named postrender.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: spark
  namespace: spark-operator
spec:
  interval: 10m
  chart:
    spec:
      chart: samples/charts/rendered-config
      sourceRef: {kind: GitRepository, name: postrender}
  driftDetection:
    mode: enabled
  values:
    jobNamespace: spark-jobs
