"""A release's revisions as Helm stores them, and what they show of postrender's part in it."""

import gzip
import io
import json
import re
import zlib
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import Connection, Object
from postrender.cluster.kubectl import ApiError
from postrender.errors import InputError
from postrender.kube.host import Host
from postrender.kube.loading import resources_of
from postrender.kube.resource import ORIGINAL_NAME
from postrender.manifests.stream import Stream
from postrender.profiles.matching import Profiles

# The Helm release labels that postrender sets. This one holds the number of the revision it made.
LABEL = "postrender"
# Set if the revision records which webhooks postrender made fail closed.
NOTES_LABEL = "postrender-notes"
# Written by version 0.2.0: the failed revision that this one completed, and whose hooks it lacks.
FINISHES_LABEL = "postrender-finishes"


class History:
    """The revisions of one Helm release. It is false when Helm holds no such release.

    `owner` is the release's name and namespace. `load` fetches one revision's record, when it is
    needed. `stored(revision)` is that record, and `render_of(revision)` its parsed manifest and
    hooks. `revision` is the number of the last one.

    `labels` are by revision, and include its `status`. The Helm 3 command shows no other label, so
    where it is the source `knows_labels` is false.
    """

    def __init__(
        self,
        owner: tuple[str, str],
        labels: Mapping[int, Mapping[str, str]],
        load: Callable[[int], Object],
        profiles: Profiles,
        *,
        knows_labels: bool = True,
    ) -> None:
        self.name, self.namespace = owner
        self.revision = max(labels, default=0)
        self._labels, self._profiles, self._knows_labels = labels, profiles, knows_labels
        self.stored = cache(lambda revision: load(revision) if revision in labels else {})
        self.render_of = cache(self._parse_render)

    def __bool__(self) -> bool:
        return self.status not in ("", "uninstalled")

    def label(self, revision: int, key: str) -> str:
        return self._labels.get(revision, {}).get(key, "")

    @property
    def status(self) -> str:
        """The status of the last revision, such as "deployed" or "failed"."""
        return self.label(self.revision, "status")

    @property
    def deployed(self) -> int:
        """The revision that Helm upgrades from: the newest `deployed` one, or else the last."""
        found = (number for number in self._labels if self.label(number, "status") == "deployed")
        return max(found, default=self.revision)

    def description(self, revision: int) -> str:
        """Helm's description of a revision, such as "Rollback to 2"."""
        return str(self.stored(revision).get("info", {}).get("description", ""))

    def is_server_side(self, revision: int) -> bool:
        """Whether Helm applied the revision by server-side apply."""
        return self.stored(revision).get("apply_method") == "ssa"

    @property
    def applies_server_side(self) -> bool:
        """Whether the next upgrade uses server-side apply by default.

        Helm follows the last revision, even one that failed.
        """
        return self.is_server_side(self.revision)

    def origin(self, revision: int) -> int:
        """The revision that was rendered for this one. A rollback copies it, labels and all."""
        found = re.fullmatch(r"Rollback to (\d+)", self.description(revision))
        if found and int(found[1]) < revision and int(found[1]) in self._labels:
            return self.origin(int(found[1]))
        return revision

    def is_ours(self, revision: int) -> bool:
        """Whether `postrender helm` made a revision, or the one that it is a rollback to.

        Helm carries labels on to later revisions, so the label must hold that revision's own
        number. For a rollback whose origin cannot be traced, any value counts.
        """
        origin = self.origin(revision)
        label = self.label(origin, LABEL)
        return label == str(origin) or bool(label and self.description(origin).startswith("Rollb"))

    def own_label(self, revision: int, key: str) -> str:
        """A label's value, or "" if `postrender helm` did not make the revision.

        Such a revision has only inherited the label from an earlier one.
        """
        return self.label(revision, key) if self.is_ours(revision) else ""

    def is_rewritten(self, revision: int) -> bool:
        """Whether postrender edited a revision, as `postrender helm` or as a post-renderer.

        A plain post-renderer cannot set the label, and shows only in what it renamed.
        """
        return self.is_ours(revision) or ORIGINAL_NAME in self.stored(revision).get("manifest", "")

    @property
    def uses_postrender(self) -> bool:
        """Whether `postrender helm` made the last revision."""
        return self.is_ours(self.revision)

    @property
    def was_bypassed(self) -> bool:
        """Whether the last revision skipped postrender, though an earlier one used it.

        The sign is an inherited label or, for a plain post-renderer, a rename in the revision
        before. A rollback is judged by the revision that it returned to.
        """
        origin = self.origin(self.revision)
        if not self or self.is_rewritten(origin):
            return False
        return bool(self.label(origin, LABEL)) or (
            not self.label(origin - 1, LABEL) and self.is_rewritten(origin - 1)
        )

    @property
    def was_upgraded_plainly(self) -> bool:
        """Whether the last revision is an upgrade that `postrender helm` did not make.

        Such an upgrade may have replaced a certificate under the running pods. It is false where
        the labels are not known.
        """
        return self._knows_labels and self.revision > 1 and not self.uses_postrender

    @property
    def render(self) -> Release:
        """The manifest and hooks of the deployed revision. It is empty if Helm holds no release."""
        return self.render_of(self.deployed if self else 0)

    def last_successful(self) -> int:
        """The newest revision before the last one that did not fail, or 0 if there is none."""
        for revision in sorted(self._labels, reverse=True)[1:]:
            # A later deploy or rollback can mark a failed revision as superseded.
            has_failed = re.match(r'\w+ ".*?" failed: ', self.description(revision))
            if self.label(revision, "status") in ("deployed", "superseded") and not has_failed:
                return revision
        return 0

    def failed_since(self) -> list[Release]:
        """The renders of the revisions after the deployed one, or none if one is unreadable.

        If no revision is deployed, Helm upgrades from the last. These are then the failed ones
        before it.
        """
        if self.label(self.deployed, "status") == "deployed":
            numbers = [each for each in self._labels if each > self.deployed]
        else:
            earlier = (each for each in self._labels if each < self.deployed)
            numbers = [each for each in earlier if self.label(each, "status") == "failed"]
        with suppress(ApiError):
            return [self.render_of(each) for each in numbers]
        return []

    def _parse_render(self, revision: int) -> Release:
        """Parses a revision's manifest and hooks. Raises an `ApiError` for invalid YAML."""
        stored, finishes = self.stored(revision), self.own_label(revision, FINISHES_LABEL)
        # One that finished a failed revision lacks the hooks which that had run.
        failed = self.stored(int(finishes)) if finishes.isdecimal() else {}
        hooks = failed.get("hooks") or stored.get("hooks") or ()
        text = "\n---\n".join([stored.get("manifest", ""), *(h.get("manifest", "") for h in hooks)])
        try:
            stream = Stream(io.BytesIO(text.encode()), f"the Helm release {self.name}")
            render = Release(resources_of(stream), self.namespace, Host(), self._profiles)
            # Parsed now, so that one release's odd YAML does not end a whole examination.
            _ = render.webhooks, render.workloads
        except InputError as error:
            raise ApiError(str(error)) from None
        return render


def read_history(
    connection: Connection, name: str, namespace: str, profiles: Profiles, kind: str = "Secret"
) -> History:
    """Reads a release's history from the cluster. `kind` is Helm's storage driver's kind."""
    collection = builtin.collection("v1", kind)
    listed = connection.each(
        collection, namespace, labels=f"owner=helm,name={name}", only_metadata=True
    )
    metadata_by_revision = {}
    for item in listed:
        version = item["metadata"]["labels"].get("version", "")
        if version.isdecimal():
            metadata_by_revision[int(version)] = item["metadata"]

    def load(revision: int) -> Object:
        object_name = metadata_by_revision[revision]["name"]
        if (content := connection.get(collection, namespace, object_name)) is None:
            return {}
        try:
            packed = b64decode(content["data"]["release"])
            return dict(
                json.loads(gzip.decompress(b64decode(packed) if kind == "Secret" else packed))
            )
        except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error):
            raise ApiError(f"the {kind} {object_name} holds no Helm release") from None

    labels = {revision: metadata["labels"] for revision, metadata in metadata_by_revision.items()}
    history = History((name, namespace), labels, load, profiles)
    # Whatever cannot be read shows here, and not in the middle of a caller's work.
    _ = history.render, history.was_bypassed
    return history
