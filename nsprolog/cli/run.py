"""`nsprolog run`: answer a program's queries."""

import sys
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_results
from nsprolog.errors import LimitError
from nsprolog.limits import Budget


@click.command()
@options.question_options
@options.format_option
@click.option(
    "-a", "--arg", "arguments", multiple=True, help="An atom for cmd_args/1. Can be repeated."
)
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Give only the K best answers, in order."
)
@click.option("--stats", is_flag=True, help="Report the time and size of each stage.")
def run(
    output_format: str, arguments: tuple[str, ...], top: int | None, stats: bool, **given: Any
) -> None:
    """Answer the queries of the program in FILE."""
    is_text = output_format == "text"
    with opened(**given, stream=sys.stdout if is_text else None) as (program, question):
        program.theory.arguments = list(arguments)
        try:
            if top is None:
                results = program.solve(**question)
            else:
                from nsprolog.inference.best import best_answers

                results = best_answers(program.inquiry(**question), top)
        except LimitError:
            if stats:
                _print_stages(_stages(question["budget"]))
            raise
    stages = _stages(question["budget"])
    more: dict[str, Any] = {"stats": stages} if stats else {}
    more |= {"proved_best": results.is_proved} if top else {}
    print_results(results, output_format, no_answers(program, given["queries"]), **more)
    if not results.is_proved:
        click.echo("these are the best answers found; they are not proved to be the best", err=True)
    if is_text and stats:
        _print_stages(stages)


def _stages(budget: Budget) -> dict[str, dict[str, Any]]:
    return {
        name: {"seconds": budget.seconds.get(name, 0.0), **sizes}
        for name, sizes in budget.sizes.items()
    }


def _print_stages(stages: dict[str, dict[str, Any]]) -> None:
    for name, stage in stages.items():
        counts = ", ".join(f"{what}: {n:,}" for what, n in stage.items() if what != "seconds")
        click.echo(f"{name:<12}{stage['seconds']:8.3f} s  {counts}".rstrip(), err=True)
