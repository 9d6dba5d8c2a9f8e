"""The real command of the probe that select=pods adds, against the real API server."""

from postrender.rules.fail_closed.registrar import ACCOUNT
from tests.support import pki
from tests.support.control_plane import MUTATING
from tests.support.programs import program, run


def test_the_probe_registers_for_sparks_pods_and_no_others(install, tmp_path):
    program("curl")
    site = install("cert-jobs", "server-side")
    options = ["--option=fail-on-error.select=pods", "--option=self-heal.enabled=true"]
    site.deploy(True, "jobNamespace=", options=options)
    container = site.template()["spec"]["containers"][0]
    command = container["readinessProbe"]["exec"]["command"]
    name = command[6]
    assert "$(" not in " ".join(command)
    assert container["livenessProbe"]["exec"]["command"][-1].endswith(f"/{name}")

    def is_ready(ca=site.api.ca):
        (tmp_path / "token").write_text(site.pod.api.token)
        (tmp_path / "ca.crt").write_bytes(ca)
        where = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(site.api.port),
        }
        words = [tmp_path if word == ACCOUNT else word for word in command]
        return run(*words, env=where, status=None).returncode == 0

    assert not is_ready(ca=pki.issue().pem)
    assert is_ready()
    site.expect("mutated")
    assert site.admit(site.namespace) == "mutated"
    registered = site.configurations()
    assert (list(registered), is_ready(), site.configurations()) == ([name], True, registered)

    site.pod.terminate()
    site.expect("rejected")
    assert site.admit(labels={}) == site.admit("kube-system", {}) == "unchanged"

    # An uninstall deletes the configuration while the pod still runs.
    site.api.must("DELETE", f"{MUTATING}/{name}")
    assert (is_ready(), site.configurations()) == (False, {})
    # On adoption the last pod that failed open deletes it, and the next must bring it back.
    site.restart()
    assert is_ready()
    site.expect("mutated")

    # Back on the chart's flags, with nothing pruned.
    site.deploy(True, "jobNamespace=")
    assert [w["failurePolicy"] for c in site.configurations().values() for w in c["webhooks"]] == [
        "Ignore"
    ]
    site.expect("mutated")
