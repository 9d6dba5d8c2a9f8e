"""The probe's real command, against the real API server."""

from base64 import b64decode

import pytest

from tests.support import pki
from tests.support.control_plane import MUTATING
from tests.support.manifests import Rendered, container, load, sample
from tests.support.ports import reserved_port
from tests.support.programs import program, run

ON = {"self-heal.enabled": True}


def test_the_probe_fails_only_for_a_stale_or_missing_registration(install, tmp_path):
    program("curl")
    site = install("cert-jobs", "helm4")
    site.deploy(True, options=["--set=self-heal.enabled=true"])
    *command, _, _, _, target = site.template()["spec"]["containers"][0]["livenessProbe"]["exec"][
        "command"
    ]
    mounted, closed = tmp_path / "ca-cert.pem", reserved_port()
    (tmp_path / "ca.crt").write_bytes(site.api.ca)

    def probe(port=site.pod.server.server_port, api_port=site.api.port, token=site.pod.api.token):
        (tmp_path / "token").write_text(token)
        variables = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(api_port),
        }
        return run(*command, mounted, port, tmp_path, target, env=variables, status=None).returncode

    assert "$(" not in " ".join(command)
    assert probe() == 0
    mounted.write_bytes(b64decode(site.secret()["ca-cert.pem"]))
    assert probe() == 0
    mounted.write_bytes(pki.issue().pem)
    assert probe() == 1
    assert [probe(port=closed), probe(api_port=closed), probe(token="void")] == [0, 0, 0]
    mounted.write_bytes(b64decode(site.secret()["ca-cert.pem"]))
    site.api.must("DELETE", f"{MUTATING}/{target.partition('/')[2]}")
    assert probe() == 1
    assert probe(port=closed) == 0


def test_it_is_off_by_default_and_never_replaces_a_probe():
    assert "livenessProbe" not in Rendered(sample("cert-jobs")).text
    assert "livenessProbe" in Rendered(sample("cert-jobs"), only=["self-heal"]).text
    objects = load(sample("cert-jobs"))
    container(objects[1])["livenessProbe"] = own = {"tcpSocket": {"port": 1}}
    result = Rendered(*objects, options=ON)
    assert container(result.one("Deployment"))["livenessProbe"] == own
    assert result.warnings == {"self-heal-refused", "service-account-recreated"}


@pytest.mark.parametrize("name", ["empty-secret", "rendered-config"])
def test_other_designs_get_no_probe(name):
    assert "livenessProbe" not in Rendered(sample(name), options=ON).text
