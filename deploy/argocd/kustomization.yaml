# Sets up postrender in Argo CD. samples/argocd-install shows how to include it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Each patch has a target, so that it applies whatever namespace your manifests name.
patches:
  # Stops the build if the repo server has a PATH of yours, which native-patch.yaml would replace:
  # see "Beside a secrets plugin" in docs/argocd.md. The merge puts that variable first.
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: argocd-repo-server}
      spec: {template: {spec: {containers: [{name: argocd-repo-server, env: [{name: PATH}]}]}}}
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/env/0, value: {name: PATH}}
  # For apps with a Helm source.
  - path: native-patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
  # The sidecar plugin, for kustomizations and plain manifests.
  - path: repo-server-patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
  # A merge puts new containers first, where your patches of /containers/0 would hit them.
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/name, value: postrender}
      - {op: move, from: /spec/template/spec/containers/0, path: /spec/template/spec/containers/-}
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: postrender-copy}
      - {op: move, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/initContainers/-}
  # The guard needs a `data` field to look in.
  - patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {}}"
    target: {kind: ConfigMap, name: argocd-cm}
  # Stops the build if the next two patches would overwrite a setting of yours.
  - path: argocd-cm-guard.yaml
    target: {kind: ConfigMap, name: argocd-cm}
  - path: bridge-patch.yaml
    target: {kind: ConfigMap, name: argocd-cm}
  - path: health-patch.yaml
    target: {kind: ConfigMap, name: argocd-cm}
