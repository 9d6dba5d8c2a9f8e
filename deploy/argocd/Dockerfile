# The image of the sidecar plugin. Build it with `make images`.

# Helm and kustomize come from the Argo CD image that you run, so the plugin renders as that does.
ARG ARGOCD_IMAGE=quay.io/argoproj/argocd:v3.5.1
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim-bookworm

FROM ${ARGOCD_IMAGE} AS argocd

FROM ${PYTHON_IMAGE} AS wheel
COPY deploy/requirements/build.txt /src/
RUN pip install --no-compile --require-hashes -r /src/build.txt
COPY pyproject.toml README.md LICENSE /src/
COPY postrender /src/postrender
RUN pip wheel --no-index --no-deps --no-build-isolation --wheel-dir /dist /src

FROM ${PYTHON_IMAGE}
# kustomize fetches remote bases with git. For an SSH base, ssh needs its user in /etc/passwd, and
# the host keys that the pod mounts from argocd-ssh-known-hosts-cm.
RUN useradd --uid 999 --gid 0 --system --home-dir /home/argocd argocd \
    && apt-get update && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /app/config/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts
COPY --from=argocd /usr/local/bin/helm /usr/local/bin/kustomize /usr/local/bin/
COPY deploy/requirements/runtime.txt /dist/
COPY --from=wheel /dist /dist
RUN pip install --no-cache-dir --require-hashes -r /dist/runtime.txt \
    && pip install --no-cache-dir --no-index /dist/*.whl \
    && rm -r /dist
COPY deploy/argocd/plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
# A checkout made under a strict umask would hide the file from the sidecar's user.
RUN chmod -R a+rX /home/argocd
# The root file system is read-only, and /tmp is the sidecar's own volume.
ENV HOME=/tmp
# The repo server's own user, since the two share a socket.
USER 999
ENTRYPOINT ["/var/run/argocd/argocd-cmp-server"]
