"""`nsprolog map`: the most probable values of the queries."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_json


@click.command()
@click.option("--top", type=click.IntRange(1), metavar="K", help="Show the K best.")
@options.format_option
@options.question_options
def map(top: int | None, output_format: str, **given: Any) -> None:
    """Find the most probable joint values of the queries.

    Everything else in FILE is summed out, and the probability is given the evidence. Ask for all
    nodes of a Bayesian network to get its most probable explanation.
    """
    with opened(**given) as (program, question):
        found = program.map(top or 1, **question)
    if output_format == "json":
        ranked = {"assignments": [each.to_dict() for each in found]} if top else {}
        print_json(found[0].to_dict() | ranked)
    else:
        click.echo("\n\n".join([str(each) for each in found]))
    if not found[0].assignment:
        click.echo(no_answers(program, given["queries"]), err=True)
