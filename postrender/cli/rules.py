"""`postrender rules`: lists and explains the rules and the findings."""

import click

from postrender.cli import console
from postrender.engine.catalogue import HAZARDS, SECTIONS
from postrender.errors import ConfigError, suggestion
from postrender.report import manual
from postrender.rules import BY_ID, RULES


@click.command("rules")
@click.argument("name", metavar="[ID]", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole reference, with every check.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of the configuration file.")
def command(name: str | None, markdown: bool, schema: bool) -> None:
    """List the rules, or explain one rule or finding."""
    if schema:
        from postrender.config.schema import published

        console.write([published().encode()])
    elif markdown:
        console.show(manual.markdown(RULES, SECTIONS))
    elif name is None:
        console.show(manual.overview(RULES))
    elif name in BY_ID:
        console.show(manual.rule_text(BY_ID[name], SECTIONS[name]))
    elif name in HAZARDS:
        console.show(manual.explanation(HAZARDS[name]))
    else:
        raise ConfigError(f"unknown id '{name}'; {suggestion(name, [*BY_ID, *HAZARDS])}")
