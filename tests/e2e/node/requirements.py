"""Whether this machine can run the cluster."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.e2e.node.images import BASE_PROGRAMS, SYSTEM_PATH, system_program
from tests.support.programs import SEARCH_PATH

# Inside the cluster's namespaces, PATH has only the system's folders.
SYSTEM_PROGRAMS = ("containerd", "runc", "nft", "ip", "unshare", "nsenter", "setpriv", "ldd")
KUBERNETES_PROGRAMS = (
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    *("kube-proxy", "kubelet", "kubectl"),
)
CNI_PLUGIN = Path("/usr/lib/cni/ptp")


def unfit_machine():
    """Why no installed program would help, or None."""
    if sys.platform != "linux":
        return "real pods need Linux"
    if os.geteuid() != 0:
        return "real pods need root"
    if shutil.which("unshare"):
        namespaces = ("--map-root-user", "--net", "--pid", "--fork", "--mount-proc")
        tried = subprocess.run(["unshare", *namespaces, "true"], capture_output=True, text=True)
        if tried.returncode != 0:
            return f"real pods need user namespaces ({tried.stderr.strip()})"
    return None


def missing_programs():
    names = [name for name in SYSTEM_PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]
    names += [name for name in KUBERNETES_PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]
    names += [f"/usr/bin/{name}" for name in BASE_PROGRAMS if not system_program(name)]
    if not CNI_PLUGIN.exists():
        names.append(str(CNI_PLUGIN))
    return names
