"""`nsprolog sample`: exact samples given the evidence."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_results, print_samples


@click.command()
@click.option(
    "-n",
    "-N",
    "--samples",
    type=click.IntRange(0),
    metavar="N",
    help="How many to draw. Default: 1, or 10,000 for --estimate.",
)
@click.option("--estimate", is_flag=True, help="Print how often each query holds.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Draw the same ones every time.")
@options.format_option
@options.question_options
def sample(
    samples: int | None, estimate: bool, seed: int | None, output_format: str, **given: Any
) -> None:
    """Draw worlds exactly, given the evidence.

    Each line has the answers to FILE's queries in one world, and then that world's choices.
    """
    with opened(**given) as (program, question):
        draw: Any = program.estimate if estimate else program.sample
        found = draw(seed=seed, **({} if samples is None else {"n": samples}), **question)
    show = print_results if estimate else print_samples
    show(found, output_format, no_answers(program, given["queries"]))
