apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: spark
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: spark-operator
  source:
    repoURL: https://git.example/postrender.git
    path: samples/charts/empty-secret
    helm:
      releaseName: spark
  syncPolicy:
    automated:
      prune: true
