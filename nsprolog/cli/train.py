"""`nsprolog train`: learn a program's networks, weights and semiring from examples."""

import os
from pathlib import Path
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.cli._opening import check_named, opened, take_model
from nsprolog.cli.output import print_json, print_values

_COUNT = click.IntRange(min=1)
_RATE = click.FloatRange(min=0)


@click.command()
@options.learning_options
@click.option("--out", required=True, metavar="CHECKPOINT", help="Where to keep the result.")
@click.option("--validation", metavar="DATA", help="Held-out examples; the best epoch is kept.")
@click.option("--epochs", type=_COUNT, metavar="N", help="Default: 5, or enough for 500 steps.")
@click.option("--batch-size", type=_COUNT, default=32, metavar="N", help="Default: 32.")
@click.option("--lr", type=_RATE, metavar="X", help="Default: 0.001 for networks, else 0.05.")
@click.option("--logic-lr", type=_RATE, metavar="X", help="--lr for t(_) and the semiring alone.")
@click.option("--weight-decay", type=_RATE, default=0.0, metavar="X", help="For networks.")
@click.option("--patience", type=_COUNT, metavar="N", help="Stop after N epochs with no gain.")
@click.option(
    "--polish",
    type=click.IntRange(min=0),
    metavar="N",
    help="Second-order steps at the end. Default: 200 for small models without networks, else 0.",
)
@click.option(
    "--starts",
    type=_COUNT,
    metavar="N",
    help="Starting points for the polish. Default: up to 48 for a small semiring, else 1.",
)
@click.option("--seed", type=click.IntRange(0, 2**63), default=0, metavar="N", help="Default: 0.")
@click.option("--restart", is_flag=True, help="Start afresh, and replace whatever --out holds.")
@click.option("--metrics", metavar="FILE", help="Write each epoch's figures as CSV.")
@click.option("--plot", metavar="FILE", help="Draw the learning curve as PNG, SVG or PDF.")
@click.option("--learned", metavar="FILE", help="Write the learned program as a .pl file.")
def train(
    file: str,
    data: str,
    out: str,
    validation: str | None,
    metrics: str | None,
    plot: str | None,
    learned: str | None,
    output_format: str,
    **settings: Any,
) -> None:
    """Learn the networks, t(_) weights and semiring of FILE from examples.

    If a run is killed, the same command resumes it.
    """
    if settings["patience"] and validation is None:
        raise click.UsageError("--patience needs --validation")
    if settings["predict"] is not None and validation is None:
        raise click.UsageError("--predict needs --validation")
    is_first = os.environ.get("RANK", "0") == "0"
    named = settings | {"file": file, "data": data, "validation": validation}
    outputs: list[Any] = [metrics, plot, learned]
    if is_first:
        check_named(outputs, named, checkpoint=out)

    import torch

    from nsprolog import training
    from nsprolog.training import reports
    from nsprolog.training.learned import check_expressible, network_files

    if plot is not None:
        reports.plot_format(plot)
    torch.manual_seed(settings["seed"])
    with opened(file, needs_training=False, **settings) as (program, settings):
        del settings["budget"]
        model = take_model(program, settings)
        if learned is not None:
            check_expressible(model)
            outputs += network_files(model, Path(learned)).values()
        if is_first:  # the program and its model have now read their own files
            check_named(outputs, named, checkpoint=out)
        run = training.train(model, data, validation, out=out, metrics=metrics, **settings)
    if not is_first:
        return
    if plot is not None:
        reports.plot_history(run.history, plot)
    if learned is not None:
        training.write_program(model, learned)
    summary = {"semiring": model.semiring.spec, **run.history[(run.best_epoch or 0) - 1]}
    (print_json if output_format == "json" else print_values)(summary)
