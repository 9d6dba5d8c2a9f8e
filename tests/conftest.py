import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane
from tests.support.programs import isolated_variables

UNTIMED = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow], database=None)
settings.register_profile("quick", UNTIMED, max_examples=150, derandomize=True)
settings.register_profile("long", UNTIMED, max_examples=30_000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# The folders, files and tests that `make test` leaves to `make test-long`, unless marked short.
LONG = {
    *("cluster", "test_stories", "test_every_operators_verdict_is_met"),
    # These install or build the package.
    *("test_installing", "test_helm_plugin", "test_argocd_archive"),
    "test_the_hooks_under_pre_commit",
}
# Measuring coverage nearly triples a command's time, and these run the same few many times over.
UNCOUNTED = {
    *("test_stories", "test_lifecycle", "test_failures", "test_lockout_verdicts"),
    *("test_doctor_releases", "test_properties"),
    *("test_corpus", "test_docs", "test_installing", "test_helm_plugin", "test_argocd_archive"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests in LONG as `long`, and keeps those in UNCOUNTED out of the coverage."""
    for item in items:
        names = {item.path.parent.name, item.path.stem, item.originalname}
        if names & LONG and not item.get_closest_marker("short"):
            item.add_marker(pytest.mark.long)
        if item.path.stem in UNCOUNTED:
            item.add_marker(pytest.mark.no_cover)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory, request):
    """Gives each test its own home folder and a clean environment."""
    variables = isolated_variables(tmp_path_factory.mktemp("home"))
    for name in os.environ.keys() - variables.keys():
        monkeypatch.delenv(name)
    for name, value in variables.items() - os.environ.items():
        monkeypatch.setenv(name, value)
    if request.path.stem in UNCOUNTED:
        monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def api(control_plane, isolated, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    monkeypatch.setenv("KUBECACHEDIR", str(control_plane.folder / "cache"))
    yield control_plane.api
    control_plane.api.remove_webhooks()


@pytest.fixture
def served(tmp_path):
    """A folder, and the loopback URL that serves it."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
