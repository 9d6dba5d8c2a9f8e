"""The charts that stories deploy, and the values that a user changes in them."""

from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml
from cryptography import x509

from tests.support import pki
from tests.support.programs import CHARTS as SAMPLE_CHARTS
from tests.support.programs import TEST_CHARTS


class Chart(NamedTuple):
    """A test chart, and what a story needs to know about it."""

    path: Path
    # Each webhook intercepts one resource. The value `switch` adds the one for `extra`.
    intercepts: tuple[str, ...] = ("widgets", "ingresses")
    extra: str = "configmaps"
    switch: str = "webhook.extra"
    # The keys of VALUES that it has, and the words that may follow `rotate`.
    values: tuple[str, ...] = ("image", "timeout")
    rotations: tuple[str, ...] = ("by-deleting",)
    # postrender's options that are worth trying on it.
    options: tuple[str, ...] = ()
    # The Helm values and postrender options that every deploy of it gets.
    fixed_values: tuple[str, ...] = ()
    fixed_options: tuple[str, ...] = ()
    has_pods: bool = True
    # A fault has to strike both runs, so an injector that only postrender uses does not count.
    has_injector: bool = False
    # Its own webhook is in the way of a first install.
    blocks_itself: bool = False
    # The value that turns its webhook off, if it has one.
    off_switch: str = ""
    # Verbs that make no sense for it.
    lacks: tuple[str, ...] = ()

    @property
    def image(self):
        return yaml.safe_load((self.path / "values.yaml").read_text())["image"]


CERT_MANAGER = "cert-manager.enabled=true"
_SPARK_1 = {
    "intercepts": ("pods",),
    "extra": "sparkapplications",
    "switch": "webhook.quotaEnforcement",
    "values": ("image",),
    "lacks": ("edit",),
}
_GENERATED = ("by-deleting", "by-option")
_CONVERSION = Chart(TEST_CHARTS / "conversion", ("widgets", "ingresses", "nests"))
CHARTS = {
    "cert-jobs": Chart(SAMPLE_CHARTS / "cert-jobs", options=(CERT_MANAGER,), **_SPARK_1),
    "empty-secret": Chart(SAMPLE_CHARTS / "empty-secret", off_switch="webhook.enable", **_SPARK_1),
    # One operator takes the whole cluster, so only an admission policy can protect it.
    "all-namespaces": Chart(SAMPLE_CHARTS / "cert-jobs", **_SPARK_1)._replace(
        fixed_values=("jobNamespace=",),
        fixed_options=("fail-on-error.select=pods",),
        lacks=("edit", "second-install"),
    ),
    "all-namespaces-own-ca": Chart(SAMPLE_CHARTS / "empty-secret", **_SPARK_1)._replace(
        fixed_values=("jobNamespace=",),
        # `postrender helm` adds the policy unasked.
        options=("fail-on-error.select=pods",),
        lacks=("edit", "second-install"),
    ),
    "controller": Chart(
        SAMPLE_CHARTS / "rendered-config",
        ("pods", "sparkapplications"),
        "scheduledsparkapplications",
        values=("image",),
    ),
    "certgen": Chart(TEST_CHARTS / "certgen", options=(CERT_MANAGER,)),
    "render-time": Chart(
        TEST_CHARTS / "render-time", rotations=_GENERATED, options=(CERT_MANAGER,)
    ),
    "no-checksum": Chart(
        TEST_CHARTS / "render-time", rotations=_GENERATED, fixed_values=("checksum=false",)
    ),
    "own-objects": Chart(
        TEST_CHARTS / "render-time",
        rotations=_GENERATED,
        fixed_values=("ownObjects=true",),
        blocks_itself=True,
    ),
    "wide-checksum": Chart(
        TEST_CHARTS / "render-time",
        values=("say", "days"),
        rotations=_GENERATED,
    ),
    "client-has-ca": Chart(
        TEST_CHARTS / "render-time", rotations=_GENERATED, fixed_values=("client=true",)
    ),
    "placeholder-ca": Chart(TEST_CHARTS / "certgen", fixed_values=("placeholder=Cg==",)),
    "cert-manager": Chart(TEST_CHARTS / "cert-manager", has_injector=True),
    "lookup": Chart(TEST_CHARTS / "lookup", rotations=("by-deleting", "by-switch")),
    "hook-secret": Chart(TEST_CHARTS / "hook-secret", rotations=_GENERATED),
    "second-secret": Chart(
        TEST_CHARTS / "second-secret", values=("signing-key", "timeout"), rotations=_GENERATED
    ),
    "conversion": _CONVERSION,
    "throwaway-ca": _CONVERSION._replace(
        fixed_values=(f"throwawayCA={pki.encoded(pki.issue().pem)}",)
    ),
    "url": Chart(
        TEST_CHARTS / "url",
        values=("timeout",),
        rotations=("by-supplying", "to-public"),
        has_pods=False,
    ),
}


class Value(NamedTuple):
    """A Helm value that a story can change.

    `nth(chart, number)` is what the user sets in the step of that number, and `live(site)` is the
    set of values in use.
    """

    key: str
    nth: Callable
    live: Callable


def _running_image(site):
    template = site.node.template
    return {template and template["spec"]["containers"][0]["image"]}


def _timeouts(site):
    configurations = site.configurations().values()
    return {webhook["timeoutSeconds"] for each in configurations for webhook in each["webhooks"]}


def _lifetime(site):
    """The days for which the served certificate is valid, as a set of one."""
    served = site.server and x509.load_pem_x509_certificate(site.server.certificate)
    return {served and (served.not_valid_after_utc - served.not_valid_before_utc).days}


def _signing_key(site):
    secret = site.api.get(f"{site.core}/secrets/{site.release}-signing")
    return {secret and b64decode(secret["data"]["signing.key"]).decode()}


VALUES = {
    "image": Value("image", lambda chart, number: f"mirror-{number}.{chart.image}", _running_image),
    "timeout": Value("webhook.timeout", lambda chart, number: 10 + number, _timeouts),
    "say": Value(
        "say", lambda chart, number: f"word-{number}", lambda site: {site.node.settings.get("say")}
    ),
    "days": Value("days", lambda chart, number: 1000 + number, _lifetime),
    "signing-key": Value("signingKey", lambda chart, number: f"key-{number}", _signing_key),
}
