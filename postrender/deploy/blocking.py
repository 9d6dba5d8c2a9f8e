"""Tells whether a release is held up by a webhook of its own that does not answer yet."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from postrender.analysis.inventory import Inventory
from postrender.analysis.release import Release
from postrender.deploy.proof import Name
from postrender.kube.webhooks import WRITES, Webhook

# How the two majors of Helm join the errors of several objects.
_BETWEEN_ERRORS = r" && |\n"
_PREAMBLE = r".*\d+ errors? occurred:"
_BEFORE_THE_OBJECTS = r"failed pre-install|pre-upgrade hooks failed"


class Closed(NamedTuple):
    """A webhook that the release renders, and that fails closed. `host` is empty for a URL."""

    configuration: Name
    name: str
    host: str


def closed(release: Release) -> Iterator[Closed]:
    for each in release.webhooks:
        if each.fails_closed:
            host = each.service.host if each.service else ""
            yield Closed((each.resource.kind, each.resource.name), each.name, host)


def in_the_way(
    release: Release, webhooks: Sequence[Webhook], operations: Collection[str] = WRITES
) -> list[Webhook]:
    """Those that fail closed, and have to admit what Helm does to an object of the release."""
    intercepted = release.analysis(Inventory).intercepted
    return [
        webhook
        for webhook in webhooks
        if webhook.fails_closed
        and any(
            held.kind == held.resource.kind for held in intercepted(webhook.coverage, operations)
        )
    ]


def silent(failure: str, own: Sequence[Closed]) -> list[Closed]:
    """The release's webhooks that did not answer, if Helm's failure has no other cause."""
    errors = [part.strip() for part in re.split(_BETWEEN_ERRORS, failure)]
    blamed = [
        _blamed(error, own) for error in errors if error and not re.fullmatch(_PREAMBLE, error)
    ]
    if not all(blamed) or re.search(_BEFORE_THE_OBJECTS, failure):
        return []
    return list(dict.fromkeys(each for found in blamed for each in found))


def _blamed(error: str, own: Sequence[Closed]) -> list[Closed]:
    """Another release may have a webhook of the same name, but not behind the same Service."""
    address = re.search(r'Post "https://([^:/"]+)', error)
    return [
        each
        for each in own
        if f'failed calling webhook "{each.name}"' in error
        if not (address and each.host) or address[1] == each.host
    ]
