"""Reads examples from CSV files, files of goals and ProbLog's evidence files."""

import logging
from collections.abc import Iterator
from pathlib import Path

from nsprolog.errors import DataError, Error, Position, Source, suggestion
from nsprolog.io.tables import Table, read_table
from nsprolog.io.text import read_source
from nsprolog.lfi.interpretations import observation_arguments, observations, sections, stated_truth
from nsprolog.model import Goal
from nsprolog.model.goals import GoalReader
from nsprolog.syntax.operators import DEFAULT_OPERATORS, Operators, joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.terms import (
    NIL,
    Struct,
    Term,
    arguments,
    operands,
    split_list,
    struct,
    variables,
)
from nsprolog.training.examples import Example, Target

_PROLOG_SUFFIXES = (".pl", ".ev", ".pro", ".problog")
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def read_examples(path: str | Path, operators: Operators = DEFAULT_OPERATORS) -> list[Example]:
    """The examples in a file: Prolog text if its name ends in ``.pl`` or ``.ev``, and else CSV.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("query,target\\npath(a,c),0.3\\nalarm,1")
    ...     [(e.text, e.target) for e in read_examples(Path(folder, "a.csv"))]
    [('path(a,c)', 0.3), ('alarm', 1.0)]
    """
    if Path(path).suffix.lower() in _PROLOG_SUFFIXES:
        examples = _from_prolog(read_source(path), operators)
    else:
        examples = list(_from_table(read_table(path, goal_column="query"), GoalReader(operators)))
    if not examples:
        raise DataError(f"{path} holds no examples")
    return examples


def _from_table(table: Table, reader: GoalReader) -> Iterator[Example]:
    query, target, evidence = map(table.column, ("query", "target", "evidence"))
    others = [n for i, n in enumerate(table.header.cells) if n and i not in (query, evidence)]
    if target is None and others:
        # Ignoring a column of labels would train every goal to be true.
        cause = f"no column is named target; rename the column {others[-1]}, or remove it"
        raise DataError(cause, table.header.position)
    for name in others:
        if evidence is None and suggestion(name.lower(), ["evidence"]):
            raise DataError(f"is the column {name} meant to be evidence?", table.header.position)
    if ignored := [name for name in others if name.lower() != "target"]:
        notice = "%s: only query, target and evidence are used; ignoring %s"
        logging.getLogger(__name__).warning(notice, table.header.position, ", ".join(ignored))
    targets = (row.cells[target] for row in table.rows if target is not None)
    has_numbers = any(cell and cell.lower() not in _TRUTHS for cell in targets)
    for cells, position in table.rows:
        text, value, given = ("" if i is None else cells[i] for i in (query, target, evidence))
        if not text:
            raise DataError("this row has no query", position)
        if has_numbers and not value:
            cause = "this row has no target, but others have numbers; write 1 if its goal is true"
            raise DataError(f"{cause}, or else remove the row", position)
        observed = _cell(given, reader, position) if given else "true"
        goal = _goal(_cell(text, reader, position), observed, position)
        yield Example(goal, _target_in_cell(value, table, reader, position))


def _cell(text: str, reader: GoalReader, position: Position) -> Term:
    try:
        return reader.read(text)
    except Error as error:
        raise DataError(f"cannot read {text[:60]}: {error.cause}", position) from None


def _target_in_cell(
    cell: str, table: Table, reader: GoalReader, position: Position
) -> Target | None:
    if not cell:
        return None
    if cell.startswith("["):
        return _target(_cell(cell, reader, position), position)
    number = _TRUTHS.get(cell.lower(), table.number(cell, position))
    if number is None:
        raise DataError(f"the target {cell[:60]} is not a number, true or false", position)
    return float(number)


def _target(term: Term, position: Position) -> Target:
    items, tail = split_list(term)
    listed = bool(items) and tail == NIL
    numbers = []
    for item in items if listed else [term]:
        if not isinstance(item, int | float) or not abs(item) < 1e300:
            cause = f"the target {show(term)[:60]} is not a number or a list of numbers"
            raise DataError(cause, position)
        numbers.append(float(item))
    return tuple(numbers) if listed else numbers[0]


def _goal(query: Term, observed: Term, position: Position) -> Goal:
    evidence = [stated_truth(part) for part in operands(observed, ",") if part != "true"]
    return Goal(
        _checked(query, position),
        tuple((_checked(atom, position), truth) for atom, truth in evidence),
        position=position,
    )


def _checked(goal: Term, position: Position) -> Term:
    """A goal in the form that a model takes, in which a string is text and not an atom."""
    if type(goal) not in (str, Struct):
        raise DataError(f"{show(goal)} is not a goal", position)
    for variable in variables(goal):
        if not variable.name.startswith("_"):
            raise DataError(
                f"{variable.name} is a variable, but an example is ground; "
                f"write '{variable.name}' for an atom, or _ for any value",
                position,
            )
    return show(goal) if type(goal) is str else goal


def _from_prolog(source: Source, operators: Operators) -> list[Example]:
    groups = list(sections(source, operators))
    sentences = [sentence for group in groups for sentence in group]
    if not any(map(observation_arguments, sentences)):
        return [_example(sentence) for sentence in sentences]
    return [example for group in groups for example in _interpretation(group)]


def _example(sentence: Sentence) -> Example:
    term, position = sentence.term, sentence.position
    if arguments(term, ":-", 1):
        raise DataError("a file of examples holds goals, not directives", position)
    query, observed = arguments(term, ":-", 2) or (term, "true")
    if weighted := arguments(query, "::", 2):
        return Example(_goal(weighted[1], observed, position), _target(weighted[0], position))
    query, truth = stated_truth(query)
    return Example(_goal(query, observed, position), None if truth else 0.0)


def _interpretation(sentences: list[Sentence]) -> list[Example]:
    """The example that says that all of some observations hold together, if there are any."""
    literals: dict[str, Term] = {}
    for atom, truth, position in observations(sentences):
        _checked(atom, position or sentences[0].position)
        literal = atom if truth else struct("\\+", (atom,))
        if literals.setdefault(show(atom), literal) != literal:
            cause = f"{show(atom)} is both true and false; is a line of --- missing?"
            raise DataError(cause, position)
    if not literals:
        return []
    # In one order, equal interpretations share a circuit.
    query = joined([literals[name] for name in sorted(literals)], ",")
    return [Example(_goal(query, "true", sentences[0].position))]
