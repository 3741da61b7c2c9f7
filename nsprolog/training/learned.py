"""Writes a program again with what was learned in place of what was to be learned."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import safetensors.torch

from nsprolog.errors import Position, TrainingError
from nsprolog.inference.modes import Mode
from nsprolog.io.outputs import write_files
from nsprolog.lfi.rewriting import rewritten, unwritable
from nsprolog.model import Model
from nsprolog.semirings import Semiring
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import (
    NIL,
    String,
    Struct,
    Term,
    arguments,
    make_list,
    split_list,
    struct,
)
from nsprolog.training.checkpoint import portable
from nsprolog.training.models import check_model, inputs_of

_DEFAULTS = (None, "probability", *Mode())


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
    program, restated = model.theory, partial(_directive, model=model, path=path)
    unstated = (x for x in _settings(model).items() if x[0] not in program.settings)
    lines = [f":- {name}({value}).\n" for name, value in unstated if value not in _DEFAULTS]
    weighting = model.semiring.weighting
    return "".join(lines) + rewritten(program, model.learned(), weighting, path, restated)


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
    yield from unwritable(program, {entry.clause for entry in model.learned()})


def _is_elsewhere(position: Position | None, model: Model) -> bool:
    return position is None or position.source != model.theory.source


def _is_all_in_its_spec(semiring: Semiring) -> bool:
    """A SPEC states powers, and no other parameters."""
    return bool(semiring.spec and semiring.reduction)


def _directive(term: Term, model: Model, path: Path) -> Term:
    """A directive with the model's own networks and settings."""
    if type(term) is not Struct:
        return term
    first, *rest = term.args
    if term.name == "network":
        file = network_files(model, path)[str(first)]
        items, tail = split_list(rest[1] if rest[1:] else NIL)
        kept = [o for o in (items if tail == NIL else [tail]) if not arguments(o, "weights", 1)]
        options = make_list([*kept, struct("weights", (String(file.name),))])
        return struct("network", (first, rest[0], options))
    if not rest and (value := _settings(model).get(term.name)):
        return struct(term.name, (read_term(value),))
    return term
