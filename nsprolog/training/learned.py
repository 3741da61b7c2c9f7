"""Writes a program again with what was learned in place of what was to be learned."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import safetensors.torch

from nsprolog.errors import Position, TrainingError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.weights import Learnable, parse_weight, term_of
from nsprolog.inference.modes import Mode
from nsprolog.io.outputs import path_from, write_files
from nsprolog.model import Model
from nsprolog.model.parameters import LearnedWeights, written_choice
from nsprolog.semirings import Semiring
from nsprolog.syntax.operators import joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term, read_terms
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
    make_term,
    operands,
    split_list,
    struct,
    substitute,
    variables,
)
from nsprolog.training.checkpoint import portable
from nsprolog.training.models import check_model, inputs_of

_DEFAULTS = (None, "probability", *Mode())
_LOADERS = ("consult", "ensure_loaded", "include", "use_module", "csv_load", "sqlite_load")


def write_program(model: Model, path: str | Path) -> None:
    """Write the model's program so that it gives the model's answers with no checkpoint.

    Numbers replace ``t(...)`` weights, the semiring is declared as it now is, and the weights of
    each declared network go into a file beside `path`. Comments and layout stay.
    """
    check_model(model)
    check_expressible(model)
    files = [(Path(path), _text(model, Path(path)).encode())]
    for name, file in network_files(model, Path(path)).items():
        files.append((file, safetensors.torch.save(portable(model.networks[name].state_dict()))))
    write_files(files, inputs_of(model))


def network_files(model: Model, path: Path) -> dict[str, Path]:
    """The file for the weights of each declared network, beside a program at `path`."""
    declared = (term for term, _ in model.theory.declarations if type(term) is Struct)
    names = (str(term.args[0]) for term in declared if term.name == "network")
    return {name: path.with_suffix(f".{quote(name, safe='')}.safetensors") for name in names}


def _text(model: Model, path: Path) -> str:
    program = model.theory
    text, edits = program.source.text, {}

    def sentences(terms: Iterable[Term]) -> str:
        return "\n".join(f"{show(term, program.operators)}." for term in terms)

    learned: dict[int, list[LearnedWeights]] = {}
    for entry in model.learned():
        learned.setdefault(entry.clause, []).append(entry)
    for clause in program.clauses:
        if clause.number in learned and clause.sentence is not None:
            terms = _clauses(clause, learned[clause.number], model)
            edits[clause.sentence.position.offset, clause.sentence.end] = sentences(terms)
    for sentence in read_terms(program.source, program.operators):
        for old in arguments(sentence.term, ":-", 1):
            parts = list(operands(old, ","))
            if (new := [_directive(part, model, path) for part in parts]) != parts:
                directive = f":- {sentences([joined(new, ',')])}"
                edits[sentence.position.offset, sentence.end] = directive
    unstated = (x for x in _settings(model).items() if x[0] not in program.settings)
    pieces, done = (
        [f":- {name}({value}).\n" for name, value in unstated if value not in _DEFAULTS],
        0,
    )
    for (start, end), replacement in sorted(edits.items()):
        pieces += [text[done:start], replacement]
        done = end
    facts = (
        struct("::", (*c.weights, *c.heads)) if c.weights else c.heads[0] for c in program.added
    )
    added = f"\n{sentences(facts)}\n" if program.added else ""
    return "".join([*pieces, text[done:], added])


def _settings(model: Model) -> dict[str, str | None]:
    return {"semiring": model.semiring.spec, **model.mode._asdict()}


def check_expressible(model: Model) -> None:
    """Raise an error if the model learns something that a program's text cannot say."""
    for what, position in _inexpressible(model):
        cause = f"a written program cannot hold {what}; use the checkpoint with --load instead"
        raise TrainingError(cause, position)


