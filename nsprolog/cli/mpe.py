"""`nsprolog mpe`: the most probable worlds."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_worlds


@click.command()
@click.option("--top", type=click.IntRange(1), default=1, metavar="K", help="Show the K best.")
@options.format_option
@options.question_options
def mpe(top: int, output_format: str, **given: Any) -> None:
    """Find the most probable world given the evidence.

    A world has an outcome for each choice that FILE's queries and evidence reach. Its probability
    is the product of their chances, which is not divided by that of the evidence.

    That product includes the rows of a Bayesian network's tables that do not apply. For the most
    probable values of its nodes, use 'nsprolog map'.
    """
    with opened(**given) as (program, question):
        worlds = program.mpe(top, **question)
    print_worlds(worlds, output_format, no_answers(program, given["queries"]))
