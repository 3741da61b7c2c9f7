"""`nsprolog shell`: ask questions interactively, or from a pipe."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsprolog.cli import options
from nsprolog.errors import Error
from nsprolog.limits import Limits

if TYPE_CHECKING:
    from nsprolog.cli._dialogue import Dialogue


@click.command()
@options.model_options
@options.evidence_option
@options.format_option
@options.limit_options
def shell(timeout: float | None, memory: float | None, **given: Any) -> None:
    """Ask FILE questions one at a time. The limits hold for each question."""
    from nsprolog.cli._dialogue import Dialogue

    dialogue = Dialogue(limits=Limits(timeout, memory), **given)
    is_interactive, has_failed = sys.stdin.isatty(), False
    for line in _prompted(dialogue) if is_interactive else _piped():
        try:
            dialogue.take(line)
        except BrokenPipeError:
            raise
        except (Error, OSError) as error:
            click.echo(str(error), err=True)
            has_failed = True
        except KeyboardInterrupt:
            if not is_interactive:
                raise
            click.echo("interrupted", err=True)
        if dialogue.is_over:
            break
    if has_failed and not is_interactive:
        raise click.exceptions.Exit(1)


def _piped() -> Iterator[str]:
    return iter(click.open_file("-", encoding="utf-8-sig", errors="replace"))


def _prompted(dialogue: "Dialogue") -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import Completer, Completion
    from prompt_toolkit.history import FileHistory
    from prompt_toolkit.output import create_output

    class Words(Completer):
        def get_completions(self, document: Any, _event: Any) -> Iterator[Completion]:
            start, words = dialogue.completions(document.text_before_cursor)
            return (Completion(word, -len(start)) for word in words)

    history = None
    with suppress(OSError):  # without a folder to write to, history lasts for this run
        path = Path(click.get_app_dir("nsprolog"), "history")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        history = FileHistory(path)
    session: PromptSession[str] = PromptSession(
        "?- ",
        history=history,
        completer=Words(),
        complete_while_typing=False,
        bottom_toolbar=dialogue.status,
        output=create_output(sys.stderr),
    )
    click.echo("Type a goal, or :help. Tab completes, and Ctrl-D leaves.", err=True)
    while True:
        try:
            yield from session.prompt().splitlines()  # several if they were pasted
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
