"""The `nsprolog` command. Each subcommand is a module of the same name in this package."""

import gc
import io
import os
import sys

# Collecting at Python's usual pace takes a third of the time of a large run, and frees little.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_INTERRUPTED = 130


def main() -> None:
    """Run the command line as a whole process, and exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 20, 20)
    if sys.argv[1:2] == ["run"]:  # it ends before garbage could pile up
        gc.disable()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Programs are UTF-8, but Windows would give a file or a pipe its ANSI code page.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        from nsprolog.cli.group import nsprolog

        nsprolog(prog_name="nsprolog")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:  # freeing a half-done run could take seconds
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    finally:
        gc.freeze()  # spares the interpreter a last collection
