"""`nsprolog sample`: exact samples given the evidence."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_samples


@click.command()
@click.option(
    "-n",
    "--samples",
    type=click.IntRange(0),
    default=1,
    metavar="N",
    help="How many to draw. Default: 1.",
)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Draw the same ones every time.")
@options.format_option
@options.question_options
def sample(samples: int, seed: int | None, output_format: str, **given: Any) -> None:
    """Draw worlds exactly, given the evidence.

    Each line has the answers to FILE's queries in one world, and then that world's choices.
    """
    with opened(**given) as (program, question):
        worlds = program.sample(samples, seed, **question)
    print_samples(worlds, output_format, no_answers(program, given["queries"]))
