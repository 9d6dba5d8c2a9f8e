"""Lets the rules run in the middle of a kustomize build, before kustomize has finished its names.

kustomize renames an object at once, for example with `namePrefix`, but updates the references to
it, and adds hash suffixes, only at the end of the build. A transformer therefore sees a webhook
that calls a Service by a name which no Service has. `preview` shows the rules the finished names,
and afterwards puts the unfinished ones back.
"""
