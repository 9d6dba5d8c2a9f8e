"""The one place that writes to a cluster. It reports only what the API server has confirmed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from threading import Event, Thread
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.cluster.connection import Connection, Object
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import LiveResource, live_view
from postrender.deploy import waiting
from postrender.deploy.plan import Plan
from postrender.deploy.writes import (
    Adopt,
    ApiRequest,
    Delete,
    DeletePolicy,
    FailOpenAgain,
    Restore,
    Write,
)
from postrender.errors import HostError
from postrender.kube.resource import Resource

_TRIES_ON_CONFLICT = 5


class Applied(NamedTuple):
    """A write that was made, the object before it, and the resourceVersion that it produced."""

    write: Write
    request: ApiRequest
    before: Resource
    version: str


class Applier(NamedTuple):
    """Makes the writes of a plan.

    `empty_release` lends its profiles to the objects that are read. `announce` prints each write.
    """

    connection: Connection
    empty_release: Release
    announce: Callable[[str], None]

    def apply(self, write: Write) -> Applied | None:
        """Reads the object, and makes the write if its precondition holds for that very version.

        Returns None if the object is absent or the precondition does not hold. After a conflict it
        reads the object again. Raises an `ApiError` for any other failure, or if the conflicts go
        on.
        """
        for _ in range(_TRIES_ON_CONFLICT):
            found = write.target.fetch(self.connection)
            related = write.reads if isinstance(write, Delete) else []
            others = [each for target in related for each in target.fetch(self.connection)]
            request = (
                write.request(found[0], live_view(others, self.empty_release)) if found else None
            )
            if request is None:
                return None
            seen = {key: found[0].as_str("metadata", key) for key in ("uid", "resourceVersion")}
            if request.method == "DELETE":
                body: Object = {"preconditions": seen}
            else:
                body = {**request.content, "metadata": request.content.get("metadata", {}) | seen}
            answer = self.connection.write(request.method, write.target.path, body)
            if answer.succeeded:
                self.announce(f"{write.verbs.past} {write.subject}")
                version = answer.parsed().get("metadata", {}).get("resourceVersion", "")
                return Applied(write, request, found[0], version)
            if answer.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                break
        raise answer.error

    def apply_or_warn(self, write: Write) -> None:
        """Makes a write that must not fail the command. An error is printed as a warning."""
        try:
            self.apply(write)
        except ApiError as error:
            command = write.target.delete_command(self.empty_release.host)
            advice = f" Run: {command}" if isinstance(write, Delete | DeletePolicy) else ""
            self.announce(
                f"warning: could not {write.verbs.present} {write.subject} ({error}).{advice}"
            )

    def revert(self, applied: Applied) -> None:
        """Takes a write back, unless Helm or anyone else has written the object since."""
        target, before = applied.write.target, applied.before.data
        if applied.request.method == "DELETE":
            metadata = {**before["metadata"], "uid": None, "resourceVersion": None}
            answer = self.connection.write(
                "POST", target.collection.path(target.namespace), {**before, "metadata": metadata}
            )
        else:
            patch = _earlier_values(applied.request.content, before)
            patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": applied.version}
            answer = self.connection.write("PATCH", target.path, patch)
        if answer.succeeded:
            self.announce(f"put {target.title} back as it was, since Helm did not get to it")
        elif answer.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            raise answer.error

    @contextmanager
    def around_helm(self, plan: Plan, has_succeeded: Callable[[], bool]) -> Iterator[None]:
        """Makes the writes that come before Helm, and those that are due while it runs.

        If Helm has not succeeded by the end of the block, the writes that came before it are taken
        back, except for adoptions. The caller makes those in `plan.after`.
        """
        made: list[Applied] = []
        try:
            for write in plan.before:
                try:
                    applied = self.apply(write)
                except ApiError as error:
                    raise HostError(
                        f"cannot {write.verbs.present} {write.subject}: {error}"
                    ) from None
                # The failed revision holds an adopted object, so a rollback needs its annotations.
                if applied and not isinstance(write, Adopt):
                    made.append(applied)
            for write in plan.until_restart:
                self.apply_or_warn(write)
            with self._restoring(plan.during):
                yield
        finally:
            if not has_succeeded():
                self._revert_all(made)
                for write in plan.until_restart:
                    self.apply_or_warn(FailOpenAgain(write))

    def _revert_all(self, made: Sequence[Applied]) -> None:
        for applied in reversed(made):
            try:
                self.revert(applied)
            except ApiError as error:
                title = applied.write.target.title
                self.announce(f"warning: could not put {title} back as it was ({error})")

    @contextmanager
    def _restoring(self, writes: Sequence[Restore]) -> Iterator[None]:
        """While the block runs Helm, puts back at once each value that Helm empties.

        One thread watches each write's object. Each object is read once more when Helm has ended.
        """
        helm_ended, latest = Event(), list(writes)

        def restore_if_emptied(index: int, found: Resource) -> None:
            latest[index] = latest[index].remembering(found)
            if latest[index].request(found, self.empty_release):
                self.apply(latest[index])

        def read_and_restore(index: int) -> None:
            for found in latest[index].target.fetch(self.connection):
                restore_if_emptied(index, found)

        def watch(index: int) -> None:
            for pause in waiting.pauses():
                with suppress(ApiError):
                    for content in self.connection.watch(*latest[index].target, helm_ended):
                        restore_if_emptied(index, LiveResource(content))
                if helm_ended.wait(pause):
                    return
                # For a user who may read the object, but not watch it.
                with suppress(ApiError):
                    read_and_restore(index)

        watchers = [Thread(target=watch, args=(index,)) for index in range(len(writes))]
        for watcher in watchers:
            watcher.start()
        try:
            yield
        finally:
            helm_ended.set()
            for index, watcher in enumerate(watchers):
                watcher.join()
                try:
                    read_and_restore(index)
                except ApiError as error:
                    self.announce(
                        f"warning: could not put back {latest[index].subject} ({error}); if it is "
                        "empty, restart the webhook's pods"
                    )


def _earlier_values(patch: Object, before: Object) -> Object:
    """The merge patch that undoes `patch`, given the object before it."""
    return {
        key: _earlier_values(value, before.get(key) or {})
        if isinstance(value, dict)
        else before.get(key)
        for key, value in patch.items()
    }
