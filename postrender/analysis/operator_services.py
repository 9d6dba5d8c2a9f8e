"""Whether the render has the Service that a self-registering operator's flags name."""

from postrender.analysis.operators import Operator
from postrender.analysis.release import Release


def is_missing(release: Release, operator: Operator) -> bool:
    service = operator.service
    if not service.name or "$(" in service.name:
        return False
    return service.namespace not in namespaces(release, operator)


def namespaces(release: Release, operator: Operator) -> set[str]:
    """The namespaces in which the render has a Service of that name."""
    named = (each for each in release.of_kind("Service") if each.name == operator.service.name)
    found = {release.namespace_of(each) or operator.service.namespace for each in named}
    # Without a namespace in the flags or the render, any Service of that name may be the one.
    return found | {""} if found and not operator.service.namespace else found
