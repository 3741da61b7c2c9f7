"""`nsprolog run`: answer a program's queries."""

import sys
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import no_answers, print_results


@click.command()
@options.question_options
@options.format_option
@click.option(
    "-a", "--arg", "arguments", multiple=True, help="An atom for cmd_args/1. Can be repeated."
)
@click.option("--stats", is_flag=True, help="Report the time and size of each stage.")
def run(output_format: str, arguments: tuple[str, ...], stats: bool, **given: Any) -> None:
    """Answer the queries of the program in FILE."""
    is_text = output_format == "text"
    with opened(**given, stream=sys.stdout if is_text else None) as (program, question):
        program.theory.arguments = list(arguments)
        results = program.solve(**question)
    seconds, sizes = question["budget"].seconds, question["budget"].sizes
    stages = {name: {"seconds": seconds.get(name, 0.0), **sizes[name]} for name in sizes}
    more = {"stats": stages} if stats else {}
    print_results(results, output_format, no_answers(program, given["queries"]), **more)
    for name in sizes if is_text and stats else ():
        counts = ", ".join(f"{what}: {count:,}" for what, count in sizes[name].items())
        click.echo(f"{name:<12}{stages[name]['seconds']:8.3f} s  {counts}".rstrip(), err=True)
