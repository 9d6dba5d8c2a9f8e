"""The edits as kustomize patches, for hosts that run no executable, such as Flux."""
