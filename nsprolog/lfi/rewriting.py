"""A program's text, with numbers in place of its ``t(...)`` weights."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path

from nsprolog.errors import Position
from nsprolog.ground.clauses import Clause
from nsprolog.ground.theory import Theory
from nsprolog.ground.weights import Learnable, parse_weight, term_of
from nsprolog.io.outputs import path_from
from nsprolog.lfi.instances import LearnedWeights, clause_name, written_choice
from nsprolog.semirings.weighting import Weighting
from nsprolog.syntax.operators import joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_terms
from nsprolog.syntax.terms import (
    Real,
    String,
    Struct,
    Term,
    Var,
    arguments,
    is_ground,
    make_list,
    make_term,
    operands,
    split_list,
    struct,
    substitute,
    variables,
)

_LOADERS = ("consult", "ensure_loaded", "include", "use_module", "csv_load", "sqlite_load")


def rewritten(
    program: Theory,
    entries: Iterable[LearnedWeights],
    weighting: Weighting,
    path: Path,
    restated: Callable[[Term], Term] = lambda directive: directive,
) -> str:
    """The text for a file at `path`. Comments and layout stay, and directives are `restated`."""
    text = program.source.text
    edits = {(s.position.offset, s.end): "" for c in program.removed if (s := c.sentence)}

    def sentences(terms: Iterable[Term]) -> str:
        return "\n".join(f"{show(term, program.operators)}." for term in terms)

    learned: dict[int, list[LearnedWeights]] = {}
    for entry in entries:
        learned.setdefault(entry.clause, []).append(entry)
    names: set[str] = set()
    for clause in program.clauses:
        if clause.number in learned and clause.sentence is not None:
            name = f"trained_{clause_name(clause)}"
            while name in names:
                name += "+"
            names.add(name)
            terms = _clauses(clause, learned[clause.number], weighting, name)
            edits[clause.sentence.position.offset, clause.sentence.end] = sentences(terms)
    for sentence in read_terms(program.source, program.operators):
        for old in arguments(sentence.term, ":-", 1):
            parts = list(operands(old, ","))
            if (new := [restated(_moved(x, program.directory, path)) for x in parts]) != parts:
                directive = f":- {sentences([joined(new, ',')])}"
                edits[sentence.position.offset, sentence.end] = directive
    pieces, done = [], 0
    for (start, end), replacement in sorted(edits.items()):
        pieces += [text[done:start], replacement]
        done = end
    facts = (
        struct("::", (*c.weights, *c.heads)) if c.weights else c.heads[0] for c in program.added
    )
    added = f"\n{sentences(facts)}\n" if program.added else ""
    return "".join([*pieces, text[done:], added])


def unwritable(program: Theory, learned: Container[int]) -> Iterator[tuple[str, Position | None]]:
    """What `rewritten` cannot state. `learned` has the numbers of some clauses."""
    if program.has_further_files:
        yield "further files that the first does not consult", None
    for fact in program.removed:
        if fact.position is None or fact.position.source != program.source:
            yield "the removal of a fact from another file", fact.position
    for clause in program.clauses:
        if clause.number in learned or Learnable in map(type, map(parse_weight, clause.weights)):
            if clause.position is None or clause.position.source != program.source:
                yield "a t(...) weight from another file", clause.position
            if not all(
                isinstance(parse_weight(w), Learnable) or is_ground(w) for w in clause.weights
            ):
                yield "a t(...) weight that a variable brings or bounds", clause.position


def narrowed(clause: Clause, entry: LearnedWeights) -> Term:
    """The clause with its learned weights, for only the instance that has them."""
    return _instance(clause, _rounded(entry.weights), zip(_keys(clause), entry.instance))


def _clauses(
    clause: Clause, entries: list[LearnedWeights], weighting: Weighting, name: str
) -> list[Term]:
    """A clause for each learned instance, which `name` lists, and one for all the others."""
    keys = _keys(clause)
    known = [entry for entry in entries if entry.instance or not keys]
    terms = [narrowed(clause, entry) for entry in known]
    if all(map(is_ground, keys)):
        return terms
    stored = [_rounded(entry.weights) for entry in entries if not entry.instance]
    is_new: list[Term] = [struct("\\+", (make_term(name, [*keys]),))] if known else []
    terms.append(_clause(clause, stored[0] if stored else _starts(clause, weighting), is_new))
    return terms + [make_term(name, entry.instance) for entry in known]


def _starts(clause: Clause, weighting: Weighting) -> Sequence[Term]:
    """The weights of an instance that has learned nothing."""
    choice, used = written_choice(clause), variables(make_list([*clause.heads, clause.body]))
    starts = [w.term.args[0] if isinstance(w, Learnable) else term_of(w) for w in choice.weights]
    if not any(variable in used for variable in variables(make_list(starts))):
        return _rounded(weighting.outcome_weights(choice)[: len(starts)])
    return clause.weights


def _instance(clause: Clause, weights: Sequence[Term], pairs: Iterable[tuple[Term, Term]]) -> Term:
    """The clause narrowed to the instance in which each of some terms has a value."""
    values: dict[Term, Term] = {}
    goals: list[Term] = []
    for key, value in pairs:
        if type(key) is Var:
            values[key] = value
        elif not is_ground(key):
            goals.append(struct("=", (key, value)))
    return substitute(_clause(clause, weights, goals), lambda var: values.get(var, var))


def _clause(clause: Clause, weights: Sequence[Term], goals: list[Term]) -> Term:
    """The clause with other weights, and more goals."""
    head = joined([struct("::", pair) for pair in zip(weights, clause.heads)], ";")
    goals = [clause.body] * (clause.body != "true") + goals
    return struct(":-", (head, joined(goals, ","))) if goals else head


def _rounded(weights: list[float]) -> list[Term]:
    """Eight digits of each weight and of "none", for which a full disjunction gains no room."""
    rest = abs(1 - math.fsum(weights))
    is_full = len(weights) > 1 and rest < 1e-12
    digits = 8 if is_full or not 0 < rest < 1 else min(17, 8 + int(-math.log10(rest)))
    numbers = [float(f"{weight:.{digits}g}") for weight in weights]
    if is_full:
        largest = numbers.index(max(numbers))
        numbers[largest] = float(f"{numbers[largest] + 1 - sum(numbers):.15g}")
    return list(map(Real, numbers))


def _keys(clause: Clause) -> list[Term]:
    """The terms whose values tell the instances with weights of their own apart."""
    used = variables(make_list([*clause.heads, clause.body]))
    keys: dict[Term, None] = {}
    for weight in map(parse_weight, clause.weights):
        if isinstance(weight, Learnable):
            start, *rest = weight.term.args
            keys |= dict.fromkeys([start] * any(v in used for v in variables(start)) + rest)
    return [key for key in keys if type(key) is not Var or key in used]


def _moved(term: Term, home: Path, path: Path) -> Term:
    """A directive in the folder `home`, with its files as they are named from `path`."""
    if type(term) is not Struct:
        return term

    def moved(file: Term) -> Term:
        name = file.text if isinstance(file, String) else file
        if parts := arguments(file, ":", 2):
            return struct(":", (moved(parts[0]), parts[1]))
        if arguments(file, ".", 2):
            return make_list(map(moved, split_list(file)[0]))
        if not isinstance(name, str) or not any(
            (home / f"{name}{s}").exists() for s in ("", ".pl", ".py")
        ):
            return file
        relative = path_from(path.resolve().parent, home / name)
        return String(relative) if isinstance(file, String) else relative

    first, *rest = term.args
    if term.name in ("network", "tensor") and rest:
        return struct(term.name, (first, moved(rest[0]), *rest[1:]))
    if term.name == ".":
        return moved(term)
    if term.name in _LOADERS or term.name == "semiring":
        return struct(term.name, (moved(first), *rest))
    return term
