"""The `%%nsprolog` cell of IPython and Jupyter."""

import shlex
from typing import Any

import click

from nsprolog.cli import options
from nsprolog.errors import Error


@click.command()
@click.argument("task", type=click.Choice(["run", "dt", "map", "mpe", "explain"]), default="run")
@options.semiring_option
@click.option("--semantics", metavar="NAME")
@click.option("--method", metavar="NAME")
@options.load_option
@options.query_option
@options.evidence_option
@click.pass_obj
def _cell(text: str, task: str, queries: list[str] | None, **given: Any) -> Any:
    """Answer the program in this cell. The result is the cell's value."""
    from nsprolog.program import Program

    if task == "dt" and queries:
        raise click.UsageError("dt takes no --query")
    method = getattr(Program.from_string(text), "solve" if task == "run" else task)
    return method(**given, **({"queries": queries} if queries else {}))


def run_cell(line: str, cell: str) -> Any:
    """Answer a program: %%nsprolog [run|dt|map|mpe|explain] [OPTIONS]. Try --help."""
    try:
        arguments = shlex.split(line)
    except ValueError as error:
        return click.echo(f"%%nsprolog: {error}", err=True)
    try:
        with _cell.make_context("%%nsprolog", arguments, obj=cell) as context:
            return _cell.invoke(context)
    except click.ClickException as error:
        error.show()
    except click.exceptions.Exit:  # after --help
        pass
    except Error as error:
        click.echo(str(error), err=True)
    return None
