"""Finds where a release mentions a webhook configuration's name, so that a rename can follow.

The same text may name a Secret or a Service, so each mention is judged by its field.
"""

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
_KEY_BEFORE = r"(?P<key>[\w.-]+)[\"']?[ \t]*[:=][ \t]*[\"']?$"
_FEW_NAMES = 8
_ALL_BUT_WORDS_TO_SPACES = re.sub(rb"[^\w-]", b" ", bytes(range(256)))


class Mention(NamedTuple):
    """One place where the name of a webhook configuration appears.

    `meaning` is `setting` if the name is passed to a program, `grant` if it is in an RBAC rule, and
    `doubt` if it may or may not refer to the configuration. A `hint` is a doubt that rests only on
    what a ServiceAccount's group or user name is granted.

    `span` is where the name is in the field's text.
    `known_to_profile` means that a profile knows the flag or the environment variable.
    """

    meaning: Literal["setting", "grant", "doubt", "hint"]
    field: Field
    kinds: tuple[str, ...] = kinds.CONFIGURATIONS
    span: tuple[int, int] = (0, 0)
    known_to_profile: bool = False


def rewritten(mention: Mention, new: str) -> list[Edit]:
    """The edit that replaces the mentioned name with a new one."""
    return [Edit("substitute", mention.field.resource, mention.field.path, (*mention.span, new))]


def mentions(release: Release, names: Collection[str]) -> dict[str, list[Mention]]:
    """The mentions in the release of these webhook configurations, by name.

    It searches containers, the `resourceNames` of roles, a ConfigMap's `data`, a Secret's
    `stringData` and custom resources. It does not search CRDs, or decode a Secret's `data`.
    """
    may_mention = _text_filter(names)
    candidates = [
        resource
        for resource in release.resources
        if resource.kind != kinds.CRD and may_mention(resource)
    ]
    finder = _MentionFinder(release, names, candidates)
    for resource in candidates:
        finder.visit(resource)
    return finder.found


def _text_filter(names: Collection[str]) -> Callable[[Resource], bool]:
    """A quick test of whether a resource may hold one of the names, which needs no parse."""
    if len(names) <= _FEW_NAMES:
        needles = [name.encode() for name in names]
        return lambda resource: resource.may_contain(*needles)
    # A name is looked for by its longest word, so that the time does not grow with their number.
    longest_words = {max(_words(name.encode()), key=len, default=b"") for name in names}
    return lambda resource: (
        resource.is_parsed
        or not resource.is_searchable
        or b"" in longest_words
        # An escape such as \n would run into the word that follows it.
        or b"\\" in resource.raw()
        or not longest_words.isdisjoint(_words(resource.raw()))
    )


def _words(raw: bytes) -> list[bytes]:
    return raw.translate(_ALL_BUT_WORDS_TO_SPACES).split()


def _key_meaning(key: str) -> Literal["configuration", "other", "unknown"]:
    """What the value of a flag or key names, judging by the key.

    The last known word decides: webhook-config-secret names a Secret.
    """
    key = re.sub(r"[_.]", "-", key).lower()
    configuration_end, other_end = (
        max((match.end() for match in re.finditer(pattern, key)), default=0)
        for pattern in (_MEANS_CONFIGURATION, _MEANS_OTHER)
    )
    if not configuration_end and not other_end:
        return "unknown"
    return "configuration" if configuration_end > other_end else "other"


def _kinds_for(key: str) -> tuple[str, ...]:
    """The kinds of webhook configuration that a key suggests, or both if it suggests neither."""
    hints = {kinds.MUTATING: "mutat|mwc", kinds.VALIDATING: "validat|vwc"}
    named = tuple(kind for kind, hint in hints.items() if re.search(hint, key, re.IGNORECASE))
    return named or kinds.CONFIGURATIONS


