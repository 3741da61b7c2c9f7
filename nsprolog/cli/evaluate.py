"""`nsprolog evaluate`: measure a model on examples."""

from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import opened, take_model
from nsprolog.cli.output import print_json, print_values


@click.command()
@options.learning_options
def evaluate(data: str, device: str | None, output_format: str, **given: Any) -> None:
    """Report the accuracy, likelihood or error of FILE on examples."""
    from nsprolog import training
    from nsprolog.training.processes import local_device

    with opened(**given) as (program, chosen):
        model = take_model(program, chosen).to(local_device(device or "cpu"))
        figures = training.evaluate(model, data, loss=chosen["loss"], predict=chosen["predict"])
    if output_format == "json":
        print_json({"semiring": model.semiring.spec, **figures})
    else:
        print_values(figures)