def _inexpressible(model: Model) -> Iterator[tuple[str, Position | None]]:
    semiring, program = model.semiring, model.theory
    if list(semiring.parameters()) and not _is_all_in_its_spec(semiring):
        yield f"the parameters of {semiring.spec or 'this semiring'}", None
    stated = program.settings.get("semiring")
    is_stated = stated and show(stated.term) == model.labelling().spec
    if semiring.spec is None and not is_stated:
        yield "a semiring of your own that the program does not state", None
    if stated and not is_stated and _is_elsewhere(stated.position, model):
        yield "another semiring than the one that another file states", stated.position
    for name, value in model.mode._asdict().items():
        given = program.settings.get(name)
        if given and show(given.term) != value and _is_elsewhere(given.position, model):
            yield f"another {name} than the one that another file states", given.position
    for term, position in program.declarations:
        is_network = type(term) is Struct and term.name == "network"
        if is_network and _is_elsewhere(position, model):
            yield "the weights of a network that another file declares", position
    if [*model.embeddings.parameters(), *model.elements.parameters()]:
        yield "embeddings", None
    clauses = {entry.clause for entry in model.learned()}
    for clause in program.clauses:
        if clause.number in clauses or Learnable in map(type, map(parse_weight, clause.weights)):
            if _is_elsewhere(clause.position, model):
                yield "a t(...) weight from another file", clause.position
            if not all(
                isinstance(parse_weight(w), Learnable) or is_ground(w) for w in clause.weights
            ):
                yield "a t(...) weight that a variable brings or bounds", clause.position


def _is_elsewhere(position: Position | None, model: Model) -> bool:
    return position is None or position.source != model.theory.source


def _is_all_in_its_spec(semiring: Semiring) -> bool:
    """A SPEC states powers, and no other parameters."""
    return bool(semiring.spec and semiring.reduction)


def _clauses(clause: Clause, entries: list[LearnedWeights], model: Model) -> list[Term]:
    """A clause for each instance that has learned weights, and one for all the others."""
    used = variables(make_list([*clause.heads, clause.body]))
    keys: dict[Term, None] = {}
    for weight in map(parse_weight, clause.weights):
        if isinstance(weight, Learnable):
            start, *rest = weight.term.args
            keys |= dict.fromkeys([start] * any(v in used for v in variables(start)) + rest)
    keys = {key: None for key in keys if type(key) is not Var or key in used}
    known = [entry for entry in entries if entry.instance or not keys]
    terms = [_instance(clause, _rounded(e.weights), zip(keys, e.instance)) for e in known]
    if all(map(is_ground, keys)):
        return terms
    stored = [_rounded(entry.weights) for entry in entries if not entry.instance]
    name = f"trained_{model.weights.name(clause)}"
    is_new: list[Term] = [struct("\\+", (make_term(name, [*keys]),))] if known else []
    terms.append(_clause(clause, stored[0] if stored else _starts(clause, model, used), is_new))
    return terms + [make_term(name, entry.instance) for entry in known]


def _starts(clause: Clause, model: Model, used: Container[Var]) -> Sequence[Term]:
    """The weights of an instance that has learned nothing."""
    choice = written_choice(clause)
    starts = [w.term.args[0] if isinstance(w, Learnable) else term_of(w) for w in choice.weights]
    if not any(variable in used for variable in variables(make_list(starts))):
        return _rounded(model.semiring.weighting.outcome_weights(choice)[: len(starts)])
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
            (home / f"{name}{s}").exists() for s in ("", ".pl", ".py")
        ):
            return file
        relative = path_from(path.resolve().parent, home / name)
        return String(relative) if isinstance(file, String) else relative

    first, *rest = term.args
    if term.name == "network":
        file = network_files(model, path)[str(first)]
        items, tail = split_list(rest[1] if rest[1:] else NIL)
        kept = [o for o in (items if tail == NIL else [tail]) if not arguments(o, "weights", 1)]
        options = make_list([*kept, struct("weights", (String(file.name),))])
        return struct("network", (first, moved(rest[0]), options))
    if not rest and (value := _settings(model).get(term.name)):
        return struct(term.name, (read_term(value),))
    if term.name == "tensor":
        return struct("tensor", (first, moved(rest[0])))
    if term.name == ".":
        return moved(term)
    if term.name in _LOADERS or term.name == "semiring":
        return struct(term.name, (moved(first), *rest))
    return term
