#!/bin/sh
# Installs into .tools the real programs that the tests need and PATH lacks, if micromamba is here.
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/main/bin:$PATH
if ! command -v micromamba >/dev/null; then
    echo "micromamba is not on PATH, so tests that need a missing program will be skipped" >&2
    exit 0
fi

install() {
    prefix=$tools/$1
    shift
    if [ -d "$prefix/conda-meta" ]; then verb=install; else verb=create; fi
    micromamba $verb --quiet --yes --root-prefix "${MAMBA_ROOT_PREFIX:-$tools/cache}" --prefix "$prefix" \
        --override-channels --channel conda-forge "$@"
}

has_helm() {
    for helm in "$tools/helm3/bin/helm" helm helm3 helm4; do
        case $("$helm" version --short 2>/dev/null) in "v$1".*) return 0 ;; esac
    done
    return 1
}

wanted=
has_helm 4 || wanted="kubernetes-helm=4.2"
for pair in kustomize:kustomize kubectl:kubernetes-client kube-apiserver:kubernetes-server \
    kubelet:kubernetes-server etcd:etcd helmfile:helmfile actionlint:actionlint; do
    command -v "${pair%:*}" >/dev/null || wanted="$wanted ${pair#*:}"
done
# kubectl should be of the server's version.
case $wanted in *kubernetes-server*) wanted="$wanted kubernetes-client" ;; esac
# Debian has another program named yq.
yq --version 2>/dev/null | grep -q mikefarah || wanted="$wanted go-yq"
# shellcheck disable=SC2086
[ -z "$wanted" ] || install main $wanted
has_helm 3 || install helm3 kubernetes-helm=3.19

# Argo CD's Lua is 5.1, and its jq is gojq, which conda-forge lacks.
mkdir -p "$tools/main/bin"
if ! command -v lua5.1 >/dev/null; then
    install lua lua=5.1
    ln -sf ../../lua/bin/lua "$tools/main/bin/lua5.1"
fi
if ! command -v gojq >/dev/null; then
    command -v go >/dev/null || install go go-nocgo
    PATH=$PATH:$tools/go/bin CGO_ENABLED=0 GOBIN=$tools/main/bin \
        go install github.com/itchyny/gojq/cmd/gojq@v0.12.17
fi
