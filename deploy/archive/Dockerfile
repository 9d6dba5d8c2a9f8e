# The image of the init container that copies postrender into Argo CD's repo server.
# Build it with `make images`.

# The archive runs on this image's glibc, 2.36, and on any newer one.
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim-bookworm
ARG BUSYBOX_IMAGE=docker.io/library/busybox:1.37

FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY deploy/requirements /src/deploy/requirements
RUN pip install --no-compile --require-hashes \
    -r /src/deploy/requirements/runtime.txt -r /src/deploy/requirements/build.txt
COPY pyproject.toml README.md LICENSE /src/
COPY postrender /src/postrender
COPY deploy /src/deploy
RUN pip install --no-index --no-deps --no-build-isolation /src \
    && python /src/deploy/archive/build.py /dist \
    && tar -xzf /dist/*.tar.gz -C /

FROM ${BUSYBOX_IMAGE}
COPY --from=build /postrender /postrender
USER 999
