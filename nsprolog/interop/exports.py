"""Runs Python modules that define predicates with `problog.extern`'s decorators."""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from nsprolog.errors import ProgramError
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.interop.conversion import Converter, Objects
from nsprolog.interop.package import library_folder, problog_module
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, Var, make_term

Signature = tuple[str, int]


def load_python(path: Path, theory: Theory) -> None:
    """Add the predicates that a Python file exports to `theory`.

    ProbLog's own libraries load even where the theory allows no Python. They are not run until
    they are called, so a program that only uses library(lists) does not wait for the package.
    """
    module = _Module(path.resolve(), theory)
    if module.is_library:
        for signature in _exported(module.path):
            module.declare(signature)
    else:
        module.functions()


def _exported(path: Path) -> list[Signature]:
    """The signatures in a library file, read from its decorators."""
    signatures: dict[Signature, None] = {}
    for function in ast.parse(path.read_bytes()).body:
        for call in getattr(function, "decorator_list", ()):
            if isinstance(function, ast.FunctionDef) and isinstance(call, ast.Call):
                options = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
                signatures[options.get("functor", function.name), len(call.args)] = None
    return list(signatures)


class _Module:
    """A Python file. While its code runs, this stands in for `problog_export.database`."""

    def __init__(self, path: Path, theory: Theory) -> None:
        self.path = path
        self.is_library = path.parent == library_folder()
        self._theory = theory
        self._declared: set[Signature] = set()
        self._functions: dict[Signature, list[Callable[..., Any]]] | None = None
        self._data: dict[str, Any] = {}
        self._objects = Objects()

    def __getstate__(self) -> dict[str, Any]:
        # ProbLog's wrappers do not pickle, so a copy runs the file again when it is first called.
        return vars(self) | {"_functions": None, "_data": {}, "_objects": Objects()}

    def declare(self, signature: Signature) -> None:
        if signature not in self._declared:
            self._declared.add(signature)
            self._theory.add_foreign(*signature, partial(self.call, signature))

    def functions(self) -> dict[Signature, list[Callable[..., Any]]]:
        if self._functions is None:
            from nsprolog.io.python import load_module

            load = partial(load_module, self.path, self.is_library or self._theory.allow_python)
            self._functions = {}
            with self._as_database():
                earlier = dict(sys.modules)
                name = load().__name__
                if name in earlier:  # it has run before, but not for this theory
                    del sys.modules[name]
                    load()
                    sys.modules[name] = earlier[name]
        return self._functions

    def call(self, signature: Signature, args: tuple[Term, ...]) -> list[tuple[Term, ...]]:
        from nsprolog.io.python import users_code

        converter = Converter(self._objects, numbered=True)
        theirs = [converter.to_problog(arg) for arg in args]
        name = f"{signature[0]}/{signature[1]}"
        with self._as_database(), users_code(name):
            try:
                return [
                    tuple(map(converter.from_problog, answer))
                    for function in self.functions()[signature]
                    for answer in function(*theirs, database=self)
                ]
            except problog_module("engine_builtin").CallModeError as fault:
                modes = str(fault).partition("expected:")[2].strip(" .")
                goal = show(make_term(signature[0], args))
                raise ProgramError(f"{name} takes {modes}, but was called as {goal}") from None

    @contextmanager
    def _as_database(self) -> Iterator[None]:
        export = problog_module("extern").problog_export
        previous, export.database = export.database, self
        try:
            yield
        finally:
            export.database = previous

    # The rest is the part of `problog.clausedb.ClauseDB` that modules use.

    def add_extern(self, name: str, arity: int, function: Any, scope: object = None) -> None:
        self.declare((name, arity))
        self.functions().setdefault((name, arity), []).append(function)

    def get_data(self, key: str, default: Any = None) -> Any:
        return self._data.get(key, default)

    def set_data(self, key: str, value: Any) -> None:
        self._data[key] = value
        if key == "semiring":
            self._theory.problog_semiring = value

    def resolve_filename(self, name: object) -> str:
        return str(self._theory.directory / str(name).strip("'\""))

    def create_function(self, functor: Any, arity: int) -> Callable[..., Any]:
        """The predicate as a function from its first arguments to its last."""
        grounder = Grounder(self._theory)

        def function(*inputs: Any) -> Any:
            converter = Converter(self._objects)
            args = [converter.from_problog(value) for value in inputs[: arity - 1]]
            goal = make_term(str(functor), [*args, Var()])
            answers = [answer.term for answer in grounder.answers(goal)]
            if len(answers) != 1 or not isinstance(answers[0], Struct):
                raise ProgramError(f"{show(goal)} must have one answer, but has {len(answers)}")
            return converter.to_problog(answers[0].args[-1])

        return staticmethod(function)  # library(aproblog) stores it on a class
