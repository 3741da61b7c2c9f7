"""`nsprolog explain`: the proofs of each answer, and what influences it."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_explanations


@click.command()
@click.option(
    "--top",
    type=click.IntRange(1),
    default=3,
    metavar="K",
    help="Show K proofs and K influences per answer. Default: 3.",
)
@options.format_option
@options.question_options
def explain(top: int, output_format: str, **given: Any) -> None:
    """Show each answer's best proofs and strongest influences."""
    with opened(**given) as (program, question):
        explanations = program.explain(top, **question)
    print_explanations(explanations, output_format, no_answers(program, given["queries"]))
