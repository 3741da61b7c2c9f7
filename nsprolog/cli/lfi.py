"""`nsprolog lfi`: learn weights from interpretations."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import file_or_input, opened
from nsprolog.cli.output import print_result


@click.command()
@options.program_argument
@click.argument("evidence_files", nargs=-1, required=True, metavar="EVIDENCE...")
@click.option("-O", "--output-model", metavar="LEARNED", help="Write the learned program here.")
@click.option(
    "-n",
    "--iterations",
    type=click.IntRange(1),
    default=10_000,
    metavar="N",
    help="Stop after this many. Default: 10,000.",
)
@click.option(
    "-d",
    "--tolerance",
    type=click.FloatRange(0),
    metavar="GAIN",
    help="Stop when the log-likelihood gains no more than this. Default: run to convergence.",
)
@click.option("-s", "--seed", type=int, default=0, metavar="N", help="For the starts. Default: 0.")
@click.option(
    "--normalize/--nonormalize",
    default=True,
    help="Whether a disjunction of t(_) weights must sum to one. Default: it must.",
)
@click.option(
    "-a", "--arg", "arguments", multiple=True, help="An atom for cmd_args/1. Can be repeated."
)
@options.format_option
@options.limit_options
def lfi(
    evidence_files: tuple[str, ...],
    output_model: str | None,
    arguments: tuple[str, ...],
    output_format: str,
    **given: Any,
) -> None:
    """Learn the t(...) weights in FILE from interpretations.

    Each EVIDENCE file has lines of evidence(ATOM, true or false), with a line of --- between one
    interpretation and the next. It prints the learned clauses and the log-likelihood.
    """
    from nsprolog.io.outputs import check_outputs
    from nsprolog.lfi.fit import check_writable

    with opened(**given) as (program, settings):
        if output_model:
            check_outputs([output_model], [*evidence_files, *program.theory.inputs])
            check_writable(program.theory)
        program.theory.arguments = list(arguments)
        fit = program.lfi(map(file_or_input, evidence_files), **settings)
    for place in fit.impossible:
        click.echo(f"{place}: note: this interpretation is impossible, so it is left out", err=True)
    if not fit.converged:
        click.echo("nsprolog: note: it was still improving; allow more steps with -n", err=True)
    if output_model:
        fit.write(output_model)
    print_result(fit, output_format)
