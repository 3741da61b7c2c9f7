"""The `nsprolog` command. Each subcommand is a module of the same name in this package."""

import gc
import io
import sys

# Collecting at Python's usual pace takes a third of the time of a large run, and frees little.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> None:
    """Run the command line as a whole process, and exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 20, 20)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from nsprolog.cli.group import nsprolog

        nsprolog(prog_name="nsprolog")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the interpreter a last collection
