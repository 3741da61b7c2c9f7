"""What `train` and `evaluate` share."""

from typing import TYPE_CHECKING, Any

import click

from nsprolog.cli.options import loaded_tensors

if TYPE_CHECKING:
    from nsprolog.model import Model

_MODEL_OPTIONS = "semiring", "semantics", "method", "checkpoint", "tensors", "cache"

data_option = click.option(
    "--data",
    required=True,
    metavar="DATA",
    help="Examples: a CSV file with the columns query and target, or a .pl or .ev file.",
)
loss_option = click.option(
    "--loss",
    type=click.Choice(["likelihood", "squared"], case_sensitive=False),
    help="Default: the one that suits the semiring and the targets.",
)
predict_option = click.option(
    "--predict",
    type=int,
    metavar="N",
    help="Measure accuracy by predicting each goal's Nth argument (-1 is the last).",
)
device_option = click.option("--device", metavar="NAME", help="A torch device. Default: cpu.")
cache_option = click.option(
    "--cache", metavar="FOLDER", help="Keep compiled goals here, so that a rerun starts at once."
)


def build_model(file: str, allow_python: bool, given: dict[str, Any]) -> "Model":
    """The model of a program file. The options that make it are taken out of `given`."""
    from nsprolog.program import Program

    chosen = {name: given.pop(name) for name in _MODEL_OPTIONS}
    chosen["tensors"] = loaded_tensors(chosen["tensors"])
    return Program.from_file(file, allow_python=allow_python).model(**chosen)
