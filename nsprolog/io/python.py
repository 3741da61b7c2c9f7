"""Loading the Python files that a program names. This runs their code."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from nsprolog.errors import Error, ProgramError, suggestion
from nsprolog.io.inputs import note_input


def load_module(path: Path, allow_python: bool) -> ModuleType:
    """Run a Python file, once for each content that it has, and return it as a module.

    While it runs, it can import the files beside it.
    """
    if not allow_python:
        raise ProgramError(f"{path.name} is Python code, and loading Python is switched off")
    try:
        path = path.resolve()
        code = path.read_bytes()
    except (OSError, ValueError) as fault:
        reason = getattr(fault, "strerror", fault)
        raise ProgramError(f"cannot read the Python file {path}: {reason}") from None
    # The module stays registered, under a name that hides no other, so that its objects pickle.
    name = "nsprolog_user_" + hashlib.sha256(bytes(path) + code).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        sys.path.insert(0, str(path.parent))
        try:
            with users_code(f"loading {path.name}"):
                exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
    note_code(path)
    return sys.modules[name]


def note_code(path: Path) -> None:
    """Note a Python file as an input, with the files beside it that it imports."""
    files = [path]
    for file in files:
        # A file that cannot be read is one whose import has not been run.
        with suppress(OSError, SyntaxError, ValueError):
            note_input(file, code := file.read_bytes())
            for node in ast.walk(ast.parse(code)):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for alias in node.names:
                        top = (getattr(node, "module", None) or alias.name).partition(".")[0]
                        near = [path.with_name(f"{top}.py"), *path.with_name(top).rglob("*.py")]
                        files += [x for x in sorted(near) if x.is_file() and x not in files]


def load_object(path: Path, name: str, allow_python: bool) -> Any:
    """The class, function or other object that a Python file defines under `name`."""
    names = vars(load_module(path, allow_python))
    if name not in names:
        raise ProgramError(f"{path.name} does not define {name}{suggestion(name, names)}")
    return names[name]


@contextmanager
def users_code(doing: str, kind: type[Error] = ProgramError) -> Iterator[None]:
    """Turn an exception in a user's code into an error of `kind` that says where it arose.

    >>> with users_code("dividing"):  # doctest: +ELLIPSIS
    ...     1 / 0
    Traceback (most recent call last):
    nsprolog.errors.ProgramError: dividing raised ZeroDivisionError: division by zero (...)
    """
    try:
        yield
    except (Error, MemoryError):
        raise
    except (Exception, SystemExit) as fault:
        frames = traceback.extract_tb(fault.__traceback__)
        package = str(Path(__file__).parents[1])
        own = [f for f in frames if not f.filename.startswith((package, sys.prefix))]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise kind(f"{doing} raised {type(fault).__name__}: {fault}{place}") from fault
