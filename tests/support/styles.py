"""Writes data as YAML in styles that a seeded generator picks, as no emitter would."""

import json
import re


def _scalar(value, rng):
    """A scalar in a random style: plain, single-quoted or double-quoted."""
    if not isinstance(value, str):
        return rng.choice(["null", "~"]) if value is None else json.dumps(value)
    is_plain = re.fullmatch(r"[a-zA-Z][\w/.-]{5,}|-[a-z][\w=/.-]*|kind|name|data|spec|args", value)
    if is_plain and rng.random() < 0.7:
        return value
    if value.isprintable() and rng.random() < 0.5:
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=not value.isprintable())


class Writer:
    """Writes values as YAML with random indentation, quotes, comments and anchors."""

    def __init__(self, rng):
        self.rng = rng
        self.anchors = {}

    def chance(self, probability):
        return self.rng.random() < probability

    def end(self):
        """A line's end, sometimes with a comment or a blank line."""
        return (
            self.rng.choice(["", "", "", "", " ", " # é: [x", "\n", "\n# note", "\n      # - deep"])
            + "\n"
        )

    def flow(self, value, margin):
        """The value in flow style, which may span lines."""
        comma = self.rng.choice([", ", " , ", f",\n{margin}  ", f", # c\n{margin}  "])
        tail = "," if value and self.chance(0.15) else ""
        if isinstance(value, dict):
            return (
                "{"
                + comma.join(
                    f"{_scalar(k, self.rng)}: {self.flow(v, margin)}" for k, v in value.items()
                )
                + tail
                + "}"
            )
        if isinstance(value, list):
            return "[" + comma.join(self.flow(item, margin) for item in value) + tail + "]"
        return _scalar(value, self.rng)

    def after(self, value, margin, *, dash):
        """The value as the text that follows a colon or, with `dash`, a list item's dash."""
        inner, identity = margin + " " * self.rng.choice([1, 2, 2, 4]), json.dumps(value)
        if identity in self.anchors and self.chance(0.5):
            return f" *{self.anchors[identity]}{self.end()}"
        anchor = f"a{self.rng.randrange(10**9)}" if self.chance(0.08) else ""
        head = f" &{anchor}" if anchor else ""
        if value is None and self.chance(0.6):
            text = head + self.end()
        elif (
            isinstance(value, str)
            and re.fullmatch(r"(\w[\w :#-]*\n)*\w[\w :#-]*\n{0,2}", value)
            and self.chance(0.3)
        ):
            chomp = "+" if value.endswith("\n\n") else "" if value.endswith("\n") else "-"
            text = f"{head} |{chomp}\n" + "".join(
                f"{inner}{line}\n" if line else "\n" for line in value.splitlines()
            )
        elif not value or not isinstance(value, dict | list) or self.chance(0.2):
            gap = f"\n{inner}" if self.chance(0.1) else " "
            text = head + gap + self.flow(value, margin) + self.end()
        elif dash and not anchor and self.chance(0.8):
            text = self.block(value, inner + " ")[len(margin) + 1 :]
        else:
            flush = isinstance(value, list) and not dash and self.chance(0.5)
            text = head + self.end() + self.block(value, margin if flush else inner)
        if anchor:
            self.anchors[identity] = anchor
        return text

    def block(self, value, margin):
        """A mapping or list in block style, sometimes with a merge key or a repeated key."""
        if isinstance(value, list):
            return "".join(f"{margin}-{self.after(item, margin, dash=True)}" for item in value)
        lines = (
            [f"{margin}<<: {{{json.dumps(next(iter(value)))}: merged}}\n"]
            if self.chance(0.04)
            else []
        )
        for key, item in value.items():
            if self.chance(0.02):
                lines.append(f"{margin}{_scalar(key, self.rng)}: repeated\n")
            lines.append(f"{margin}{_scalar(key, self.rng)}:{self.after(item, margin, dash=False)}")
        return "".join(lines)


def styled(value, rng):
    """The value as one YAML document in a random style, with its separator."""
    writer = Writer(rng)
    start = rng.choice(["---\n", "---\n", "--- # c\n", "---\n# Source: a/b.yaml\n"])
    if writer.chance(0.08):
        body = json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=False) + "\n"
    elif writer.chance(0.08):
        body = writer.flow(value, "") + "\n"
    else:
        body = writer.block(value, "  " if writer.chance(0.1) else "")
    text = start + body + ("...\n" if writer.chance(0.1) else "")
    return text.replace("\n", "\r\n") if writer.chance(0.2) else text


class _BlockWriter(Writer):
    """A Writer that mostly uses block style, so that a document looks readable in parts."""

    def __init__(self, rng):
        super().__init__(rng)
        self.restraint = rng.choice([0, 0.1, 0.4])

    def chance(self, probability):
        is_oddity = probability <= 0.2
        return super().chance(probability * self.restraint if is_oddity else probability)

    def block(self, value, margin):
        written = super().block(value, margin)
        return re.sub(r"""(?m)^( *)["']?(\w+)["']?: ?(# é: \[x)?$""", r"\1\2:", written)


_KEY = r"""( *)["']?\w+["']?:"""
_OPENERS = [('"a', 'b"'), ("'a", "b'"), ("[a,", "b: c]"), ("{a: b,", "c: d}"), ("&x a", "*x")]


def hostile(value, rng):
    """One document in which a quote, bracket or anchor may span lines of any indentation."""
    written = _BlockWriter(rng).block(value, "")
    written = re.sub(r"""["'](kind|apiVersion)["']:""", r"\1:", written)
    lines = written.splitlines()
    for _ in range(rng.choice([0, 1, 1, 2])):
        keys = {at: key[1] for at, line in enumerate(lines) if (key := re.match(_KEY, line))}
        first = rng.choice(list(keys))
        outer = [at for at in keys if at > first and len(keys[at]) < min(len(keys[first]), 5)]
        last = rng.choice(outer[:2] or [first])
        margin, end_margin = keys[first], keys[last]
        opener, closer = rng.choice(_OPENERS)
        if opener[0] in "[{":
            lines.insert(last, f"{margin}odd: {opener}\n{end_margin}{closer}")
        else:
            lines.insert(last, f"{end_margin}even: {closer}")
            lines.insert(first, f"{margin}odd: {opener}")
    source = "\n".join(lines) + rng.choice(["\n", "\n", "\n\n", "\n...\n", ""])
    return source.replace("\n", "\r\n") if rng.random() < 0.2 else source
