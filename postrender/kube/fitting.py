"""The labels that a selector asks for."""

from postrender.kube.selectors import Labels, Selector, matches


def fitting(selector: Selector, given: Labels) -> Labels:
    """The labels, changed where that makes the selector match."""
    labels = dict(given)
    for key in dict.fromkeys(term.key for term in selector):
        terms = tuple(term for term in selector if term.key == key)
        if not matches(terms, labels):
            labels.pop(key, None)
            values = [*(value for term in terms for value in term.values), "true", "other"]
            choices = [{}, *({key: value} for value in values)]
            labels |= next((choice for choice in choices if matches(terms, choice)), {})
    return labels
