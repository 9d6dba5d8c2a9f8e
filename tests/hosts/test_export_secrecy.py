"""Which values an exported patch may neither write nor test, since it is committed to Git."""

import io

import pytest

from postrender.hosts.export.secret_guard import SecretGuard
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream
from tests.support import pki
from tests.support.manifests import dump, secret, thing

KEY = "k" * 300
LONGEST_NAME = "n" * 253
NOTE = ("metadata", "annotations", "note")


@pytest.fixture(scope="module")
def render():
    """The guard, and the last object of each kind."""
    texts = ["7 chars", "8 chars!", "correct-horse", KEY, LONGEST_NAME, "release-name", "namespace"]
    texts += ["in-another-object", "zz-in-another-object"]
    objects = [
        secret(stringData={f"key{index}": text for index, text in enumerate(texts)}),
        secret("encoded", data={"a": pki.encoded(b"battery-staple\n"), "b": "<path:not#base64>"}),
        thing("v1", "ConfigMap", LONGEST_NAME, data={"a": "zz-in-another-object"}),
        thing("v1", "ConfigMap", "release-name-settings", data={"a": "Ym9yaW5nLXNldHRpbmc="}),
        thing("example.com/v1", "Widget", "w", data={"a": "Ym9yaW5nLXNldHRpbmc="}),
    ]
    objects[2]["metadata"]["namespace"] = "namespace"
    resources = resources_of(Stream(io.BytesIO(dump(*objects).encode()), "render"))
    return SecretGuard(resources), {each.kind: each for each in resources}


@pytest.mark.parametrize(
    ("value", "is_forbidden"),
    [
        ("--password=8 chars!", True),
        ("--password=correct-horse", True),
        (pki.encoded(b"correct-horse"), True),
        ("battery-staple", True),
        (pki.encoded(b"battery-staple\n"), True),
        (KEY, True),
        ("in-another-object", True),
        ("zz-in-another-object", True),
        ({"env": [{"name": "A"}, {"value": "correct-horse"}]}, True),
        # Too short to tell from chance.
        ("7 chars", False),
        # Every patch's target shows these anyway.
        ("release-name", False),
        ("namespace", False),
        (LONGEST_NAME, False),
        # Only a Secret's data counts.
        ("boring-setting", False),
        (12345678, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_copy_of_a_secrets_value_is_neither_written_nor_tested(render, value, is_forbidden):
    secret_guard, by_kind = render
    for forbids in (secret_guard.forbids_writing, secret_guard.forbids_testing):
        assert forbids(by_kind["ConfigMap"], ("data", "a"), value) == is_forbidden


@pytest.mark.parametrize(
    ("kind", "path", "value", "writing", "testing"),
    [
        ("Secret", ("data", "pin"), "MTIzNA==", True, True),
        ("Secret", ("stringData", "pin"), "1234", True, True),
        ("Secret", ("stringData", "pin"), 1234, True, True),
        ("Secret", ("data",), {"empty": "", "pin": "MTIzNA=="}, True, True),
        ("Secret", ("data", "pin"), "", False, False),
        ("Secret", ("data", "pin"), None, False, False),
        ("Secret", ("type",), "Opaque", False, False),
        ("Secret", NOTE, "1234", False, True),
        ("Secret", NOTE, None, False, False),
        ("Secret", ("metadata", "labels", "app"), "a", False, False),
        ("Secret", ("apiVersion",), "v1", False, False),
        ("ConfigMap", ("data", "pin"), "1234", False, False),
        ("Widget", ("data", "pin"), "1234", False, False),
        ("ConfigMap", NOTE, "1234", False, False),
        ("Widget", NOTE, "1234", False, False),
    ],
)
def test_only_a_secrets_data_and_annotations_are_forbidden_fields(
    render, kind, path, value, writing, testing
):
    secret_guard, by_kind = render
    assert secret_guard.forbids_writing(by_kind[kind], path, value) == writing
    assert secret_guard.forbids_testing(by_kind[kind], path, value) == testing
