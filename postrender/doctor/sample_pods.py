"""Makes a pod like an application's real ones, and says whether an objectSelector matches it."""

import json
import re

from postrender.analysis import added_fields
from postrender.cluster import applications, minimal
from postrender.cluster.connection import Object
from postrender.kube import selectors
from postrender.kube.selectors import Labels, Selector
from postrender.profiles.facts import Pods


def make(pods: Pods, selector: Selector, application: Object, role: str) -> Object:
    """A pod with the labels of the application's role, and a spec that Pod Security admits."""
    pod = added_fields.bare_pod(pods, application, role)
    metadata = {**pod["metadata"], "labels": _labels(pods, selector, application, role)}
    spec = minimal.BUILT_IN[applications.PODS]["spec"]
    container = {**spec["containers"][0], "name": pods.roles[role][0]}
    return {**pod, "metadata": metadata, "spec": {**spec, "containers": [container]}}


def unmatched(pods: Pods, selector: Selector, application: Object, role: str) -> Selector:
    """The selector's terms that the application's pods of this role do not meet."""
    labels = _labels(pods, selector, application, role)
    return tuple(term for term in selector if not term.holds(labels))


def _labels(pods: Pods, selector: Selector, application: Object, role: str) -> Labels:
    """The labels of such a pod. One whose value cannot be known is chosen to fit the selector."""
    known = added_fields.bare_pod(pods, application, role)["metadata"]["labels"]
    unknown = tuple(
        term
        for term in selector
        if term.key not in known
        and (term.key in pods.other_labels or _may_set(pods, application, role, term.key))
    )
    return selectors.labels_matching(unknown, known)


def _may_set(pods: Pods, application: Object, role: str, key: str) -> bool:
    """Whether the spec may set the label in another way, as a pod template or `sparkConf` can."""
    spec = {
        name: value
        for name, value in (application.get("spec") or {}).items()
        if name == role or name not in pods.roles
    }
    return re.search(rf'(?:"|\.label\.){re.escape(key)}":', json.dumps(spec)) is not None
