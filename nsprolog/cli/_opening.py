"""How every subcommand opens its program."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

import click

from nsprolog.cli.progress import watched
from nsprolog.errors import Source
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
    needs_training: bool = True,
    more_files: Sequence[str] = (),
    **given: Any,
) -> Iterator[tuple["Program", dict[str, Any]]]:
    """The program, and the options for its methods.

    What it writes goes to standard error, so that it breaks no output, or else to `stream`.
    Without `needs_training`, an untrained network is no cause for a remark.
    """
    from nsprolog.program import Program

    limits = Limits(timeout, memory)
    with watched(limits) as budget, redirect_stdout(stream or sys.stderr):
        with budget.stage("reading") as sizes:
            files = map(file_or_input, dict.fromkeys([file, *more_files]))
            program = Program.from_file(*files, allow_python=allow_python, limits=limits)
            sizes["clauses"] = program.theory.own_count
        print_remarks(program, bool(given.get("checkpoint")) or not needs_training)
        yield program, given | {"tensors": loaded(given.get("tensors")), "budget": budget}


def file_or_input(name: str) -> str | Source:
    """A file's name as it is, or for ``-``, the text of standard input."""
    from nsprolog.io.text import decoded

    return decoded("<stdin>", sys.stdin.buffer.read()) if name == "-" else name


def print_remarks(program: "Program", is_trained: bool) -> None:
    """Say what its author is unlikely to have meant."""
    for remark in program.remarks(is_trained):
        click.echo(remark, err=True)


def loaded(files: dict[str, str] | None) -> dict[str, Any] | None:
    """The sources that ``--tensor`` names. With none, torch is not imported."""
    if not files:
        return None
    from nsprolog.io.tensors import load_tensors

    return {name: load_tensors(path) for name, path in files.items()}


def take_model(program: "Program", options: dict[str, Any]) -> Any:
    """The program's model. The options that make it are taken out of `options`."""
    return program.model(**{name: options.pop(name) for name in _MODEL_OPTIONS if name in options})


def check_named(outputs: list[Any], given: dict[str, Any], checkpoint: str | None = None) -> None:
    """Refuse outputs that clash with the files that the options name, before any is read."""
    named = [given.get(name) for name in ("file", "checkpoint", "data", "validation")]
    named += [*given.get("more_files", ()), *given.get("evidence_files", ())]
    from nsprolog.io.outputs import check_outputs

    check_outputs(outputs, filter(None, [*named, *given.get("tensors", {}).values()]), checkpoint)
