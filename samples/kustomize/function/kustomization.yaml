# kustomize build --enable-alpha-plugins --enable-exec .
namespace: spark-operator
resources: [../../renders]
transformers: [postrender.yaml]
