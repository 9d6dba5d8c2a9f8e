#!/bin/bash
# Usage: node.sh COMMAND...
#
# Starts a one-node cluster with real pods, runs the command in the cluster's network, and deletes
# the cluster. The cluster has user, network, mount and process namespaces of its own, with no link
# to the outside. So the addresses and ports below exist only for that command.
#
# The command gets KUBECONFIG, and E2E_NODE: the folder with the cluster's logs and credentials.
set -eu
NODE=10.88.0.1
# The user of the machine who is root in the cluster.
OWNER=100000
PROGRAMS="etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl"

die() {
    tail -n 15 "$dir"/*.log >&2 || true
    echo "node.sh: $*" >&2
    exit 1
}

in_network() {
    E2E_NODE=$dir KUBECONFIG=$dir/kubeconfig nsenter --net="/proc/$cluster/ns/net" -- "$@"
}

# One certificate serves the API server and the kubelet, and one token every client.
credentials() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.crt -subj /CN=ca -days 30
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout node.key -out node.crt -days 30 \
        -subj /O=system:masters/CN=node -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false \
        -addext "subjectAltName=IP:127.0.0.1,IP:$NODE,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default"
    openssl genrsa -out sa.key 2048
    token=$(openssl rand -hex 24)
    echo "$token,admin,admin,system:masters" >tokens.csv
    echo "$token" >token
    cat >kubeconfig <<CONFIG
apiVersion: v1
kind: Config
current-context: local
clusters: [{name: local, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $dir/ca.crt}}]
users: [{name: admin, user: {token: $token}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
CONFIG
}

# A user namespace gets no cgroups, so whatever needs them is off.
settings() {
    cat >containerd.toml <<CONFIG
version = 2
root = "$dir/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "local/pause:1"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
  registry.mirrors."*".endpoint = ["http://127.0.0.1:5000"]
CONFIG
    mkdir cni
    echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
        "subnet": "10.89.0.0/22", "dataDir": "/run/cni", "routes": [{"dst": "10.64.0.0/10"}]}}]}' >cni/pods.conflist
    : >resolv.conf
    cat >kubelet.yaml <<CONFIG
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $dir/ca.crt}}
tlsCertFile: $dir/node.crt
tlsPrivateKeyFile: $dir/node.key
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
failSwapOn: false
evictionHard: {nodefs.available: "0%"}
imageGCHighThresholdPercent: 100
clusterDNS: [$NODE]
clusterDomain: cluster.local
resolvConf: $dir/resolv.conf
podLogsDir: $dir/pods
syncFrequency: 20s
CONFIG
}

# Process 1 of the namespaces. Its root is an ordinary user outside, and can change no setting of
# the machine. When it ends, the kernel ends every process of the cluster.
inside() {
    cd "$dir"
    export PATH=$dir/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=$dir KUBECONFIG=$dir/kubeconfig
    for folder in /run /var/lib /var/log /opt; do mount -t tmpfs none $folder; done
    mount --make-rshared /
    hostname node
    ip link set lo up
    ip link add node0 type bridge
    ip address add $NODE/32 dev node0
    ip link set node0 up
    ip route add 10.96.0.0/16 dev node0 src $NODE
    echo 1 >/proc/sys/net/ipv4/ip_forward
    serve() { "${@:2}" >"$1.log" 2>&1 & }
    serve etcd etcd --data-dir=etcd --unsafe-no-fsync
    serve apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NODE \
        --service-cluster-ip-range=10.96.0.0/16 --tls-cert-file=node.crt --tls-private-key-file=node.key \
        --client-ca-file=ca.crt --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
        --kubelet-client-certificate=node.crt --kubelet-client-key=node.key --kubelet-preferred-address-types=InternalIP \
        --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key \
        --service-account-signing-key-file=sa.key
    serve containerd containerd --config containerd.toml
    until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
    serve controllers kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
        --root-ca-file=ca.crt --service-account-private-key-file=sa.key --use-service-account-credentials \
        --node-monitor-grace-period=10m --kube-api-qps=200 --kube-api-burst=400
    serve scheduler kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
    serve kubelet kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --root-dir="$dir/kubelet" --node-ip=$NODE
    serve proxy kube-proxy --kubeconfig=kubeconfig --proxy-mode=nftables --cluster-cidr=10.89.0.0/22 \
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
        --feature-gates=KubeletInUserNamespace=true
    wait
}

# The cluster's root may be unable to read the checkout, so it gets a folder with all that it needs.
prepare() {
    chmod 755 "$dir"
    cp "$0" "$dir/node.sh"
    cd "$dir"
    mkdir bin
    for program in $PROGRAMS; do
        path=$(command -v "$program") || die "$program is not on PATH"
        ln -L "$path" bin/ 2>/dev/null || cp "$path" bin/
    done
    credentials 2>openssl.log
    settings
    chmod 600 ./*.key token tokens.csv kubeconfig
    find . -path './bin/*' -o -exec chown $OWNER:$OWNER {} +
}

has_left() { [ "$(readlink "/proc/$1/ns/$2")" != "$(readlink "/proc/$$/ns/$2")" ]; }

start() {
    # Only a process outside a user namespace can map a range of users into it.
    unshare --user sleep 600 &
    holder=$!
    until has_left $holder user; do sleep 0.05; done
    for map in uid_map gid_map; do echo "0 $OWNER 1000000" >/proc/$holder/$map; done
    # With --pdeathsig, the cluster ends even if this script is killed.
    env -i PATH="$PATH" setsid nsenter --user=/proc/$holder/ns/user --setuid=0 --setgid=0 \
        setpriv --pdeathsig KILL unshare --net --mount --pid --uts --ipc --mount-proc --kill-child \
        bash "$dir/node.sh" --inside "$dir" </dev/null >"$dir/node.log" 2>&1 &
    cluster=$!
    until has_left $cluster net; do sleep 0.05; done
    kill $holder
    holder=
    for _ in $(seq 300); do
        sleep 1
        kill -0 $cluster 2>/dev/null || die "the cluster ended as it started"
        if in_network "$dir/bin/kubectl" --cache-dir="$dir/cache" wait --for=condition=Ready \
            node/node --timeout=0 >/dev/null 2>&1; then return; fi
    done
    die "the node did not become ready"
}

stop() {
    for process in $holder $cluster; do
        kill -KILL "$process" && wait "$process" || true
    done 2>/dev/null
    # The cluster's processes write for a moment longer.
    for _ in 1 2 3 4 5; do
        sleep 1
        if rm -rf "$dir"; then return; fi
    done
}

if [ "${1:?usage: node.sh COMMAND...}" = --inside ]; then
    dir=$2
    inside
    exit
fi
# Not under TMPDIR, which the cluster's root may be unable to enter.
dir=$(mktemp -d /tmp/postrender-e2e.XXXXXX) holder='' cluster=''
trap stop EXIT
(prepare)
start
in_network "$@"
