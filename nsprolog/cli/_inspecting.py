"""What the commands that inspect a program share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsprolog.cli import options
from nsprolog.cli.output import print_json
from nsprolog.cli.progress import watched
from nsprolog.limits import Limits

if TYPE_CHECKING:
    from nsprolog.analysis.explain import Explanation
    from nsprolog.analysis.worlds import World
    from nsprolog.program import Program

out_path = click.Path(dir_okay=False, path_type=Path)


def question_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the file and the options that `opened` takes."""
    for decorator in (
        options.program_argument,
        options.limit_options,
        options.load_option,
        options.evidence_option,
        options.query_option,
        options.setting_options,
    ):
        command = decorator(command)
    return command


@contextmanager
def opened(
    file: str, allow_python: bool, timeout: float | None, memory: float | None, **question: Any
) -> Iterator[tuple["Program", dict[str, Any]]]:
    """The program, and the options for its methods. What it writes goes to standard error."""
    from nsprolog.program import Program

    limits = Limits(timeout, memory)
    with watched(limits) as budget, redirect_stdout(sys.stderr):
        program = Program.from_file(file, allow_python=allow_python, limits=limits)
        yield program, question | {"budget": budget}


def check_out(out: Path | None, file: str, checkpoint: str | None) -> None:
    """Refuse to write over the program or the checkpoint that is being read."""
    for path, name in ((file, "the program's own file"), (checkpoint, "the checkpoint")):
        if out and path and out.exists() and Path(path).exists() and out.samefile(path):
            raise click.BadParameter(f"it is {name}", param_hint="--out")


def hint_if_empty(is_empty: bool) -> None:
    """Say why nothing was printed."""
    if is_empty:
        hint = "ask with query(GOAL). in the program, or with --query GOAL"
        click.echo(f"nsprolog: there are no answers; {hint}", err=True)


def print_worlds(worlds: list["World"], output_format: str) -> None:
    """Print the most probable worlds, with an empty line between them."""
    if output_format == "json":
        print_json({"worlds": [world.to_dict() for world in worlds]})
    else:
        click.echo("\n\n".join(map(str, worlds)))
        hint_if_empty(not (worlds[0].queries or worlds[0].choices))


def print_samples(worlds: list["World"], output_format: str) -> None:
    """Print each sample on a line: its answers, a tab, and its choices."""
    if output_format == "json":
        print_json({"samples": [world.to_dict() for world in worlds]})
        return
    lines = (
        f"{', '.join(w.query_literals())}\t% {', '.join(w.choice_literals())}\n" for w in worlds
    )
    click.echo("".join(lines), nl=False)
    hint_if_empty(any(not (world.queries or world.choices) for world in worlds[:1]))


def print_explanations(explanations: Iterable["Explanation"], output_format: str) -> None:
    """Print explanations, with an empty line between them."""
    if output_format == "json":
        print_json({"results": [explanation.to_dict() for explanation in explanations]})
        return
    text = "\n\n".join(map(str, explanations))
    click.echo(text, nl=bool(text))
    hint_if_empty(not text)


def print_program(text: str, output_format: str) -> None:
    """Print a ground program as it is, or in JSON as the list of its clauses."""
    if output_format == "json":
        print_json({"clauses": [line for line in text.split("\n") if line[:1] not in ("", "%")]})
    else:
        click.echo(text, nl=False)
        hint_if_empty(not text)
