"""Finds the subcommands, and turns their faults into messages and exit statuses."""

import os
from importlib import import_module
from typing import Any, NoReturn

import click

from nsprolog.cli._habits import with_habits
from nsprolog.errors import ClashError, Error, suggestion
from nsprolog.io.inputs import Inputs

_SUPPORT = ("group", "options", "output", "progress")
_PROBLOG_COMMANDS = {
    "prob": "; use nsprolog run",
    "time": "; use nsprolog run --stats",
    **dict.fromkeys(
        ("bn", "constraint", "parse", "web", "install", "unittest"), "; only ProbLog has it"
    ),
}


class _Commands(click.Group):
    """Imports only the subcommand that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(os.path.dirname(__file__))
        names = [file[:-3] for file in files if file.endswith(".py") and file[0] != "_"]
        return sorted(name for name in names if name not in _SUPPORT)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name in names:
            return with_habits(getattr(import_module(f"nsprolog.cli.{cmd_name}"), cmd_name))
        if ctx.resilient_parsing:
            return None
        is_program = cmd_name.endswith(".pl") or cmd_name == "-" or os.path.isfile(cmd_name)
        hint = f"; try: nsprolog run {cmd_name}" if is_program else suggestion(cmd_name, names)
        hint = _PROBLOG_COMMANDS.get(cmd_name, hint)
        raise click.UsageError(f"there is no command '{cmd_name}'{hint}", ctx)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with Inputs().recording():  # so that no output replaces anything that was read
                return super().invoke(ctx)
        except ClashError as error:
            _fail(f"nsprolog: {error}", status=2)
        except Error as error:
            _fail(str(error) if error.position else f"nsprolog: {error}")
        except KeyboardInterrupt:
            _fail("nsprolog: interrupted", status=130)
        except MemoryError:
            _fail("nsprolog: out of memory")
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            _fail(f"{error.filename or 'nsprolog'}: {error.strerror or error}")


def _fail(message: str, status: int = 1) -> NoReturn:
    click.echo(message, err=True)
    raise click.exceptions.Exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nsprolog", message="nsprolog %(version)s")
def nsprolog() -> None:
    """ProbLog with neural predicates and learnable semirings."""
