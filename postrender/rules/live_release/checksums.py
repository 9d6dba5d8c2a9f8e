"""A chart's checksums of its certificate, which replace the pods whenever it makes a new one."""

import re
from collections.abc import Sequence

from postrender.analysis import keys, restarts
from postrender.analysis.release import Live, Release
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.kube.workloads import Workload


def of_certificate(
    release: Release, live: Live, reader: Workload, members: Sequence[Resource]
) -> list[Field]:
    """Proved by hashing, or by the template, since an `include` makes yet another certificate."""
    files = {member.document.source.rpartition("/")[2] for member in members} - {""}
    proved = {field.path for field in restarts.checksums_of(release, reader, members)}
    return [
        field
        for field in restarts.checksums(reader)
        if field.path in proved or _hashes_only(live.templates, str(field.path[-1]), files)
    ]


def _hashes_only(templates: Sequence[str], key: str, files: set[str]) -> bool:
    written = rf"(?m)^\s*\"?{re.escape(key)}\"?:(.*)$"
    expressions = [found for each in templates for found in re.findall(written, each)]
    # Other workloads of the chart may use the same key for something else.
    return bool(expressions) and all(
        ".Values" not in each
        and (re.search(r"\.(Cert|Key)\b", each) or any(f'/{file}"' in each for file in files))
        for each in expressions
    )


def as_deployed(
    release: Release, live: Live, kept: Sequence[Field], members: Sequence[Resource]
) -> list[Edit]:
    """Gives them their deployed values, unless something else has changed that they may cover."""
    secrets = list(dict.fromkeys(field.resource for field in kept))
    sources = {secret.document.source for secret in secrets} - {""}
    beside = [r for r in release.of_kind("Secret", "ConfigMap") if r.document.source in sources]
    places = {(field.resource, field.path) for field in kept}
    for holder in {*secrets, *beside}:
        for value in keys.values_of(holder):
            earlier = same_place(value, live.before(holder))
            is_same = earlier is not None and earlier.value == value.value
            is_ca = holder.kind == "ConfigMap" and "BEGIN CERTIFICATE" in value.word()
            if not (is_same or is_ca or (holder, value.path) in places):
                return []
    return [
        edit
        for reader in restarts.readers(release, secrets)
        for checksum in of_certificate(release, live, reader, [*members, *secrets])
        if (earlier := same_place(checksum, live.before(reader.resource)))
        for edit in checksum.update(earlier.value)
    ]
