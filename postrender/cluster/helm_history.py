"""A release as Helm stores it: one Secret for each revision."""

import gzip
import io
import json
import re
import zlib
from base64 import b64decode

from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import Connection, Object
from postrender.cluster.kubectl import Unreadable
from postrender.errors import InputError
from postrender.kube.host import Host
from postrender.kube.loading import resources_of
from postrender.kube.resource import ORIGINAL_NAME
from postrender.manifests.stream import Stream
from postrender.profiles import Profiles

LABEL = "postrender"


class HelmHistory:
    """It is false when Helm stores no such release. A revision is fetched only when needed."""

    def __init__(
        self, connection: Connection, name: str, namespace: str, profiles: Profiles
    ) -> None:
        self.namespace, self.name = namespace, name
        self._connection, self._profiles = connection, profiles
        listed = connection.each(
            builtin.SECRETS, namespace, labels=f"owner=helm,name={name}", only_metadata=True
        )
        self._revisions: dict[int, Object] = {
            int(version): item["metadata"]
            for item in listed
            if (version := item["metadata"]["labels"].get("version", "")).isdecimal()
        }
        self.revision = max(self._revisions, default=0)
        self._latest = self._stored(self.revision)
        self.was_bypassed = bool(self) and self._bypassed(self.revision, self._latest)
        self.render = self._render()

    def __bool__(self) -> bool:
        return bool(self._latest) and self._label(self.revision, "status") != "uninstalled"

    @property
    def uses_postrender(self) -> bool:
        return bool(self._label(self.revision, LABEL)) and not self.was_bypassed

    @property
    def applies_server_side(self) -> bool:
        return self._latest.get("apply_method") == "ssa"

    def _render(self) -> Release:
        """What the latest revision was made from, with its hooks."""
        hooks = [hook.get("manifest", "") for hook in self._latest.get("hooks") or ()]
        text = "\n---\n".join([self._latest.get("manifest", ""), *hooks])
        try:
            stream = Stream(io.BytesIO(text.encode()), f"the Helm release {self.name}")
            render = Release(resources_of(stream), self.namespace, Host(), self._profiles)
            # Parsed now, so that one release's odd YAML does not end the whole examination.
            _ = render.webhooks, render.workloads
        except InputError as error:
            raise Unreadable(str(error)) from None
        return render

    def _label(self, revision: int, key: str) -> str:
        return str(self._revisions[revision]["labels"].get(key, ""))

    def _stored(self, revision: int) -> Object:
        if revision not in self._revisions:
            return {}
        name = self._revisions[revision]["name"]
        secret = self._connection.get(builtin.SECRETS, self.namespace, name)
        if secret is None:
            return {}
        try:
            packed = b64decode(b64decode(secret["data"]["release"]))
            return dict(json.loads(gzip.decompress(packed)))
        except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error):
            raise Unreadable(f"the Secret {name} holds no Helm release") from None

    def _bypassed(self, revision: int, stored: Object) -> bool:
        """Helm carries labels forward, so the label is behind where postrender did not set it."""
        description = stored.get("info", {}).get("description", "")
        if not stored or _shows_postrender(stored):
            return False
        if description.startswith("Rollback"):
            found = re.fullmatch(r"Rollback to (\d+)", description)
            target = int(found[1]) if found else revision
            return target < revision and self._bypassed(target, self._stored(target))
        if label := self._label(revision, LABEL):
            return label.isdecimal() and int(label) < revision
        # A plain post-renderer cannot set the label, and shows only in what it renamed.
        earlier = revision - 1
        is_unlabelled = earlier in self._revisions and not self._label(earlier, LABEL)
        return is_unlabelled and _shows_postrender(self._stored(earlier))


def _shows_postrender(stored: Object) -> bool:
    return ORIGINAL_NAME in stored.get("manifest", "")
