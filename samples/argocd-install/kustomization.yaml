# Argo CD with postrender: kustomize build samples/argocd-install
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
resources:
  # Replace this with the manifests that you install Argo CD from, such as its install.yaml.
  - argo-cd-stand-in.yaml
components:
  - ../../deploy/argocd
# The images from `make images push REGISTRY=registry.example/team`.
images:
  - name: registry.example/postrender
    newName: registry.example/team/postrender
  - name: registry.example/postrender-archive
    newName: registry.example/team/postrender-archive
