releases:
  - name: spark
    namespace: spark-operator
    chart: ../charts/empty-secret
    # Helm 3 finds this on PATH, and Helm 4 among its plugins.
    postRenderer: postrender
    # Helm does not tell a post-renderer the namespace.
    postRendererArgs: [--namespace=spark-operator]
