"""The fixture that all stories of a test file share."""

import pytest

from tests.stories.stage import staged


@pytest.fixture(scope="module")
def stage(control_plane, tmp_path_factory):
    with staged(control_plane, tmp_path_factory.mktemp("stories")) as made:
        yield made
