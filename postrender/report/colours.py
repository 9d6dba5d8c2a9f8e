"""Terminal colours. click has them too, but the plain filter runs without it."""

import re

# A regular expression for the escape codes that `style` writes.
CODE = r"\x1b\[[0-9]+m"
_SGR_CODES = {"bold": 1, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def style(text: str, *attributes: str) -> str:
    """The text in ANSI escape codes for these attributes, such as "red" and "bold"."""
    return "".join(f"\x1b[{_SGR_CODES[name]}m" for name in attributes) + f"{text}\x1b[0m"


def plain(text: str) -> str:
    """The text without the escape codes that `style` adds."""
    return re.sub(CODE, "", text)
