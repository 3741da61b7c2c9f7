"""`nsprolog draw`: a picture of the circuit."""

from pathlib import Path
from typing import Any

import click

from nsprolog.circuit.drawing import FORMATS, MAX_NODES
from nsprolog.cli import options
from nsprolog.cli._opening import check_named, opened


@click.command()
@click.option(
    "--out",
    "-o",
    type=options.out_path,
    help="A .svg, .png, .pdf or .dot file to write. Default: DOT on standard output.",
)
@click.option(
    "--max-nodes",
    type=click.IntRange(1),
    metavar="N",
    help=f"Summarise what lies below about this many nodes. Default: {MAX_NODES}.",
)
@options.question_options
def draw(out: Path | None, max_nodes: int | None, **given: Any) -> None:
    """Draw FILE's circuit with its labels and values."""
    if out and out.suffix[1:].lower() not in FORMATS:
        raise click.BadParameter(f"it must end in .{', .'.join(FORMATS)}", param_hint="--out")
    check_named([out], given)
    with opened(**given) as (program, question):
        drawing = program.draw(max_nodes, **question)
    if out:
        drawing.save(out)
    else:
        click.echo(drawing.dot, nl=False)
