"""SIGKILL leaves no value in a file, no `kubectl proxy`, and no half of a manifest with Helm."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import site as sites
from tests.cluster.site import each_helm, minting_chart
from tests.support.control_plane import eventually
from tests.support.manifests import HOOK, thing
from tests.support.programs import helm, program, run

new_site = pytest.fixture(sites.new_site)


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def proxies_in(folder):
    listed = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True)
    return [line for line in listed.stdout.splitlines() if f"--unix-socket={folder}" in line]


@pytest.mark.parametrize(("major", "kill"), [(3, os.kill), (4, os.killpg)])
def test_no_secret_and_no_proxy_is_left_after_sigkill(new_site, tmp_path_factory, major, kill):
    site, scratch = new_site(major), Path(tmp_path_factory.mktemp("t"))
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}
    never_ends = thing(
        "batch/v1", "Job", "wait", {HOOK: "post-upgrade"}, spec={"template": {"spec": pod}}
    )
    chart = minting_chart(site, "one", marks={HOOK: "pre-install,pre-upgrade"}, beside=[never_ends])
    site.deploy(chart, runs=False)
    key = site.api.get(f"{site.secrets}/heron-certs")["data"]["tls.key"].encode()
    command = [program("postrender"), "helm", "upgrade", site.release, chart, "-n", site.namespace]
    with subprocess.Popen(
        [*command, "--values=-"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch), "HELM_BIN": helm(major)},
        start_new_session=True,
    ) as process:
        try:
            process.stdin.write(b"password: hunter2")
            process.stdin.close()
            jobs = f"/apis/batch/v1/namespaces/{site.namespace}/jobs"
            eventually(lambda: len(site.api.items(jobs)), 1, 90)
            assert len(proxies_in(scratch)) == 1
            assert files_holding(scratch, b"hunter2") + files_holding(scratch, key) == []
            kill(process.pid, signal.SIGKILL)
            eventually(lambda: (list(scratch.iterdir()), proxies_in(scratch)), ([], []))
        finally:
            # Helm, which still waits for the hook.
            os.killpg(process.pid, signal.SIGKILL)


# postrender, killed when it has handed Helm every document but the last.
KILLED_WHILE_ANSWERING = """
import os, signal
from postrender.__main__ import main
from postrender.hosts.helm import relay

def write_a_part(pipe, manifests):
    if b"stork" not in manifests:
        # Helm 3's dry run comes first.
        return pipe.write(manifests)
    pipe.write(manifests[: manifests.rindex(b"---")])
    os.kill(os.getpid(), signal.SIGKILL)

relay.write_all = write_a_part
main()
"""


@each_helm
def test_helm_applies_nothing_of_an_answer_that_sigkill_cut_short(new_site, major):
    site, names = new_site(major), ["egret", "heron", "stork"]
    chart = site.chart_of(*(thing("v1", "ConfigMap", name) for name in names))
    site.deploy(chart, runs=False)
    upgrade = ["helm", "upgrade", site.release, chart, "-n", site.namespace]
    # Helm holds the output's pipe too, so this returns once Helm has ended.
    command = [sys.executable, "-c", KILLED_WHILE_ANSWERING, *upgrade]
    run(*command, env={"HELM_BIN": helm(major)}, status=-signal.SIGKILL)
    found = site.api.items(f"/api/v1/namespaces/{site.namespace}/configmaps")
    assert [each["metadata"]["name"] for each in found] == names
