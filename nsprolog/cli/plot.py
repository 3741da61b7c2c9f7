"""`nsprolog plot`: draw a semiring's ⊕ and ⊗ beside known ones."""

from pathlib import Path

import click

from nsprolog.cli import options
from nsprolog.cli._inspecting import check_out, out_path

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
    type=out_path,
    required=True,
    help="The picture to write: a .png, .svg or .pdf file.",
)
def plot(
    file: str,
    allow_python: bool,
    semiring: str | None,
    checkpoint: str | None,
    beside: tuple[str, ...],
    out: Path,
) -> None:
    """Draw the ⊕ and ⊗ of FILE's semiring beside those of known semirings."""
    if out.suffix.lower() not in _SUFFIXES:
        raise click.BadParameter(f"it must end in {', '.join(_SUFFIXES)}", param_hint="--out")
    check_out(out, file, checkpoint)
    from nsprolog.analysis.plot import BESIDE, plot_semiring
    from nsprolog.program import Program
    from nsprolog.semirings import tensor_semiring

    model = Program.from_file(file, allow_python=allow_python).model(semiring, checkpoint)
    known = [tensor_semiring(spec, allow_python=allow_python) for spec in beside or BESIDE]
    plot_semiring(model.semiring, known).savefig(out, dpi=120)
