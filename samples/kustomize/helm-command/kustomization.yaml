# POSTRENDER_HOOKS=inert kustomize build --enable-helm --helm-command postrender-helm --load-restrictor LoadRestrictionsNone .
# The last flag is needed only because this chart lies outside the folder.
helmGlobals:
  chartHome: ../../charts
helmCharts:
  - name: cert-jobs
    releaseName: spark
    namespace: spark-operator
