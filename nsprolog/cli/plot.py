"""`nsprolog plot`: draw a semiring's ⊕ and ⊗ beside known ones."""

from io import BytesIO
from pathlib import Path
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import check_named, opened, take_model
from nsprolog.io.outputs import write_files

_SUFFIXES = ".png", ".svg", ".pdf"


@click.command()
@options.semiring_option
@options.load_option
@options.program_argument
@click.option(
    "--beside",
    metavar="SPEC",
    multiple=True,
    help="A semiring to compare with. Can be repeated. Default: four well-known ones.",
)
@click.option(
    "--out",
    type=options.out_path,
    required=True,
    help="The picture to write: a .png, .svg or .pdf file.",
)
def plot(beside: tuple[str, ...], out: Path, **given: Any) -> None:
    """Draw the ⊕ and ⊗ of FILE's semiring beside those of known semirings."""
    if out.suffix.lower() not in _SUFFIXES:
        raise click.BadParameter(f"it must end in {', '.join(_SUFFIXES)}", param_hint="--out")
    check_named([out], given)
    from nsprolog.analysis.plot import BESIDE, plot_semiring
    from nsprolog.semirings import tensor_semiring

    with opened(needs_training=False, **given) as (program, chosen):
        model = take_model(program, chosen)
    known = [tensor_semiring(x, allow_python=given["allow_python"]) for x in beside or BESIDE]
    plot_semiring(model.semiring, known).savefig(
        picture := BytesIO(), format=out.suffix[1:], dpi=120
    )
    write_files([(out, picture.getvalue())])
