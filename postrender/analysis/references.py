"""Finds each mention of a configuration's name, and judges by the field whether it refers to it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from postrender.analysis.rbac import Permissions, configuration_kinds
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.workloads import Workload

_TOKEN = re.compile(r"[\w-]+(?:\.[\w-]+)*")
# These three are compiled on first use, which most runs never reach.
_MEANS_CONFIGURATION = (
    r"(?:webhooks?|admission|injector)-?(?:config(?:uration)?|cfg)"
    r"|(?:mutat|validat)(?:ing|ion|or)|mwc|vwc"
)
_MEANS_OTHER = (
    r"secret|service|svc|dns|host|account|lease|leader|lock|election|deployment|config-?map|image"
    r"|label|selector|role|issuer|namespace|cert|common-?name|server-?name|url|addr|path|dir|file"
)
_KEY_BEFORE = r"([\w.-]+)[\"']?[ \t]*[:=][ \t]*[\"']?$"
_FEW_NAMES = 8
_ALL_BUT_WORDS_TO_SPACES = re.sub(rb"[^\w-]", b" ", bytes(range(256)))


class Mention(NamedTuple):
    """A setting hands the name to a program, a grant is RBAC on it, and a doubt may be either.

    A hint is a doubt that rests only on what a ServiceAccount's group or user name is granted.
    """

    meaning: Literal["setting", "grant", "doubt", "hint"]
    field: Field
    kinds: tuple[str, ...] = kinds.CONFIGURATIONS
    span: tuple[int, int] = (0, 0)
    vouched: bool = False


def rewritten(mention: Mention, new: str) -> list[Edit]:
    return [Edit("substitute", mention.field.resource, mention.field.path, (*mention.span, new))]


def mentions(release: Release, names: Collection[str]) -> dict[str, list[Mention]]:
    may_mention = _sieve(names)
    candidates = [r for r in release.resources if r.kind != kinds.CRD and may_mention(r)]
    finder = _Finder(release, names, candidates)
    for resource in candidates:
        finder.visit(resource)
    return finder.found


def _sieve(names: Collection[str]) -> Callable[[Resource], bool]:
    """Spares the parse of a resource whose text holds none of the names."""
    if len(names) <= _FEW_NAMES:
        needles = [name.encode() for name in names]
        return lambda resource: resource.may_contain(*needles)
    # A name is looked for by its longest word, so that the time does not grow with their number.
    telling = {max(_words(name.encode()), key=len, default=b"") for name in names}
    return lambda resource: (
        resource.is_parsed
        or not resource.is_searchable
        or b"" in telling
        # An escape such as \n would run into the word that follows it.
        or b"\\" in resource.raw()
        or not telling.isdisjoint(_words(resource.raw()))
    )


def _words(raw: bytes) -> list[bytes]:
    return raw.translate(_ALL_BUT_WORDS_TO_SPACES).split()


def _key_meaning(key: str) -> Literal["configuration", "other", "unknown"]:
    """The last telling word decides: webhook-config-secret names a Secret."""
    key = re.sub(r"[_.]", "-", key).lower()
    ends = [
        max((match.end() for match in re.finditer(pattern, key)), default=0)
        for pattern in (_MEANS_CONFIGURATION, _MEANS_OTHER)
    ]
    return "unknown" if not any(ends) else "configuration" if ends[0] > ends[1] else "other"


def _kinds_for(key: str) -> tuple[str, ...]:
    hints = {kinds.MUTATING: "mutat|mwc", kinds.VALIDATING: "validat|vwc"}
    named = tuple(kind for kind, hint in hints.items() if re.search(hint, key, re.IGNORECASE))
    return named or kinds.CONFIGURATIONS


class _Finder:
    def __init__(
        self, release: Release, names: Collection[str], candidates: list[Resource]
    ) -> None:
        self.release = release
        self.names = names
        self.found: dict[str, list[Mention]] = defaultdict(list)
        self._candidates = candidates

    @cached_property
    def namesakes(self) -> dict[str, set[str]]:
        """The kinds of the other objects that have each name."""
        found = defaultdict(set)
        for resource in self._candidates:
            if resource.kind not in kinds.CONFIGURATIONS:
                found[resource.name].add(resource.kind)
        return found

    @property
    def access(self) -> Permissions:
        return self.release.analysis(Permissions)

    def visit(self, resource: Resource) -> None:
        if workload := self.release.workloads.get(resource):
            self._workload(workload)
        elif resource.group == kinds.RBAC_GROUP:
            self._grants(resource)
        elif resource.kind in ("ConfigMap", "Secret"):
            self._settings_file(resource)
        elif (resource.group, resource.kind) not in kinds.BUILT_IN:
            self._custom(resource)

    def _holds_name(self, field: Field) -> bool:
        return any(map(self.names.__contains__, _TOKEN.findall(field.as_str())))

    def _tokens(self, field: Field) -> Iterator[re.Match[str]]:
        return (token for token in _TOKEN.finditer(field.as_str()) if token[0] in self.names)

    def _grants(self, role: Resource) -> None:
        if not role.may_contain(b"resourceNames"):
            return
        for rule in (role / "rules").items():
            for entry in (rule / "resourceNames").items():
                if entry.as_str() in self.names and (covered := configuration_kinds(rule)):
                    self.found[entry.as_str()].append(Mention("grant", entry, tuple(covered)))

    def _workload(self, workload: Workload) -> None:
        for container in workload.containers:
            keys = {flag.args[-1].path: flag.name for flag in container.flags.all}
            keys |= {(entry / "value").path: name for name, entry in container.env.items()}
            known = [*container.profile.name_keys]
            if registers := container.profile.registers:
                known.append(registers.name_flag)
            for part in ("command", "args", "env", "lifecycle", "startupProbe", "readinessProbe"):
                for field in (container.field / part).strings():
                    if self._holds_name(field) and "valueFrom" not in field.path:
                        self._argument(workload, field, keys.get(field.path, ""), known)

    def _argument(self, workload: Workload, field: Field, key: str, known: list[str]) -> None:
        text = field.as_str()
        for token in self._tokens(field):
            name = token[0]
            whole = bool(key) and bool(
                re.fullmatch(r"(-[\w.-]+=)?([\w.-]+,)*", text[: token.start()])
                and re.fullmatch(r"(,[\w.-]+)*", text[token.end() :])
            )
            setting = Mention("setting", field, _kinds_for(key), token.span(), key in known)
            meaning = "configuration" if key in known else _key_meaning(key)
            if meaning == "other":
                continue
            if whole and (
                key in known or (meaning == "configuration" and self._is_clear(key, name))
            ):
                self.found[name].append(setting)
                continue
            writes = self.access.may_write(workload, name, as_itself=True)
            if whole and writes and not self.namesakes[name]:
                self.found[name].append(setting)
            elif (
                writes
                or not self.namesakes[name]
                or meaning == "configuration"
                or "ebhookconf" in text.lower()
            ):
                self.found[name].append(Mention("doubt", field))
            elif self.access.may_write(workload, name):
                self.found[name].append(Mention("hint", field))

    def _is_clear(self, key: str, name: str) -> bool:
        """`--webhook-config=NAME` may as well mean the ConfigMap of that name."""
        explicit = re.search("mutat|validat|configuration|[mv]wc", key, re.IGNORECASE)
        return bool(explicit) or "ConfigMap" not in self.namesakes[name]

    def _settings_file(self, resource: Resource) -> None:
        for field in (
            resource / ("data" if resource.kind == "ConfigMap" else "stringData")
        ).strings():
            text = field.as_str()
            for token in self._tokens(field):
                name = token[0]
                line = text[text.rfind("\n", 0, token.start()) + 1 : token.start()]
                before = re.search(_KEY_BEFORE, line[-200:])
                key = str(field.path[-1]) if text.strip() == name else before[1] if before else ""
                meaning = _key_meaning(key)
                editable = resource.kind == "ConfigMap" and not (resource / "immutable").value
                if meaning == "configuration" and editable and self._is_clear(key, name):
                    self.found[name].append(
                        Mention("setting", field, _kinds_for(key), token.span())
                    )
                elif meaning == "configuration" or (
                    meaning == "unknown" and self._is_suspect(name)
                ):
                    self.found[name].append(Mention("doubt", field))

    def _is_suspect(self, name: str) -> bool:
        writable = any(self.access.anyone_may_write(kind, name) for kind in kinds.CONFIGURATIONS)
        return writable or not self.namesakes[name]

    def _custom(self, resource: Resource) -> None:
        speaks_of_one = "webhookconfiguration" in str(resource.data).lower()
        for field in resource.root.strings():
            if field.path[0] == "metadata" or not self._holds_name(field):
                continue
            meaning = _key_meaning("-".join(str(step) for step in field.path[-3:]))
            for token in self._tokens(field):
                unexplained = speaks_of_one or not self.namesakes[token[0]]
                if meaning == "configuration" or (meaning == "unknown" and unexplained):
                    self.found[token[0]].append(Mention("doubt", field))
