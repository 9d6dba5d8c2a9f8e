"""Terminal colours. click has them too, but the plain filter runs without it."""

import re

CODE = r"\x1b\[[0-9]+m"
_NUMBERS = {"bold": 1, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def style(text: str, *looks: str) -> str:
    return "".join(f"\x1b[{_NUMBERS[look]}m" for look in looks) + f"{text}\x1b[0m"


def plain(text: str) -> str:
    return re.sub(CODE, "", text)
