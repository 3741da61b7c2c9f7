"""Arguments and options that several subcommands share."""

import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from nsprolog.errors import EvidenceError

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: _Decorator) -> _Decorator:
    """One decorator for several options, which the help lists in this order."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def _observations(_ctx: click.Context, _option: Any, texts: list[str]) -> dict[str, bool] | None:
    observed: dict[str, bool] = {}
    for text in texts:
        stated = re.fullmatch(r"(.*[\w)'])\s*=\s*(\w+)\s*", text)
        if stated and stated[2].lower() not in ("true", "false"):
            raise click.BadParameter(f"{stated[1]} can be true or false, but not {stated[2]}")
        goal, value = (stated[1], stated[2].lower() == "true") if stated else (text, True)
        if observed.setdefault(goal, value) != value:
            raise EvidenceError(f"the evidence says that {goal} is both true and false")
    return observed or None


def _positive(_ctx: click.Context, _option: Any, value: float | None) -> float | None:
    if value is not None and not 0 < value < 1e9:
        raise click.BadParameter("it must be a number above 0 and below 1e9")
    return value


def _named_files(_ctx: click.Context, _option: Any, texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if not all(name and path for name, _, path in pairs):
        raise click.BadParameter("write it as NAME=FILE")
    return {name: path for name, _, path in pairs}


program_argument = together(
    click.argument("file", type=click.Path(readable=False)),
    click.option(
        "--no-python",
        "allow_python",
        flag_value=False,
        default=True,
        help="Refuse a program that loads Python code.",
    ),
)
semiring_option = click.option(
    "--semiring",
    metavar="SPEC",
    help="A semiring, such as maxtimes or 'pnorm(p=2)'. Default: the program's, or probability.",
)
load_option = click.option(
    "--load", "checkpoint", metavar="CHECKPOINT", help="Start from what 'nsprolog train' saved."
)
model_options = together(
    semiring_option,
    click.option("--semantics", metavar="NAME", help="Default: the program's, or worlds."),
    click.option("--method", metavar="NAME", help="exact or approximate. Default: the program's."),
    click.option(
        "--tensor",
        "tensors",
        metavar="NAME=FILE",
        multiple=True,
        callback=_named_files,
        help="Read tensor(NAME(...)) from this file or folder. Can be repeated.",
    ),
    load_option,
    program_argument,
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="How to print the results. Default: text.",
)
query_option = click.option(
    "--query",
    "queries",
    metavar="GOAL",
    multiple=True,
    callback=lambda _ctx, _option, goals: list(goals) or None,
    help="Ask this instead of the program's queries. Can be repeated.",
)
evidence_option = click.option(
    "--evidence",
    metavar="GOAL[=false]",
    multiple=True,
    callback=_observations,
    help="Observe that a goal is true, or false. Can be repeated.",
)
limit_options = together(
    click.option(
        "--timeout", type=float, metavar="SECONDS", callback=_positive, help="Stop after this long."
    ),
    click.option(
        "--memory",
        type=float,
        metavar="MB",
        callback=_positive,
        help="Stop on taking more than this much memory.",
    ),
)
question_options = together(model_options, query_option, evidence_option, limit_options)
learning_options = together(
    click.option(
        "--data",
        required=True,
        metavar="DATA",
        help="Examples: a CSV file with the columns query and target, or a .pl or .ev file.",
    ),
    model_options,
    click.option(
        "--loss",
        type=click.Choice(["likelihood", "squared"], case_sensitive=False),
        help="Default: the one that suits the semiring and the targets.",
    ),
    click.option(
        "--predict",
        type=int,
        metavar="N",
        help="Measure accuracy by predicting each goal's Nth argument (-1 is the last).",
    ),
    click.option("--device", metavar="NAME", help="A torch device. Default: cpu."),
    click.option(
        "--cache",
        metavar="FOLDER",
        help="Keep compiled goals here, so that a rerun starts at once.",
    ),
    format_option,
)
out_path = click.Path(dir_okay=False, path_type=Path)
