# Build it from the repository's root, as docs/argocd-plugin.md shows.
# Helm and kustomize come from the Argo CD image that you run, so the plugin renders as that does.
ARG ARGOCD_IMAGE
FROM ${ARGOCD_IMAGE} AS argocd

FROM python:3.13-slim
# kustomize fetches remote bases with git.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --from=argocd /usr/local/bin/helm /usr/local/bin/kustomize /usr/local/bin/
COPY pyproject.toml README.md LICENSE /src/
COPY postrender /src/postrender
RUN pip install --no-cache-dir /src && rm -r /src
COPY deploy/argocd/plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
# The root file system is read-only, and /tmp is the sidecar's own volume.
ENV HOME=/tmp
# The repo server's own user, since the two share a socket.
USER 999
ENTRYPOINT ["/var/run/argocd/argocd-cmp-server"]
