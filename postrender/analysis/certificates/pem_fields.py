"""What a caBundle or a Secret's key holds, as far as that shows without parsing a certificate."""

import binascii
import re
from collections.abc import Iterable

from postrender.kube.resource import Field, Resource

_CERTIFICATE_KEY = r"cert|tls|\.(pem|crt|key)$|^(ca|key|crt)$|^ca[-_.]"
_OF_THE_CA = r"(^|[-_.])(root|ca|rootca)(cert|key|bundle|(?![a-z]))"


def content_of(field: Field) -> bytes | None:
    """Without outer white space. None for what is not base64, such as a later tool's marker."""
    if field.path[0] == "stringData":
        return field.text().encode().strip()
    try:
        return binascii.a2b_base64("".join(field.text().split()), strict_mode=True).strip()
    except ValueError:
        return None


def is_blank(field: Field) -> bool:
    """Absent, empty or only white space, as in `Cg==`."""
    return content_of(field) == b""


def is_real(field: Field) -> bool:
    return bool(content_of(field))


def values_of(secret: Resource) -> list[Field]:
    return [field for key in ("data", "stringData") for field in (secret / key).entries().values()]


def certificate_values(secret: Resource) -> list[Field]:
    return [f for f in values_of(secret) if re.search(_CERTIFICATE_KEY, str(f.path[-1]).lower())]


def is_of_the_ca(value: Field) -> bool:
    """The CA's certificate or its key, and not the server's."""
    return bool(re.search(_OF_THE_CA, str(value.path[-1]).lower()))


def is_private_key(value: Field) -> bool:
    content = content_of(value) or b""
    is_named = "key" in str(value.path[-1]).lower()
    return b"PRIVATE KEY" in content or (is_named and b"BEGIN CERTIFICATE" not in content)


def has_key(secret: Resource) -> bool:
    return any(map(is_private_key, certificate_values(secret)))


def covers(names: Iterable[str], host: str) -> bool:
    return any(name.lower() in (host, "*." + host.partition(".")[2]) for name in names)
