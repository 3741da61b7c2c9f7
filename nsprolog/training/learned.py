"""Writes a program again with what was learned in place of what was to be learned."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import safetensors.torch

from nsprolog.errors import Position, TrainingError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.weights import Learnable, parse_weight
from nsprolog.model import Model
from nsprolog.model.parameters import LearnedWeights
from nsprolog.semirings import Semiring
from nsprolog.syntax.operators import joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_terms
from nsprolog.syntax.terms import (
    NIL,
    Real,
    String,
    Struct,
    Term,
    Var,
    arguments,
    is_ground,
    make_list,
    split_list,
    struct,
    substitute,
    variables,
)
from nsprolog.training.checkpoint import portable, write_atomically
from nsprolog.training.models import check_model

_LOADERS = ("consult", "ensure_loaded", "include", "use_module", "csv_load", "sqlite_load")


def write_program(model: Model, path: str | Path) -> None:
    """Write the model's program so that it gives the model's answers with no checkpoint.

    Numbers replace ``t(...)`` weights, the semiring is declared as it now is, and the weights of
    each declared network go into a file beside `path`. Comments and layout stay.
    """
    check_model(model)
    check_expressible(model)
    program, path = model.theory, Path(path)
    text, edits = program.source.text, {}
    learned: dict[int, list[LearnedWeights]] = {}
    for entry in model.learned():
        learned.setdefault(entry.clause, []).append(entry)
    for clause in program.clauses:
        if clause.number in learned and clause.sentence is not None:
            terms = [_instance(clause, entry) for entry in learned[clause.number]]
            lines = "\n".join(f"{show(term, program.operators)}." for term in terms)
            edits[clause.sentence.position.offset, clause.sentence.end] = lines
    spec = model.semiring.spec
    declaration = "" if spec in (None, "probability") else f":- semiring({spec}).\n"
    for sentence in read_terms(program.source, program.operators):
        for old in arguments(sentence.term, ":-", 1):
            span = sentence.position.offset, sentence.end
            if arguments(old, "semiring", 1) and spec is not None:
                edits[span], declaration = f":- semiring({spec}).", ""
            elif (new := _directive(old, model, path)) != old:
                edits[span] = f":- {show(new, program.operators)}."
    pieces, done = [declaration], 0
    for (start, end), replacement in sorted(edits.items()):
        pieces += [text[done:start], replacement]
        done = end
    write_atomically(path, "".join([*pieces, text[done:]]).encode())


def check_expressible(model: Model) -> None:
    """Raise an error if the model learns something that a program's text cannot say."""
    for what, position in _inexpressible(model):
        cause = f"a written program cannot hold {what}; use the checkpoint with --load instead"
        raise TrainingError(cause, position)


def _inexpressible(model: Model) -> Iterator[tuple[str, Position | None]]:
    semiring, program = model.semiring, model.theory
    if list(semiring.parameters()) and not _is_all_in_its_spec(semiring):
        yield f"the parameters of {semiring.spec or 'this semiring'}", None
    if model.embeddings.state_dict() or model.elements.state_dict():
        yield "embeddings", None
    clauses = {entry.clause for entry in model.learned()}
    for clause in program.clauses:
        if clause.number in clauses or Learnable in map(type, map(parse_weight, clause.weights)):
            if clause.position is None or clause.position.source != program.source:
                yield "a t(...) weight from another file", clause.position
            if any(type(weight) is Var for weight in clause.weights):
                yield "a t(...) weight that a variable brings", clause.position


def _is_all_in_its_spec(semiring: Semiring) -> bool:
    """A SPEC states powers, and no other parameters."""
    return bool(semiring.spec and semiring.reduction)


def _instance(clause: Clause, entry: LearnedWeights) -> Term:
    """The clause with its learned weights, narrowed to the instance that has them."""
    used = variables(make_list([*clause.heads, clause.body]))
    keys: dict[Term, None] = {}
    choices: list[Term] = []
    for written, number, head in zip(clause.weights, _rounded(entry.weights), clause.heads):
        if isinstance(weight := parse_weight(written), Learnable):
            start, *rest = weight.term.args
            bound = any(variable in used for variable in variables(start))
            keys |= dict.fromkeys([start] * bound + rest)
        choices.append(struct("::", (Real(number), head)))
    values: dict[Term, Term] = {}
    goals = [] if clause.body == "true" else [clause.body]
    for key, value in zip(keys, entry.instance):
        if type(key) is Var:
            values[key] = value
        elif not is_ground(key):
            goals.append(struct("=", (key, value)))
    term = joined(choices, ";")
    if goals:
        term = struct(":-", (term, joined(goals, ",")))
    return substitute(term, lambda variable: values.get(variable, variable))


def _rounded(weights: list[float]) -> list[float]:
    """Eight digits of each weight, but a full disjunction must not gain room for "none"."""
    numbers = [float(f"{weight:.8g}") for weight in weights]
    if len(numbers) > 1 and abs(sum(weights) - 1) < 1e-12:
        largest = numbers.index(max(numbers))
        numbers[largest] = float(f"{numbers[largest] + 1 - sum(numbers):.15g}")
    return numbers


def _directive(term: Term, model: Model, path: Path) -> Term:
    """A directive as it must read in the file at `path`."""
    if type(term) is not Struct:
        return term
    home = model.theory.directory

    def moved(file: Term) -> Term:
        name = file.text if isinstance(file, String) else file
        if parts := arguments(file, ":", 2):
            return struct(":", (moved(parts[0]), parts[1]))
        if arguments(file, ".", 2):
            return make_list(map(moved, split_list(file)[0]))
        if not isinstance(name, str) or not any(
            (home / f"{name}{s}").exists() for s in ("", ".pl")
        ):
            return file
        relative = Path(os.path.relpath((home / name).resolve(), path.resolve().parent)).as_posix()
        return String(relative) if isinstance(file, String) else relative

    first, *rest = term.args
    if term.name == "network":
        network = model.networks[str(first)]
        file = path.with_suffix(f".{quote(str(first), safe='')}.safetensors")
        write_atomically(file, safetensors.torch.save(portable(network.state_dict())))
        items, tail = split_list(rest[1] if rest[1:] else NIL)
        kept = [o for o in (items if tail == NIL else [tail]) if not arguments(o, "weights", 1)]
        options = make_list([*kept, struct("weights", (String(file.name),))])
        return struct("network", (first, moved(rest[0]), options))
    if term.name == "tensor":
        return struct("tensor", (first, moved(rest[0])))
    if term.name == ".":
        return moved(term)
    if term.name in _LOADERS or term.name == "semiring":
        return struct(term.name, (moved(first), *rest))
    return term
