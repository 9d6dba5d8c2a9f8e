import pytest

from tests.support.install import Install


@pytest.fixture
def install(api, tmp_path):
    """A function that makes an Install. Each one is removed after the test."""
    made = []

    def make(chart, applier, release=None):
        made.append(Install(api, chart, applier, tmp_path, release))
        return made[-1]

    yield make
    for each in made:
        each.close()


"""Fixtures for the tests on a real API server."""
