"""Objects in the middle of a kustomize build, which follows renames only at its end."""
