"""`nsprolog run`: answer a program's queries."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli.output import print_json, print_values, results_report
from nsprolog.cli.progress import watched
from nsprolog.limits import Budget, Limits


@click.command()
@options.setting_options
@options.query_option
@options.evidence_option
@options.load_option
@options.tensor_option
@options.format_option
@options.limit_options
@options.program_argument
@click.option(
    "-a", "--arg", "arguments", multiple=True, help="An atom for cmd_args/1. Can be repeated."
)
@click.option("--stats", is_flag=True, help="Report the time and size of each stage.")
def run(
    file: str,
    allow_python: bool,
    checkpoint: str | None,
    tensors: dict[str, str],
    output_format: str,
    timeout: float | None,
    memory: float | None,
    arguments: tuple[str, ...],
    stats: bool,
    **question: Any,
) -> None:
    """Answer the queries of the program in FILE."""
    from nsprolog.analysis.remarks import remarks
    from nsprolog.program import Program

    limits = Limits(timeout, memory)
    # What the program itself writes must not break the JSON.
    stream = sys.stderr if output_format == "json" else sys.stdout
    with watched(limits) as budget, redirect_stdout(stream):
        with budget.stage("reading") as sizes:
            program = Program.from_file(file, allow_python=allow_python, limits=limits)
            sizes["clauses"] = len(program.theory.clauses)
        program.theory.arguments = list(arguments)
        results = program.solve(
            checkpoint=checkpoint,
            tensors=options.loaded_tensors(tensors),
            budget=budget,
            **question,
        )
    for remark in remarks(program.theory, is_trained=checkpoint is not None):
        click.echo(remark, err=True)
    if output_format == "json":
        report = results_report(results)
        print_json({**report, "stats": _stages(budget)} if stats else report)
        return
    print_values(results)
    if not results:
        hint = "; ask with query(GOAL). in the program, or with --query GOAL"
        hint = "" if question["queries"] else hint
        click.echo(f"{file}: there are no answers{hint}", err=True)
    if stats:
        _print_stages(budget)


def _stages(budget: Budget) -> dict[str, dict[str, float]]:
    return {
        name: {"seconds": budget.seconds.get(name, 0.0), **sizes}
        for name, sizes in budget.sizes.items()
    }


def _print_stages(budget: Budget) -> None:
    for name, figures in _stages(budget).items():
        seconds = figures.pop("seconds")
        sizes = ", ".join(f"{what}: {count:,}" for what, count in figures.items())
        click.echo(f"{name:<12}{seconds:8.3f} s  {sizes}".rstrip(), err=True)
