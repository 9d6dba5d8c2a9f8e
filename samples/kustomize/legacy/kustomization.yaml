# postrender kustomize install
# kubectl kustomize --enable-alpha-plugins .
namespace: spark-operator
resources: [../../renders]
transformers: [postrender.yaml]
