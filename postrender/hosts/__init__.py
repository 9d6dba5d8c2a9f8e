"""The programs that postrender runs under: Helm, Argo CD and kustomize."""
