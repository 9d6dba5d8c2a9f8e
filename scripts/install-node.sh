#!/bin/sh
# Installs the Debian packages that a node with real pods needs and this machine lacks.
# Only root can run that node. Without root or apt, the tests name what is missing.
set -eu
[ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || exit 0
PATH=/usr/sbin:/usr/bin:/sbin:/bin

# Each program is looked for first, so that Docker's own containerd is not replaced.
wanted=
for pair in containerd:containerd runc:runc nft:nftables ip:iproute2 \
    python3:python3 curl:curl openssl:openssl; do
    command -v "${pair%:*}" >/dev/null || wanted="$wanted ${pair#*:}"
done
[ -e /usr/lib/cni/ptp ] || wanted="$wanted containernetworking-plugins"
[ -n "$wanted" ] || exit 0

echo "Installing with apt:$wanted"
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $wanted
