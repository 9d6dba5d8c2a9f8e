"""The options and arguments that several commands share."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from postrender.cli.request import UserRequest
from postrender.config.merge import Overrides
from postrender.errors import ConfigError, PostrenderError, explaining_system_faults
from postrender.kube.host import BY_HOOKS

Command = Callable[..., int | None]


def _option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """A click option that can also be set by an environment variable, POSTRENDER_<NAME>."""
    long_flag = next(name for name in names if name.startswith("--"))
    env_name = "POSTRENDER_" + long_flag.removeprefix("--").upper()
    return click.option(*names, envvar=env_name, **settings)


_OPTIONS = (
    _option(
        "-n",
        "--namespace",
        metavar="NS",
        help="The release's namespace. Default: the webhook Service's.",
    ),
    _option("--release", metavar="NAME", help="The release's name, where Helm does not give it."),
    _option(
        "-c",
        "--config",
        type=click.Path(readable=False),
        metavar="FILE",
        help="A configuration file.",
    ),
    click.option(
        "--option",
        "--set",
        "assignments",
        multiple=True,
        metavar="RULE.OPTION=VALUE",
        help="Set a rule's option. Beside Helm's own --set, --option is the clearer name.",
    ),
    _option(
        "--only", multiple=True, metavar="IDS", help="Run only these rules, separated by commas."
    ),
    _option("--skip", multiple=True, metavar="IDS", help="Do not run these rules."),
    _option("--silence", multiple=True, metavar="IDS", help="Do not report these findings."),
    _option(
        "--hooks",
        type=click.Choice(list(BY_HOOKS)),
        help="What becomes of hook annotations. Default: detected.",
    ),
    _option(
        "--strict", is_flag=True, default=None, help="On a warning, exit 1 and write no output."
    ),
    _option(
        "--report",
        type=click.Path(readable=False),
        metavar="FILE",
        help="Write changes and findings as JSON. FILE may hold {release} and {namespace}.",
    ),
    _option("-q", "--quiet", is_flag=True, help="Print only errors."),
)


def split_assignment(assignment: str) -> tuple[str, str]:
    """Splits RULE.OPTION=VALUE into the key and the value."""
    key, equals, value = assignment.partition("=")
    if not equals or "." not in key:
        raise ConfigError(f"--option {key}: write it as RULE.OPTION=VALUE")
    return key, value


def with_request(function: Command) -> Command:
    """A decorator that adds the options for running the rules, and passes them as a `UserRequest`.

    The assignments in POSTRENDER_SET come before those of --option. If the command fails, the error
    is also written to the --report file.
    """

    @wraps(function)
    def run(**params: Any) -> int | None:
        only, skip, silence = (
            [name.strip() for each in params.pop(key) for name in each.split(",") if name.strip()]
            for key in ("only", "skip", "silence")
        )
        overrides = Overrides(params.pop("namespace"), params.pop("hooks"), only, skip)._replace(
            strict=params.pop("strict"), silence=silence, release=params.pop("release")
        )
        request = UserRequest(
            overrides, params.pop("config"), params.pop("report"), params.pop("quiet")
        )
        try:
            assignments = [
                *os.environ.get("POSTRENDER_SET", "").split(),
                *params.pop("assignments"),
            ]
            overrides = overrides._replace(assignments=[*map(split_assignment, assignments)])
            with explaining_system_faults():
                return function(request._replace(overrides=overrides), **params)
        except PostrenderError as error:
            request.save((), (), str(error))
            raise

    decorated: Command = run
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def input_file(function: Command) -> Command:
    """A decorator that adds the optional FILE argument, which defaults to standard input."""
    return click.argument("path", metavar="[FILE]", type=click.Path(readable=False), default="-")(
        function
    )


def with_cluster_options(function: Command) -> Command:
    """A decorator that adds --context and --kubeconfig, which choose the cluster as in kubectl."""
    context = click.option("--context", help="The kubeconfig context.")
    kubeconfig = click.option(
        "--kubeconfig", type=click.Path(readable=False), metavar="FILE", help="The kubeconfig file."
    )
    return context(kubeconfig(function))
