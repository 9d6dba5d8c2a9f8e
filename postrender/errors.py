"""Failures that end a run. Each message is one line and never holds a Secret's value."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PostrenderError(Exception):
    """Base of every error that postrender raises on purpose."""


class InputError(PostrenderError):
    """The manifests cannot be read."""


class ConfigError(PostrenderError):
    """The configuration or an option is wrong."""


class RefusalError(PostrenderError):
    """The user asked for an edit that would not be safe."""


class HostError(PostrenderError):
    """Helm, kustomize or kubectl is missing or has failed."""


@contextmanager
def explaining_system_faults() -> Iterator[None]:
    """Turns a lack of memory, a bad encoding or an OSError into a `PostrenderError`.

    These can strike anywhere. A caller that knows more catches them first.
    """
    try:
        yield
    except MemoryError:
        raise PostrenderError("out of memory; raise the limit, or give less input") from None
    except UnicodeEncodeError:
        raise PostrenderError("a file name, an argument or a variable is not UTF-8") from None
    except OSError as error:
        subject = f"cannot use {error.filename}" if error.filename else "cannot read or write"
        raise PostrenderError(f"{subject}: {error.strerror or error}") from None


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The end of an error about a misspelt name: the nearest valid one, or else all of them."""
    from difflib import get_close_matches

    names = sorted(valid)
    if nearest := get_close_matches(word, names, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(names)}" if names else "none is allowed here"
