"""What a profile can say. The schema of the configuration's `profiles` is made from this."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple

from postrender.schemas.declared import NonEmptyStr, needs_one_of

Words = tuple[NonEmptyStr, ...]
_DOTTED = {
    "pattern": r"^[A-Za-z]\w*(\.([A-Za-z]\w*|\{role\}))*$",
    "$comment": "must be keys joined by dots",
}
FieldPath = Annotated[str, _DOTTED]
JobRole = Literal["creates", "rotates", "deletes", "maintains"]


class ContainerMatch(NamedTuple):
    """Conditions that recognise an operator's container. All of them must hold."""

    flags: Annotated[Words, "Flags that are all present, without dashes."] = ()
    without_flags: Annotated[Words, "Flags that are all absent."] = ()
    image: Annotated[str, "A glob on the image."] = "*"
    word: Annotated[str | None, "A glob on one item of command or args."] = None


class Registration(NamedTuple):
    """The flags of an operator that registers its webhook configuration at run time."""

    name_flag: Annotated[str, "Names the webhook configuration."]
    webhooks: Annotated[Words, "The names of the webhooks that it registers."] = ()
    resources: Annotated[
        Words, "The core resources whose creation it intercepts. Default: pods."
    ] = ("pods",)
    enabled_flag: Annotated[str, "The boolean flag that turns the webhook on."] = ""
    how_to_enable: Annotated[str, "The advice to show when the webhook is off."] = ""
    service_flag: Annotated[str, "Names the webhook's Service."] = ""
    service_namespace_flag: Annotated[str, "Names the Service's namespace."] = ""
    secret_namespace_flag: Annotated[str, "Names the namespace of the certificate's Secret."] = ""
    port_flag: Annotated[str, "The port that the server listens on."] = ""
    fail_on_error_flag: Annotated[str, "The boolean flag that makes it fail closed."] = ""
    namespace_selector_flag: Annotated[str, "Takes KEY=VALUE,KEY=VALUE."] = ""
    watched_namespace_flag: Annotated[str, "Names the one namespace that the operator serves."] = ""
    object_selector_flag: Annotated[str, "Takes a label selector for objects."] = ""
    object_selector: Annotated[str, "The selector for the objects that the webhook is for."] = ""
    filter_flag: Annotated[str, "Limits the operator to objects that match a label selector."] = ""
    validating_flag: Annotated[
        str, "The boolean flag that adds a ValidatingWebhookConfiguration of the same name."
    ] = ""
    ca_file_flag: Annotated[str, "The path of the mounted CA certificate."] = ""
    defaults: Annotated[Mapping[str, str], "Each flag's value when it is absent."] = (
        MappingProxyType({})
    )


class MadeSecret(NamedTuple):
    """The Secret that a certificate Job makes: its keys, and the flags that change them."""

    name_flag: Annotated[str, "Names the Secret."]
    certificate: Annotated[str, "The Secret's key for the serving certificate."]
    key: Annotated[str, "The Secret's key for its private key."]
    ca: Annotated[str, "The Secret's key for the CA's certificate."]
    default_name: Annotated[str, "The Secret's name when the flag is absent."] = ""
    namespace_flag: Annotated[str, "Names the Secret's namespace."] = ""
    hosts_flag: Annotated[str, "Lists the certificate's names, separated by commas."] = ""
    certificate_flag: Annotated[str, "Gives the certificate another key."] = ""
    key_flag: Annotated[str, "Gives the private key another key."] = ""
    ca_flag: Annotated[str, "Gives the CA's certificate another key."] = ""


class Jobs(NamedTuple):
    """Where a controller runs the jobs, such as Spark applications, that need its webhook."""

    word: Annotated[str, "The item of command or args that marks the controller's container."]
    namespaces_flag: Annotated[str, "Lists its namespaces, separated by commas. Empty means all."]
    selector_flag: Annotated[str, "Selects further namespaces by their labels."] = ""
    advice: Annotated[str, "How to make the webhook cover them."] = ""


