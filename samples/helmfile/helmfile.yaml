# Every render, diff and upgrade goes through postrender. It finds the real Helm on PATH.
helmBinary: postrender-helm

releases:
  - name: spark
    namespace: spark-operator
    chart: ../charts/cert-jobs
