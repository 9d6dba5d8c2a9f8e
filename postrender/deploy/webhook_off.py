"""The line in a deploy's summary about an operator whose webhook is switched off."""

from collections.abc import Iterator
from contextlib import suppress

from postrender.analysis import serving_installs
from postrender.analysis.live import Live
from postrender.analysis.release import Release
from postrender.cluster import applications
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import ApiError


def remarks(connection: Connection, release: Release, live: Live) -> Iterator[str]:
    """A line for each operator whose webhook is off, if applications need it or may need it."""
    for operator in serving_installs.operators_with_webhook_off(release):
        pods, advice = operator.container.profile.pods, operator.facts.how_to_enable
        if pods is None:
            continue
        needing = []
        with suppress(ApiError):
            found = applications.listed(connection, pods, operator.watched_namespace_flag.value)
            needing = applications.needing_the_webhook(operator, pods, found)
        if needing:
            yield f"warning [webhook-off] {applications.describe_need(pods, needing)} {advice}"
        elif not live.is_upgrade:
            # A first install has no applications yet, and is when the choice is made.
            yield (
                "The operator's webhook is off, so pods will not get the environment variables, "
                f"volumes and sidecars that a {pods.kind} asks for. {advice}"
            )
