"""The durations of Helm's --timeout and doctor's --wait."""

import pytest

from postrender.kube import durations


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("1s500ms", 1.5), ("0s", 0)]
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert durations.is_valid(text)
    assert durations.in_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "5", "-5m", "5m later", "1.2.3s"])
def test_other_text_is_no_duration(text):
    assert not durations.is_valid(text)
