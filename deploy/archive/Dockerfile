# The image of the init container in deploy/argocd/native-patch.yaml. Build it from the
# repository's root. The archive runs on this stage's glibc, 2.36, and on any newer one.
FROM python:3.13-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY pyproject.toml README.md LICENSE /src/
COPY postrender /src/postrender
COPY deploy /src/deploy
RUN pip install /src pyinstaller \
    && python /src/deploy/archive/build.py /dist \
    && tar -xzf /dist/*.tar.gz -C /

FROM busybox:1.37
COPY --from=build /postrender /postrender
USER 999
