"""`nsprolog ground`: the relevant ground program, as text or for other tools."""

from pathlib import Path
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import check_named, opened
from nsprolog.cli.output import no_answers, print_program, print_values
from nsprolog.io.outputs import write_files

_BY_SUFFIX = {".cnf": "dimacs", ".dimacs": "dimacs", ".sdd": "sdd"}


@click.command()
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["pl", "dimacs", "sdd", "json"], case_sensitive=False),
    help="Default: what the suffix of --out says (.cnf, .dimacs, .sdd), or else pl.",
)
@click.option(
    "--out", "-o", type=options.out_path, help="The file to write. Default: standard output."
)
@options.question_options
def ground(output_format: str | None, out: Path | None, **given: Any) -> None:
    """Write the ground program that FILE's queries and evidence need."""
    suffix = out.suffix.lower() if out else ""
    output_format = output_format or _BY_SUFFIX.get(suffix, "pl")
    if output_format == "sdd" and suffix != ".sdd":
        raise click.UsageError("SDDs are written to files, so give --out NAME.sdd")
    if output_format == "json" and out:
        raise click.UsageError("JSON goes to standard output, so leave out --out")
    check_named([out], given)
    with opened(**given) as (program, question):
        if out and output_format == "sdd":
            written = program.save_sdds(out, **question)
        else:
            text = program.ground("dimacs" if output_format == "dimacs" else "pl", **question)
    if output_format == "sdd":
        print_values(written)
    elif out:
        write_files([(out, text.encode())])
    else:
        print_program(text, output_format, no_answers(program, given["queries"]))