class _MentionFinder:
    """Visits resources, and collects their mentions of the names in `found`."""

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
    def permissions(self) -> Permissions:
        return self.release.analysis(Permissions)

    def visit(self, resource: Resource) -> None:
        """Records the mentions in one object, in the way that suits its kind."""
        if workload := self.release.workloads.get(resource):
            self._visit_workload(workload)
        elif resource.group == kinds.RBAC_GROUP:
            self._visit_role(resource)
        elif resource.kind in ("ConfigMap", "Secret"):
            self._visit_config_map_or_secret(resource)
        elif (resource.group, resource.kind) not in kinds.BUILT_IN:
            self._visit_custom_resource(resource)

    def _holds_name(self, field: Field) -> bool:
        return any(map(self.names.__contains__, _TOKEN.findall(field.as_str())))

    def _name_matches(self, field: Field) -> Iterator[re.Match[str]]:
        """Each place in the field's text where one of the names stands as a whole word."""
        return (token for token in _TOKEN.finditer(field.as_str()) if token[0] in self.names)

    def _visit_role(self, role: Resource) -> None:
        """Records the names in the `resourceNames` of rules that cover webhook configurations."""
        if not role.may_contain(b"resourceNames"):
            return
        for rule in (role / "rules").items():
            for entry in (rule / "resourceNames").items():
                if entry.as_str() in self.names and (covered := configuration_kinds(rule)):
                    self.found[entry.as_str()].append(Mention("grant", entry, tuple(covered)))

    def _visit_workload(self, workload: Workload) -> None:
        """Records the mentions in each container's command, environment, probes and lifecycle."""
        for container in workload.containers:
            keys = {flag.args[-1].path: flag.name for flag in container.flags.all}
            keys |= {(entry / "value").path: name for name, entry in container.env.items()}
            profile_keys = [*container.profile.name_keys]
            if registers := container.profile.registers:
                profile_keys.append(registers.name_flag)
            for part in ("command", "args", "env", "lifecycle", "startupProbe", "readinessProbe"):
                for field in (container.field / part).strings():
                    if self._holds_name(field) and "valueFrom" not in field.path:
                        self._visit_argument(
                            workload, field, keys.get(field.path, ""), profile_keys
                        )

    def _visit_argument(
        self, workload: Workload, field: Field, key: str, profile_keys: list[str]
    ) -> None:
        """Records the mentions in one string of a container.

        `key` is the flag or environment variable that the string belongs to, if any. `profile_keys`
        are those that a profile knows to carry a webhook configuration's name.
        """
        text = field.as_str()
        for token in self._name_matches(field):
            name = token[0]
            is_whole_value = bool(key) and bool(
                re.fullmatch(r"(-[\w.-]+=)?([\w.-]+,)*", text[: token.start()])
                and re.fullmatch(r"(,[\w.-]+)*", text[token.end() :])
            )
            setting = Mention("setting", field, _kinds_for(key), token.span(), key in profile_keys)
            meaning = "configuration" if key in profile_keys else _key_meaning(key)
            if meaning == "other":
                continue
            if is_whole_value and (
                key in profile_keys
                or (meaning == "configuration" and self._is_unambiguous(key, name))
            ):
                self.found[name].append(setting)
                continue
            may_write = self.permissions.may_write(workload, name, as_itself=True)
            if is_whole_value and may_write and not self.namesakes[name]:
                self.found[name].append(setting)
            elif (
                may_write
                or not self.namesakes[name]
                or meaning == "configuration"
                or "ebhookconf" in text.lower()
            ):
                self.found[name].append(Mention("doubt", field))
            elif self.permissions.may_write(workload, name):
                self.found[name].append(Mention("hint", field))

    def _is_unambiguous(self, key: str, name: str) -> bool:
        """Whether a key can only mean a webhook configuration.

        `--webhook-config=NAME` may as well mean the ConfigMap of that name.
        """
        explicit = re.search("mutat|validat|configuration|[mv]wc", key, re.IGNORECASE)
        return bool(explicit) or "ConfigMap" not in self.namesakes[name]

    def _visit_config_map_or_secret(self, resource: Resource) -> None:
        """Records the mentions in the values, judging each by the key that comes before it."""
        values = resource / ("data" if resource.kind == "ConfigMap" else "stringData")
        for field in values.strings():
            text = field.as_str()
            for token in self._name_matches(field):
                name = token[0]
                line = text[text.rfind("\n", 0, token.start()) + 1 : token.start()]
                before = re.search(_KEY_BEFORE, line[-200:])
                key = before["key"] if before else ""
                if text.strip() == name:
                    key = str(field.path[-1])
                meaning = _key_meaning(key)
                editable = resource.kind == "ConfigMap" and not (resource / "immutable").value
                if meaning == "configuration" and editable and self._is_unambiguous(key, name):
                    self.found[name].append(
                        Mention("setting", field, _kinds_for(key), token.span())
                    )
                elif meaning == "configuration" or (
                    meaning == "unknown" and self._may_be_configuration(name)
                ):
                    self.found[name].append(Mention("doubt", field))

    def _may_be_configuration(self, name: str) -> bool:
        """Whether the release may write a configuration of this name, or nothing else has it."""
        writable = any(
            self.permissions.anyone_may_write(kind, name) for kind in kinds.CONFIGURATIONS
        )
        return writable or not self.namesakes[name]

    def _visit_custom_resource(self, resource: Resource) -> None:
        """Records doubts only, since the meaning of a custom resource's fields is unknown."""
        mentions_the_kind = "webhookconfiguration" in str(resource.data).lower()
        for field in resource.root.strings():
            if field.path[0] == "metadata" or not self._holds_name(field):
                continue
            meaning = _key_meaning("-".join(str(step) for step in field.path[-3:]))
            for token in self._name_matches(field):
                unexplained = mentions_the_kind or not self.namesakes[token[0]]
                if meaning == "configuration" or (meaning == "unknown" and unexplained):
                    self.found[token[0]].append(Mention("doubt", field))
