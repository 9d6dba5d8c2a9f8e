#!/bin/sh
# Builds or pushes the two images for Argo CD: images.sh build|push
#
#   REGISTRY       What the images' names start with. Default: registry.example
#   TAG            Default: postrender's version
#   ARGOCD_IMAGE   The Argo CD image that you run. The sidecar takes its Helm and kustomize
#   PYTHON_IMAGE, BUSYBOX_IMAGE
#                  The base images, to use a mirror or a digest. The Dockerfiles have the defaults
#   BUILDER        docker or buildah. Default: docker if its engine answers, and otherwise buildah
#   BUILD_FLAGS    More flags for the build, such as --platform=linux/amd64
set -euf
cd "$(dirname "$0")/.."

REGISTRY=${REGISTRY:-registry.example}
TAG=${TAG:-$(sed -n 's/^__version__ = "\(.*\)"/\1/p' postrender/version.py)}
if [ -z "${BUILDER-}" ]; then
    if docker info >/dev/null 2>&1; then
        BUILDER=docker
    elif command -v buildah >/dev/null; then
        BUILDER=buildah
    else
        echo "The images need a running Docker engine, or buildah on PATH." >&2
        exit 1
    fi
fi
archive=$REGISTRY/postrender-archive:$TAG
sidecar=$REGISTRY/postrender:$TAG

build() {
    # shellcheck disable=SC2086
    "$BUILDER" build ${BUILD_FLAGS-} ${PYTHON_IMAGE:+--build-arg "PYTHON_IMAGE=$PYTHON_IMAGE"} "$@" .
}

case ${1-} in
    build)
        build --file deploy/archive/Dockerfile --tag "$archive" \
            ${BUSYBOX_IMAGE:+--build-arg "BUSYBOX_IMAGE=$BUSYBOX_IMAGE"}
        build --file deploy/argocd/Dockerfile --tag "$sidecar" \
            ${ARGOCD_IMAGE:+--build-arg "ARGOCD_IMAGE=$ARGOCD_IMAGE"}
        echo "Built $archive and $sidecar"
        ;;
    push)
        "$BUILDER" push "$archive"
        "$BUILDER" push "$sidecar"
        ;;
    *)
        echo "usage: $0 build|push" >&2
        exit 2
        ;;
esac
