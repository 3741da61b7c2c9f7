"""The options of ``csv_load`` and ``sqlite_load``, and tables that are named like builtins."""

from pathlib import Path
from typing import Any

from nsprolog.errors import ProgramError, suggestion
from nsprolog.ground.builtins.kinds import natural
from nsprolog.ground.builtins.text import text_of
from nsprolog.ground.faults import brief, indicator
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import NIL, Struct, Term, deref, one_or_many, struct

_OPTIONS = {
    "csv_load": ("weight", "columns", "text", "number", "header", "skip", "separator"),
    "sqlite_load": ("weight", "columns", "table", "name"),
}


def read_facts(directive: str, path: Path, *args: Term) -> list[Facts]:
    """What ``csv_load`` or ``sqlite_load`` reads, given its arguments after the file."""
    from nsprolog.io.facts import Options, csv_facts  # few programs need these modules

    if directive == "csv_load":
        return [csv_facts(path, text_of(args[0]), Options(**_options(directive, *args[1:])))]
    from nsprolog.io.sqlite import sqlite_facts

    return sqlite_facts(path, Options(**_options(directive, *args)))


def _options(directive: str, given: Term = NIL) -> dict[str, Any]:
    known, options = _OPTIONS[directive], {}
    is_column = given != NIL and type(given) is not Struct
    for option in [struct("weight", (text_of(given),))] if is_column else one_or_many(given):
        if type(option) is not Struct or option.name not in known or len(option.args) != 1:
            hint = suggestion(getattr(option, "name", ""), known) or f"; it has {', '.join(known)}"
            raise ProgramError(f"{directive} has no option {brief(option)}{hint}")
        if option.name in options:
            raise ProgramError(f"the option {option.name} is given twice")
        options[option.name] = _value(option.name, option.args[0])
    return options


def _value(option: str, term: Term) -> Any:
    match option:
        case "columns" | "text" | "number":
            return [_value("weight", column) for column in one_or_many(term)]
        case "weight" if type(term) is int:
            return term
        case "skip":
            return natural(term)
        case "header":
            if term not in ("true", "false"):
                raise ProgramError(f"the option header is true or false, not {brief(term)}")
            return term == "true"
        case "separator" if len(text_of(term)) != 1 or text_of(term) in '"\n\r\0 ':
            raise ProgramError(f"a separator is one character, such as ';', not {brief(term)}")
    return text_of(term)


def table_or_builtin(
    table: Predicate, standard: Any, solver: Solver, args: Terms, then: Step, site: Site
) -> Step | None:
    """Call whichever is meant of a database's table and the standard predicate of its name.

    A table holds no lists or compounds, and the library's predicates need one.
    """
    if any(type(arg) is Struct or arg == NIL for arg in map(deref, args)):
        target = standard
    elif isinstance(standard, Predicate) and standard.module.is_library:
        target = table
    else:
        name = show(table.key[0])
        raise ProgramError(
            f"{indicator(*table.key)} is both a table of the database and a standard predicate; "
            f"say what the table is called, as in sqlite_load(File, [table({name}), name(...)])"
        )
    settled = Site(site.goal, site.module, site.modes)
    settled.key, settled.target, settled.generation = table.key, target, solver.database.generation
    return solver.invoke(settled, args, then)
