"""`nsprolog dt`: the best decisions."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened
from nsprolog.cli.output import print_result


@click.command()
@options.format_option
@options.model_options
@options.evidence_option
@options.limit_options
def dt(output_format: str, **given: Any) -> None:
    """Find the decisions of the highest expected utility.

    FILE states decisions as ?::umbrella, and utilities as utility(wet, -10). The result is exact,
    unless --method approximate asks for a local search.
    """
    with opened(**given) as (program, question):
        strategy = program.dt(**question)
    print_result(strategy, output_format)
