"""What a caBundle or a Secret's key holds, as far as that shows without parsing a certificate."""

import binascii
import re
from collections.abc import Iterable

from postrender.kube.resource import Field, Resource

_CERTIFICATE_KEY = r"cert|tls|\.(pem|crt|key)$|^(ca|key|crt)$|^ca[-_.]"
_OF_THE_CA = r"(^|[-_.])(root|ca|rootca)(cert|key|bundle|(?![a-z]))"


def content_of(field: Field) -> bytes | None:
    """A field's decoded bytes, without outer white space.

    It is None for a value that is not base64, such as a marker that a later tool replaces.
    """
    if field.path[0] == "stringData":
        return field.text().encode().strip()
    try:
        return binascii.a2b_base64("".join(field.text().split()), strict_mode=True).strip()
    except ValueError:
        return None


def is_blank(field: Field) -> bool:
    """Whether a field is absent, empty, or decodes to white space, as `Cg==` does."""
    return content_of(field) == b""


def has_content(field: Field) -> bool:
    """Whether a field decodes to something other than white space."""
    return bool(content_of(field))


def values_of(secret: Resource) -> list[Field]:
    """The entries of a Secret's `data` and `stringData`."""
    return [field for key in ("data", "stringData") for field in (secret / key).entries().values()]


def certificate_values(secret: Resource) -> list[Field]:
    """A Secret's entries whose keys suggest a certificate or a private key."""
    return [
        field
        for field in values_of(secret)
        if re.search(_CERTIFICATE_KEY, str(field.path[-1]).lower())
    ]


def is_ca_entry(value: Field) -> bool:
    """Whether an entry's key suggests the CA's certificate or key, and not the server's."""
    return bool(re.search(_OF_THE_CA, str(value.path[-1]).lower()))


def is_private_key(value: Field) -> bool:
    """Whether an entry holds a private key or, by its name, is meant to."""
    content = content_of(value) or b""
    is_named = "key" in str(value.path[-1]).lower()
    return b"PRIVATE KEY" in content or (is_named and b"BEGIN CERTIFICATE" not in content)


def has_key(secret: Resource) -> bool:
    """Whether a Secret has an entry for a private key."""
    return any(map(is_private_key, certificate_values(secret)))


def covers(names: Iterable[str], host: str) -> bool:
    """Whether a certificate's DNS names include the host, exactly or by a wildcard."""
    _, _, domain = host.partition(".")
    return any(name.lower() in (host, f"*.{domain}") for name in names)
