"""The two images of `make images`, in the pod that samples/argocd-install describes.

`make test-images` builds them on stand-ins for their base images, and then runs this file.
Argo CD's own programs are absent, so the tests run the commands that those would run.
"""

import json
import os
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.control_plane import eventually
from tests.support.programs import SAMPLES, postrender, program, run

FAIL_ON_ERROR = "-webhook-fail-on-error=true"
# It serves the sample render as a kustomize base, on the pod's own loopback address.
GIT_SERVER = """
git init -q /tmp/base.git && cd /tmp/base.git
cp /git-server/render.yaml . && echo 'resources: [render.yaml]' > kustomization.yaml
git add . && git -c user.name=test -c user.email=test@example.com commit -qm base
exec /usr/sbin/sshd -D -e -f /dev/null -h /git-server/host-key -o ListenAddress=127.0.0.1:2222 \
    -o AuthorizedKeysFile=/git-server/authorized -o StrictModes=no -o PidFile=none
"""


@pytest.fixture
def built_images(images):
    """Lets pods pull each image in the folder of OCI layouts that BUILT_IMAGES names."""
    if "BUILT_IMAGES" not in os.environ:
        pytest.skip("`make test-images` builds the images and runs this")
    links = {}
    for layout in Path(os.environ["BUILT_IMAGES"]).iterdir():
        blobs = {f"sha256:{blob.name}": blob for blob in (layout / "blobs/sha256").iterdir()}
        (manifest,) = json.loads((layout / "index.json").read_text())["manifests"]
        links |= {images.folder / "blobs" / digest: blob for digest, blob in blobs.items()}
        links[images.folder / layout.name] = blobs[manifest["digest"]]
    for link, blob in links.items():
        link.unlink(missing_ok=True)
        link.symlink_to(blob.resolve())
    yield
    for link in links:
        link.unlink()


def ssh_key_pair():
    key, formats = Ed25519PrivateKey.generate(), serialization
    private = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    )
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return private.decode(), public.decode() + "\n"


def repo_server_pod():
    """The sample's pod, with a Git server, and the SSH key as docs/argocd-plugin.md mounts it."""
    built = run(program("kustomize"), "build", SAMPLES / "argocd-install").stdout
    _, deployment = yaml.safe_load_all(built)
    pod = deployment["spec"]["template"]["spec"]
    _, sidecar = pod["containers"]
    sidecar["command"] = ["sleep", "infinity"]
    sidecar["env"].append({"name": "GIT_SSH_COMMAND", "value": "ssh -i /ssh-key/ssh-privatekey"})
    sidecar["volumeMounts"].append({"name": "ssh-key", "mountPath": "/ssh-key"})
    pod["containers"].append(
        {
            "name": "git-server",
            "image": "git-server",
            "command": ["sh", "-ec", GIT_SERVER],
            "volumeMounts": [{"name": "git-server", "mountPath": "/git-server"}],
        }
    )
    pod["volumes"] += [
        {"name": name, "secret": {"secretName": name}} for name in ("ssh-key", "git-server")
    ]
    pod["terminationGracePeriodSeconds"] = 0
    return {"metadata": {"name": "repo-server"}, "spec": pod}


@pytest.fixture
def in_container(api, built_images):
    """Starts the pod, and gives a function that runs a shell command in one of its containers."""
    namespace = api.new_namespace("argocd")
    core = f"/api/v1/namespaces/{namespace}"
    (host_key, host_public), (client_key, client_public) = ssh_key_pair(), ssh_key_pair()
    render = (SAMPLES / "renders/cert-jobs.yaml").read_text()
    for name, data in {
        "ssh-key": {"ssh-privatekey": client_key},
        "git-server": {"host-key": host_key, "authorized": client_public, "render.yaml": render},
    }.items():
        api.must("POST", f"{core}/secrets", {"metadata": {"name": name}, "stringData": data})
    for name, data in {
        "argocd-ssh-known-hosts-cm": {"ssh_known_hosts": f"[127.0.0.1]:2222 {host_public}"},
        "argocd-tls-certs-cm": {},
    }.items():
        api.must("POST", f"{core}/configmaps", {"metadata": {"name": name}, "data": data})
    eventually(lambda: bool(api.get(f"{core}/serviceaccounts/default")), True, 60)
    api.must("POST", f"{core}/pods", repo_server_pod())

    def kubectl(*arguments, **options):
        return run(program("kubectl"), "-n", namespace, *arguments, **options)

    def shell(container, command, **options):
        return kubectl(
            "exec", "repo-server", "-c", container, "--", "sh", "-ec", command, **options
        )

    try:
        kubectl("wait", "pod/repo-server", "--for=condition=Ready", "--timeout=180s")
        eventually(lambda: "listening" in kubectl("logs", "repo-server", "git-server").stdout, True)
        yield shell
    finally:
        # pytest shows this only if the test failed.
        print(kubectl("describe", "pod/repo-server").stdout)
        api.must("DELETE", core)


def test_both_images_render_in_the_repo_servers_pod(in_container):
    """One test, because the node takes long to unpack the images."""
    template = "helm template /chart --name-template spark --namespace ns"
    plain = in_container("argocd-repo-server", template).stdout
    opted_in = in_container(
        "argocd-repo-server", f"{template} --set postrender.enabled=true"
    ).stdout
    assert FAIL_ON_ERROR not in plain and FAIL_ON_ERROR in opted_in
    assert opted_in == postrender("--hooks=argocd", "-n", "ns", stdin=plain).stdout

    plugin = in_container("postrender", "cat /home/argocd/cmp-server/config/plugin.yaml").stdout
    generate = " ".join(yaml.safe_load(plugin)["spec"]["generate"]["command"])

    def render_base(host, **options):
        command = f"""
        cd "$(mktemp -d)"
        echo 'resources: ["ssh://argocd@{host}:2222/tmp/base.git"]' > kustomization.yaml
        ARGOCD_APP_NAME=spark ARGOCD_APP_NAMESPACE=spark-operator {generate}
        """
        return in_container("postrender", command, **options)

    assert FAIL_ON_ERROR in render_base("127.0.0.1").stdout
    # The same server, under a name that Argo CD's known hosts lack.
    unknown = render_base("localhost", status=None)
    assert unknown.returncode and not unknown.stdout
    assert "Host key verification failed" in unknown.stderr
