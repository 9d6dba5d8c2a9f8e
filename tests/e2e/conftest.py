"""Fixtures for tests with real pods. `make test-e2e` runs them, one at a time, on one cluster.

    def test_an_upgrade_loses_no_call(release):
        labeler = release("pod-labeler", helm=3)
        labeler.deploy()
        labeler.expect(MUTATED)
        with labeler.traffic() as outcomes:
            labeler.deploy()
        assert set(outcomes) == {MUTATED}

The node has no cgroups, so resource limits do nothing. It enforces no NetworkPolicy, its DNS knows
only ClusterIP Services, and nothing outside the cluster can be reached.
"""

import os
from pathlib import Path

import pytest

from tests.e2e.node.images import Images
from tests.e2e.node.requirements import missing_programs, unfit_machine
from tests.e2e.node.services import serving
from tests.e2e.release import Release
from tests.support.control_plane import Api
from tests.support.programs import CHARTS, ROOT, missing


@pytest.fixture(scope="session")
def node():
    """The running cluster's folder, with its kubeconfig and each component's log."""
    if reason := unfit_machine():
        pytest.skip(reason)
    if names := missing_programs():
        missing(", ".join(names))
    if "E2E_NODE" not in os.environ:
        pytest.skip("real pods need the cluster that `make test-e2e` starts")
    return Path(os.environ["E2E_NODE"])


@pytest.fixture(scope="session")
def images(node, tmp_path_factory):
    """The images that pods can pull. A test may `add` its own."""
    made = Images(ROOT / ".tools/images")
    made.add_base(tmp_path_factory.mktemp("base"))
    made.add("pause", entrypoint=["sleep", "infinity"])
    made.add("python")
    operator = {
        "/app/server.py": CHARTS / "pod-labeler/files/server.py",
        "/app/spark_operator.py": Path(__file__).with_name("spark_operator.py"),
    }
    made.add("spark-operator", operator, entrypoint=["python3", "/app/spark_operator.py"])
    return made


@pytest.fixture(scope="session")
def cluster(node, images):
    """Serves the images and DNS for the whole run. Tests ask for `api`."""
    client = Api(6443, (node / "ca.crt").read_bytes(), (node / "token").read_text().strip())
    with serving(images, client):
        yield client


@pytest.fixture
def api(node, cluster, isolated, monkeypatch):
    """A client with every permission. Commands that the test runs reach the same cluster."""
    monkeypatch.setenv("KUBECONFIG", str(node / "kubeconfig"))
    monkeypatch.setenv("KUBECACHEDIR", str(node / "cache"))
    yield cluster
    cluster.remove_webhooks()


@pytest.fixture
def release(api):
    """Makes a `Release`, which is not installed yet, and removes it after the test."""
    made = []

    def make(chart, **options):
        made.append(Release(api, chart, **options))
        return made[-1]

    yield make
    for each in made:
        # pytest shows this only if the test failed.
        print(each.describe())
        each.remove()
