#!/bin/sh
# Builds postrender's two images on local stand-ins for their base images, with no image registry,
# and writes what tests/e2e/test_images.py runs into FOLDER as OCI layouts: stand-in-images.sh FOLDER
#
# It needs root, buildah and debootstrap. DEBIAN_ROOT may name a Debian 12 root file system that
# exists already.
set -eu
target=$(realpath -m "$1")
cd "$(dirname "$0")/.."
PATH=$PWD/.tools/main/bin:$PATH
for program in buildah debootstrap helm kustomize; do
    command -v $program >/dev/null || { echo "$program is not installed" >&2; exit 1; }
done
export BUILDAH_ISOLATION=chroot
prefix=localhost/postrender-stand-in

# The stand-in for the Python image: Debian's Python, with pip, and without git or SSH.
if ! buildah inspect --type image $prefix/python >/dev/null 2>&1; then
    container=$(buildah from scratch)
    root=$(buildah mount "$container")
    if [ -n "${DEBIAN_ROOT-}" ]; then
        cp -a "$DEBIAN_ROOT/." "$root"
    else
        debootstrap --variant=minbase bookworm "$root"
    fi
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        --env PIP_BREAK_SYSTEM_PACKAGES=1 --env PIP_CERT=/etc/ssl/certs/this-machine.pem "$container"
    buildah run "$container" sh -ec 'apt-get update -qq
        apt-get install -y -qq --no-install-recommends python3-pip python-is-python3 libpython3.11 \
            git- openssh-client-
        apt-get clean'
    # pip trusts what this machine trusts, which may include a proxy.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/this-machine.pem"
    buildah commit --quiet --rm "$container" $prefix/python
fi

# The stand-in for Argo CD's image has its user, Helm and kustomize, and a chart to render.
container=$(buildah from $prefix/python)
buildah config --user 999 --cmd 'sleep infinity' "$container"
buildah copy --quiet --chown 999 "$container" samples/charts/cert-jobs /chart
for program in helm kustomize; do
    buildah copy --quiet "$container" "$(realpath "$(command -v $program)")" /usr/local/bin/$program
done
buildah commit --quiet --rm "$container" $prefix/argocd:test

# The init container needs only `cp` from its base, so the Python image stands in for BusyBox too.
BUILDER=buildah BUILD_FLAGS=--pull-never REGISTRY=$prefix TAG=test ARGOCD_IMAGE=$prefix/argocd:test \
    PYTHON_IMAGE=$prefix/python BUSYBOX_IMAGE=$prefix/python sh scripts/images.sh build

# For the test of an SSH base.
container=$(buildah from $prefix/postrender:test)
buildah run --user 0 "$container" sh -ec 'apt-get update -qq
    apt-get install -y -qq --no-install-recommends openssh-server'
buildah commit --quiet --rm "$container" $prefix/git-server:test

mkdir -p "$target"
for name in argocd git-server postrender postrender-archive; do
    rm -rf "${target:?}/$name"
    buildah push --quiet $prefix/$name:test "oci:$target/$name"
    # A build can leave a working container behind.
    buildah rmi --force $prefix/$name:test
done
