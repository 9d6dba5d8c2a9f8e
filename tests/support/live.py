"""Runs the rules against a live release that is given as plain objects."""

import io
import secrets
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from postrender.analysis import failure_policies
from postrender.analysis.live import ApplyMode, ChartFacts, ClusterState, Deployed, Live
from postrender.config.merge import Overrides, merge
from postrender.deploy import plan, summary
from postrender.engine.rendering import render_stream
from postrender.engine.run import release_of
from postrender.kube.host import HELM
from postrender.kube.kinds import CONFIGURATIONS
from postrender.kube.loading import resources_of
from postrender.kube.managers import ReleaseRef
from postrender.manifests.stream import Stream
from tests.support import pki
from tests.support.manifests import Rendered, dump, load


def _stream(manifests):
    return Stream(
        io.BytesIO((manifests if isinstance(manifests, str) else dump(*manifests)).encode()), ""
    )


def release(text):
    """The Release that a text or a list of objects gives, in the namespace spark-operator."""
    return release_of(resources_of(_stream(text)), merge(Overrides("spark-operator", "helm"), None))


class Upgraded(Rendered):
    """The result of rendering `new` as an upgrade of the `stored` revision.

    `objects` are those in the cluster, and default to the stored ones. `readable=False` is a
    machine without kubectl. `failed` are the revisions since. Other `facts` set fields of the parts
    of `Live`.
    """

    def __init__(self, new, stored, objects=None, *, readable=True, only=(), options=None, **facts):
        assignments = list((options or {}).items())
        overrides = Overrides(
            facts.pop("namespace", "marsh"), "helm", only, assignments=assignments
        )
        settings = merge(overrides, None, HELM)
        failed = [release_of(resources_of(_stream(t)), settings) for t in facts.pop("failed", ())]
        deployed, in_cluster = (
            release_of(resources_of(_stream(each)), settings)
            for each in (stored, (stored if objects is None else objects) if readable else "")
        )
        kinds = {"Secret", "ServiceAccount", *CONFIGURATIONS} if readable else ()
        facts.setdefault("started", int(time.time()) - 60)
        facts |= {"release": deployed, "objects": in_cluster, "kinds_read": frozenset(kinds)}
        parts = [
            part(**{name: facts.pop(name) for name in part._fields if name in facts})
            for part in (Deployed, ClusterState, ApplyMode, ChartFacts)
        ]
        assert not facts, f"Live has no such field: {facts}"
        live = Live(ReleaseRef("heron", settings.namespace), *parts)

        def read(release):
            return live._replace(
                chart=live.chart._replace(rendered_fail_open=failure_policies.failing_open(release))
            )

        rendering = render_stream(_stream(new), settings._replace(read_live=read))
        done = rendering.run
        self.text = b"".join(rendering.pieces()).decode()
        self.changes, self.findings = done.changes, done.findings
        self.news = summary.of_run(done, done.release.live)
        self.plan = plan.for_deploy(done.release, done.release.live, failed)
        self.objects = load(self.text)
        self.ids = {finding.id for finding in self.findings}
        self.warnings = {finding.id for finding in self.findings if finding.severity != "info"}
        self.unchanged = not self.changes


def written_by(manager, configuration, key, value):
    """The webhook configuration after that field manager has set a field of its first webhook."""
    first = configuration["webhooks"][0]
    fields = {"f:webhooks": {f'k:{{"name":"{first["name"]}"}}': {f"f:{key}": {}}}}
    metadata = {
        **configuration["metadata"],
        "managedFields": [{"manager": manager, "fieldsV1": fields}],
    }
    return {**configuration, "metadata": metadata, "webhooks": [{**first, key: value}]}


def minted(name=None, ca=None, days=(0, 365), key=None):
    """A certificate and its key, in the form that Helm's genCA and genSignedCert give."""
    like = pki.issue(name, ca, days)
    made = like.certificate
    uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    builder = x509.CertificateBuilder(
        made.issuer,
        made.subject,
        (key or like.key).public_key(),
        1 + secrets.randbits(127),
        made.not_valid_before_utc,
        made.not_valid_after_utc,
        list(made.extensions),
    ).add_extension(uses, critical=False)
    return pki.Pair(
        builder.sign(ca.key if ca else key or like.key, hashes.SHA256()), key or like.key
    )


def with_rsa_key(name=None, ca=None, days=(0, 365)):
    """A certificate like Helm's, but with an RSA key."""
    return minted(name, ca, days, rsa.generate_private_key(65537, 1024))
