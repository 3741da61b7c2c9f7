"""`nsprolog check`: measure a semiring's laws, and their effect on a program."""

from typing import TYPE_CHECKING, Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened, take_model
from nsprolog.cli.output import print_json, print_values
from nsprolog.io.display import show_value

if TYPE_CHECKING:
    from nsprolog.analysis.check import Report

# Far above the rounding of float64.
_BROKEN = 1e-6


@click.command()
@options.question_options
@options.format_option
@click.option(
    "--vtrees",
    type=click.IntRange(1, 1000),
    default=4,
    metavar="N",
    help="How many vtrees to compare. Default: 4.",
)
def check(output_format: str, vtrees: int, **given: Any) -> None:
    """Measure the semiring's laws and their effect on FILE, and read what it has learned."""
    from nsprolog.analysis.check import check as check_model

    with opened(**given) as (program, asked):
        report = check_model(take_model(program, asked), vtrees=vtrees, **asked)
    if output_format == "json":
        print_json(_as_data(report))
    else:
        _print_text(report)


def _as_data(report: "Report") -> dict[str, Any]:
    return {
        "semiring": report.semiring,
        "laws": {name: law._asdict() for name, law in report.laws.items()},
        "vtrees": report.vtrees,
        "results": [{"query": q, **answer._asdict()} for q, answer in report.answers.items()],
        "parameters": report.parameters,
        "nearest": [near._asdict() for near in report.nearest],
        "given_up": report.given_up,
        "rules": [rule._asdict() for rule in report.rules],
    }


def _print_text(report: "Report") -> None:
    click.echo(f"Semiring: {report.semiring}\n\nLargest error of each law")
    notes = {}
    for name, (error, by_construction) in report.laws.items():
        promise = "by construction" if error < _BROKEN else "BROKEN, and it has no loss"
        otherwise = "given up" if name in report.given_up else "by loss"
        notes[name] = f"{error:<8.2g}  {promise if by_construction else otherwise}"
    print_values(notes)
    if report.answers and report.vtrees == 1:
        click.echo("\nValues")
        print_values({q: show_value(value) for q, (value, _) in report.answers.items()})
    elif report.answers:
        click.echo(f"\nValues, and how far they move between {report.vtrees} vtrees")
        print_values({q: f"{show_value(v)}\t{d:.2g}" for q, (v, d) in report.answers.items()})
    if report.parameters:
        click.echo("\nParameters")
        print_values(report.parameters)
    if report.rules:
        click.echo("\nLearned composition, with the strength of each result")
        for rule in report.rules:
            click.echo(f"{rule}\t{' '.join(f'{x:.2f}' for x in rule.results.values())}")
    if report.nearest:
        click.echo("\nNearest known semiring")
        several = len(report.nearest) > 1
        for number, (name, distance) in enumerate(report.nearest, 1):
            output = f"output {number}: " * several
            click.echo(f"{output}{name}, from which values differ by {distance:.2%}")
