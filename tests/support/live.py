"""Runs the rules against a live release that is given as plain objects."""

import io
import time

from postrender.analysis.release import Live
from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import render_stream
from postrender.engine.run import release_of
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream
from tests.support.manifests import Rendered, dump, load


def _stream(given):
    return Stream(io.BytesIO((given if isinstance(given, str) else dump(*given)).encode()), "")


class Upgraded(Rendered):
    """`objects` default to the stored ones. `readable=False` is a machine without kubectl."""

    def __init__(self, new, stored, objects=None, *, readable=True, only=(), options=None, **facts):
        assignments = list((options or {}).items())
        overrides = Overrides(
            facts.pop("namespace", "marsh"), "helm", only, assignments=assignments
        )
        settings = merge(overrides, None)
        before, now = (
            release_of(resources_of(_stream(each)), settings)
            for each in (stored, (objects or stored) if readable else "")
        )
        kinds = {"Secret", "ServiceAccount", "MutatingWebhookConfiguration"} if readable else ()
        facts.setdefault("started", int(time.time()) - 60)
        live = Live(("heron", settings.namespace), before, now, frozenset(kinds), **facts)
        rendering = render_stream(_stream(new), settings._replace(read_live=lambda _: live))
        self.text = b"".join(rendering.pieces()).decode()
        self.changes, self.findings, self.news = (
            rendering.run.changes,
            rendering.run.findings,
            rendering.run.news,
        )
        self.objects = load(self.text)
        self.ids = {finding.id for finding in self.findings}
        self.warnings = {finding.id for finding in self.findings if finding.severity != "info"}
        self.unchanged = not self.changes


def written_by(manager, configuration, key, value):
    """The configuration after that manager has set a field of its first webhook."""
    first = configuration["webhooks"][0]
    fields = {"f:webhooks": {f'k:{{"name":"{first["name"]}"}}': {f"f:{key}": {}}}}
    metadata = {
        **configuration["metadata"],
        "managedFields": [{"manager": manager, "fieldsV1": fields}],
    }
    return {**configuration, "metadata": metadata, "webhooks": [{**first, key: value}]}
