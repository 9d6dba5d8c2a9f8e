"""A webhook's certificate Secret is found by its contents and by RBAC, not only by a mount."""

import pytest

from tests.support import pki
from tests.support.live import Upgraded, minted
from tests.support.manifests import (
    CONFIGURATIONS,
    Rendered,
    binding,
    configuration,
    pointers,
    secret,
    service,
    thing,
    webhook,
    workload,
)

EMPTY = {"server-key.pem": "", "server-cert.pem": ""}


def release(stored, server=None, bundle=None, **rule):
    """A release with the Secret `stored`. `rule` is what the server's role may do with Secrets."""
    rules = [{**CONFIGURATIONS, "verbs": ["update"]}]
    rules += [{"apiGroups": [""], "resources": ["secrets"], **rule}] if rule else []
    role = thing("rbac.authorization.k8s.io/v1", "ClusterRole", "heron", rules=rules)
    webhooks = configuration(webhook(bundle=bundle))
    return [webhooks, service(), server or workload(), role, binding(), stored]


@pytest.mark.parametrize(
    ("name", "rule", "is_found"),
    [
        ("pair", {"verbs": ["update"], "resourceNames": ["pair"]}, True),
        ("heron-webhook", {"verbs": ["patch"]}, True),
        ("pair", {"verbs": ["update"]}, False),
        ("pair", {"verbs": ["update"], "resourceNames": ["another"]}, False),
        ("heron-webhook", {"verbs": ["get"], "resourceNames": ["heron-webhook"]}, False),
    ],
)
def test_an_empty_secret_is_the_webhooks_only_if_the_server_may_fill_it(name, rule, is_found):
    stored = Rendered(*release(secret(name, data=EMPTY), **rule), hooks="helm").one("Secret")
    assert (stored["data"], pointers(stored)) == (({}, ["/data"]) if is_found else (EMPTY, []))


def pair(host="heron.marsh.svc"):
    """A Secret with a CA, a certificate for `host` and its key, as Helm generates them."""
    ca = minted()
    leaf = minted(host, ca)
    files = {"ca.crt": ca.pem, "tls.crt": leaf.pem, "tls.key": leaf.key_pem}
    return secret(data={key: pki.encoded(content) for key, content in files.items()})


@pytest.mark.parametrize("server", [workload(), workload(secret="heron-certs")])
def test_a_rendered_pair_is_found_where_the_server_copies_its_ca(server):
    result = Rendered(*release(pair(), server), hooks="argocd")
    assert result.warnings == {"render-time-certificate"}
    assert result.policies == ["Ignore"]


def test_a_pair_for_another_host_is_not_the_webhooks():
    result = Rendered(*release(pair("shop.example"), workload(secret="heron-certs")), hooks="helm")
    assert result.warnings == set()
    assert result.policies == ["Fail"]


def test_a_deploy_keeps_a_pair_that_no_rendered_cabundle_trusts():
    old, new = (release(pair(), workload(secret="heron-certs")) for _ in range(2))
    assert Upgraded(new, old).one("Secret") == old[-1]
