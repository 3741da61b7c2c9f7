"""How every subcommand opens its program."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from nsprolog.cli.progress import watched
from nsprolog.limits import Limits

if TYPE_CHECKING:
    from nsprolog.program import Program

_MODEL_OPTIONS = "semiring", "semantics", "method", "checkpoint", "tensors", "cache"


@contextmanager
def opened(
    file: str,
    allow_python: bool,
    timeout: float | None = None,
    memory: float | None = None,
    stream: TextIO | None = None,
    **given: Any,
) -> Iterator[tuple["Program", dict[str, Any]]]:
    """The program, and the options for its methods.

    What it writes goes to standard error, so that it breaks no output, or else to `stream`.
    """
    from nsprolog.program import Program

    limits = Limits(timeout, memory)
    with watched(limits) as budget, redirect_stdout(stream or sys.stderr):
        with budget.stage("reading") as sizes:
            program = Program.from_file(file, allow_python=allow_python, limits=limits)
            sizes["clauses"] = len(program.theory.clauses)
        yield program, given | {"tensors": loaded(given.get("tensors")), "budget": budget}


def loaded(files: dict[str, str] | None) -> dict[str, Any] | None:
    """The sources that ``--tensor`` names. With none, torch is not imported."""
    if not files:
        return None
    from nsprolog.io.tensors import load_tensors

    return {name: load_tensors(path) for name, path in files.items()}


def take_model(program: "Program", options: dict[str, Any]) -> Any:
    """The program's model. The options that make it are taken out of `options`."""
    return program.model(**{name: options.pop(name) for name in _MODEL_OPTIONS if name in options})


def check_out(out: Path | None, file: str, checkpoint: str | None) -> None:
    """Refuse to write over the program or the checkpoint that is being read."""
    for path, name in ((file, "the program's own file"), (checkpoint, "the checkpoint")):
        if out and path and out.exists() and Path(path).exists() and out.samefile(path):
            raise click.BadParameter(f"it is {name}", param_hint="--out")
