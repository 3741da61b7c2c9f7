"""`nsprolog evaluate`: measure a model on examples."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from nsprolog.cli import _learning as learning
from nsprolog.cli import options
from nsprolog.cli.output import print_json, print_values


@click.command()
@learning.data_option
@options.load_option
@options.setting_options
@options.tensor_option
@learning.predict_option
@learning.loss_option
@learning.device_option
@learning.cache_option
@options.format_option
@options.program_argument
def evaluate(
    file: str,
    allow_python: bool,
    data: str,
    predict: int | None,
    loss: str | None,
    device: str | None,
    output_format: str,
    **given: Any,
) -> None:
    """Report the accuracy, likelihood or error of FILE on examples."""
    from nsprolog import training
    from nsprolog.training.processes import local_device

    with redirect_stdout(sys.stderr):
        model = learning.build_model(file, allow_python, given)
        model.to(local_device(device or "cpu"))
        figures = training.evaluate(model, data, loss=loss, predict=predict)
    if output_format == "json":
        print_json({"semiring": model.semiring.spec, **figures})
    else:
        print_values(figures)
