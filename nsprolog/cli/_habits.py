"""What ProbLog's users expect of any command: several files, ``-o FILE``, and their own options."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

_READ_SEVERAL = ("run", "dt", "map", "mpe", "explain", "sample", "ground", "draw")
_PRINT = ("run", "dt", "map", "mpe", "explain", "sample", "lfi")
_QUERY = re.compile(r"^[^%\n]*?(?<!\w)query\(", re.MULTILINE)

_UNNEEDED = "leave it out, since nsprolog"
# By ProbLog's options, which may be limited to a command, what to do instead.
_INSTEAD = {
    "-k --knowledge": f"{_UNNEEDED} picks the compiler; for estimates use --method approximate",
    "-c --convergence": "use --method 'approximate(error=0.001)'",
    "--logspace --nologspace": f"{_UNNEEDED} does not underflow; --semiring log prints logarithms",
    "--propagate-evidence --dont-propagate-evidence --propagate-weights --recursion-limit": (
        f"{_UNNEEDED} needs no such tuning"
    ),
    "--symbolic": "see the formula with nsprolog ground or nsprolog draw",
    "-t --compile-timeout": "use --timeout SECONDS",
    "-v --verbose --profile --profile-level --logger": "nsprolog run --stats times each stage",
    "-d --debug -T --full-trace --trace": "nsprolog explain shows the proofs",
    "-L --library": "name the file's path in use_module/1",
    "--web": "use --format json",
    "dt:-s dt:--search": "for a local search, use --method approximate",
    "map:-s map:--search": f"{_UNNEEDED} always searches exactly",
    "mpe:--solver mpe:--use-maxsat mpe:--use-semiring": f"{_UNNEEDED} has one exact solver",
    "mpe:--full": f"{_UNNEEDED} lists the false atoms too",
    "mpe:--minpe": "there is no counterpart; --top K lists the K most probable worlds",
    "lfi:-l lfi:--leak-probabilities": "state a leak in the model, as in 0.001::alarm.",
    "sample:-s": "use --seed N",
    "sample:--with-facts sample:--oneline": f"{_UNNEEDED} prints each world's choices on its line",
    "sample:--with-probability sample:--as-evidence sample:--strip-tag": "use --format json",
    "ground:--break-cycles ground:--transform-nnf": "use --format dimacs for a formula in CNF",
    "ground:--keep-all ground:--keep-duplicates ground:--any-order ground:--hide-builtins "
    "ground:--compact ground:--noninterpretable": f"{_UNNEEDED} prints just the relevant rules",
}


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            instead = {name: text for names, text in _INSTEAD.items() for name in names.split()}
            name = error.option_name
            if advice := instead.get(f"{self.name}:{name}") or instead.get(name):
                raise click.UsageError(f"{name} is an option of ProbLog's; {advice}", ctx) from None
            raise


def with_habits(command: click.Command) -> click.Command:
    """The command, with the arguments and options that it shares with ProbLog's."""
    parameters, callback = list(command.params), command.callback
    assert callback is not None
    if command.name in _READ_SEVERAL:
        parameters.append(click.Argument(["more_files"], nargs=-1, metavar="[FILE]..."))
    if command.name == "run":
        text = "Read the files as one program, even if each has queries of its own."
        parameters.append(click.Option(["--combine"], is_flag=True, help=text))
        callback = partial(_each_program, callback)
    if command.name in _PRINT:
        text = "Write the results to this file."
        parameters.append(click.Option(["-o", "--output"], metavar="FILE", help=text))
        callback = partial(_into_file, callback)
    return _Command(command.name, callback=callback, params=parameters, help=command.help)


def _into_file(run: Callable[..., None], output: str | None, **given: Any) -> None:
    if output in (None, "-"):
        return run(**given)
    from nsprolog.cli._opening import check_named
    from nsprolog.io.outputs import write_files

    check_named([output, given.get("output_model")], given)
    return write_files([(str(output), _printed(run, given).encode(errors="backslashreplace"))])


def _each_program(run: Callable[..., None], combine: bool, **given: Any) -> None:
    """Files that all have queries are programs of their own, as they are to ProbLog."""
    from nsprolog.io.text import read_source

    files = list(dict.fromkeys([given["file"], *given["more_files"]]))
    if combine or len(files) == 1 or "-" in files:
        return run(**given)
    if not all(_QUERY.search(read_source(file).text) for file in files):
        return run(**given)
    alone = {file: given | {"file": file, "more_files": ()} for file in files}
    if given["output_format"] == "json":
        import json

        reports = {file: json.loads(_printed(run, own)) for file, own in alone.items()}
        return click.echo(json.dumps({"files": reports}))
    for file, own in alone.items():
        click.echo(f"Results for {file}:")
        run(**own)
    return None


def _printed(run: Callable[..., None], given: dict[str, Any]) -> str:
    with redirect_stdout(io.StringIO()) as text:
        run(**given)
    return text.getvalue()