class AddedField(NamedTuple):
    """One thing that a webhook copies from an application to its pods."""

    source: Annotated[
        str, "Where the application asks for it. `{role}` stands for the pod's role.", _DOTTED
    ]
    target: Annotated[
        str,
        "Where the pod gets it. `container` at the start stands for its main container.",
        _DOTTED,
    ]
    compare: Annotated[
        Literal["items", "item", "keys", "key", "value", "present"],
        "What the target must have: each of the source's `items`, one fixed `item`, each of the "
        "source's `keys`, the source as a `key`, a `value` other than its default, or only to be "
        "`present`.",
    ]
    name: Annotated[str, "What messages call it. Default: the last key of the source."] = ""
    roles: Annotated[Words, "The roles that get it. Default: all."] = ()
    when: Annotated[
        tuple[FieldPath, ...], "It is added only if none of these is absent, empty, false or zero."
    ] = ()
    unless: Annotated[tuple[FieldPath, ...], "It is not added if all of these are present."] = ()
    by: Annotated[
        Mapping[str, FieldPath],
        "For `items`: the keys that identify a source item, each with its key in a target item. "
        "Messages show the first that the item has.",
    ] = MappingProxyType({"name": "name"})
    skip_prefix: Annotated[str, "For `items`: those whose name starts so are not added."] = ""
    declared_in: Annotated[
        str, "For `items`: only those whose name is also in this list are added.", _DOTTED
    ] = ""
    item: Annotated[Mapping[str, str], "For `item`: its keys and values."] = MappingProxyType({})
    keys: Annotated[Words, "For `keys`: the only ones that are copied. Default: all."] = ()
    default: Annotated[str, "For `value`: what a pod has without the webhook."] = ""

    @property
    def title(self) -> str:
        """What messages call the field."""
        return self.name or self.source.rpartition(".")[2]


class Pods(NamedTuple):
    """How a pod names its application, and what the webhook copies from that application."""

    api_version: Annotated[str, "The application's apiVersion."]
    kind: Annotated[str, "The application's kind."]
    labels: Annotated[Mapping[str, str], "The labels that all of the operator's pods have."]
    application_label: Annotated[str, "The pod's label that holds its application's name."]
    role_label: Annotated[str, "The pod's label that holds its role."]
    roles: Annotated[Mapping[str, Words], "Each role, with the names its main container may have."]
    fields: Annotated[tuple[AddedField, ...], "What the webhook always adds."]
    without: Annotated[Words, "The names of the fields that this version does not add."] = ()
    other_labels: Annotated[Words, "The keys of labels that a pod gets only as it is made."] = ()

    @property
    def added(self) -> list[AddedField]:
        """The fields that this version of the webhook adds."""
        return [field for field in self.fields if field.title not in self.without]


class Profile(NamedTuple):
    """What is known about one operator and cannot be seen in a render.

    `as_written` is the profile as it was written, so that a default never overrules a written value
    when profiles are merged.
    """

    name: Annotated[str, "A profile with a built-in one's name replaces it."]
    containers: Annotated[
        tuple[
            Annotated[
                ContainerMatch,
                needs_one_of("flags", "image", "word", saying="needs flags, image or word"),
            ],
            ...,
        ],
        "The profile applies to a container that matches any of these.",
    ] = ()
    webhooks: Annotated[
        Words,
        "Globs on webhook names. The profile applies to a webhook configuration with a match.",
    ] = ()
    product: Annotated[str, "What its users call it, for messages."] = ""
    name_keys: Annotated[
        Words, "Flags and environment variables that name the webhook configuration."
    ] = ()
    fixed_names: Annotated[
        bool, "The controller or its vendor's tools hard-code the webhook configuration's name."
    ] = False
    fixed_secret_names: Annotated[
        bool, "The controller, or a tool of its vendor, reads the certificate's Secret by its name."
    ] = False
    namespaced_names: Annotated[bool, "The chart already varies the name by namespace."] = False
    owns_failure_policy: Annotated[bool, "The controller writes failurePolicy itself."] = False
    safe_to_close: Annotated[
        bool, "Fail is safe: its work must not be skipped, and its callers can wait and retry."
    ] = False
    custom_resources: Annotated[
        Words, "The operator's own resources, as PLURAL.GROUP. Their namespaces need the webhook."
    ] = ()
    jobs: Annotated[Jobs | None, "Where a controller beside the server runs jobs that need it."] = (
        None
    )
    pods: Annotated[
        Pods | None, "What the webhook adds to a pod, as the pod's custom resource asks."
    ] = None
    harmful_hooks: Annotated[bool, "The chart has hooks that replace the certificate."] = False
    registers_unseen: Annotated[
        bool, "The controller registers webhooks that no flag describes."
    ] = False
    single_replica: Annotated[
        str | None, "Replicas each make their own CA. The text is the advice to show."
    ] = None
    certificate_job: Annotated[JobRole | None, "What this Job does to the webhook's Secret."] = None
    secret: Annotated[MadeSecret | None, "The Secret that this certificate Job makes or reads."] = (
        None
    )
    failure_policy_flag: Annotated[str, "The flag by which this Job writes failurePolicy."] = ""
    boolean_flags: Annotated[
        Words, "A self-registering operator's flags that take no separate value."
    ] = ()
    registers: Annotated[
        Registration | None,
        "The operator registers its own webhook, as these flags say.",
        {"dependentRequired": {"failOnErrorFlag": ["namespaceSelectorFlag"]}},
    ] = None
    as_written: Mapping[str, Any] = MappingProxyType({})
