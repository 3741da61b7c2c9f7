"""Saving a model as a checkpoint, and building it again."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn.parameter import is_lazy

from nsprolog.errors import DataError, Error, TrainingError
from nsprolog.inference.modes import Mode
from nsprolog.io.inputs import Inputs
from nsprolog.io.outputs import (
    check_outputs,
    file_identity,
    is_checkpoint,
    path_from,
    replace_files,
)
from nsprolog.io.sparse import with_layouts_of
from nsprolog.model import Elements, Logits, Model
from nsprolog.model.elements import ElementTable
from nsprolog.semirings import PNorm, Semiring, tensor_semiring
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Struct, Term, arguments
from nsprolog.training.checkpoint import Checkpoint, read_bytes, read_checkpoint
from nsprolog.training.fingerprints import clause_digest, program_digest
from nsprolog.training.stored_weights import carried_over, weighting_record, weights_record

_ELEMENT_KEYS = "elements._extra_state"
_SEMIRING = "semiring."
_RETURNS: dict[object, str] = {None: "weights", Logits: "logits", Elements: "elements"}
_TRAINING_OPTIONS = {"seed", "frozen", "law_weight"}
_PARTS = {
    "networks": "the network parameter",
    "semiring": "the semiring parameter",
    "weights": "the t(...) weight",
    "embeddings": "the embedding",
}


def check_model(model: object) -> None:
    """Raise an error if a function's first argument is not a `Model`."""
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise TrainingError(f"the first argument is a Model, such as Model(program), not a {kind}")


def settings_of(model: Model) -> dict[str, Any]:
    """What gives a checkpoint's numbers their meaning, as its header records it."""
    returns = {name: _RETURNS[kind] for name, kind in model.networks.returns.items()}
    meaning = {"weights": weights_record(model), "returns": returns}
    return {"semiring": model.semiring.spec, **model.mode._asdict(), **meaning}


def inputs_of(model: Model) -> list[Path]:
    """The files that a model and its program have read."""
    return [*model.theory.inputs, *model.inputs]


def owner_of(model: Model, path: str | Path) -> dict[str, Any]:
    """What tells the program of a checkpoint at `path` from others, as its header records it."""
    theory, own = model.theory, next(iter(model.theory.files), Path())
    file = path_from(Path(path).parent, own) if own != theory.directory else None
    return {"program": program_digest(model), "file": file}


def was_loaded(model: Model, path: str | Path) -> bool:
    """Whether the model has its parameters from this file."""
    stored = (name for name, digest in model.inputs.items() if digest)
    return file_identity(path) in map(file_identity, stored)


def is_own(model: Model, saved: Checkpoint, path: str | Path) -> bool:
    """Whether a checkpoint is of the model's program, perhaps from before an edit to its file."""
    header, keys, owner = saved.header, saved.sections["model"].keys(), owner_of(model, path)
    if was_loaded(model, path) or header.get("program") == owner["program"]:
        return True
    if "program" in header:
        is_same_file = owner["file"] and header["file"] == owner["file"]
        return bool(is_same_file) and not (keys and keys.isdisjoint(model.state_dict()))
    if "settings" in header:  # from nsprolog 0.1.0, which recorded less
        return bool(header["settings"]["program"] == clause_digest(model))
    return keys == model.state_dict().keys()


def save_model(model: Model, path: str | Path, replace: bool = False) -> None:
    """Write a model, trained by any means, as a checkpoint for `load_model` and ``--load``.

    Without `replace`, the only file that it replaces is a checkpoint of the same program.
    """
    check_model(model)
    check_outputs([], inputs_of(model), checkpoint=path)
    old = not replace and Path(path).is_file() and read_bytes(path)
    if old and not (is_checkpoint(path) and is_own(model, Checkpoint.from_bytes(old, path), path)):
        cause = f"{path} is not a checkpoint of this program"
        raise DataError(f"{cause}; to replace it, pass replace=True")
    saved = Checkpoint(settings_of(model) | owner_of(model, path), {"model": model.state_dict()})
    replace_files([(path, saved.to_bytes())])


def load_model(program: Any, checkpoint: str | Path, semiring: Any = None, **options: Any) -> Model:
    """The model of `program` with a checkpoint's parameters, in evaluation mode.

    The semiring is the checkpoint's. Another may be given if that one learned nothing, or to
    supply a class of one's own, or to state another p. `options` go to `Model`.

    >>> import tempfile
    >>> from nsprolog import Program
    >>> program = Program.from_string("t(0.3)::a.")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(Model(program, semiring="pnorm(p=3)"), f"{folder}/a.ckpt")
    ...     load_model(program, f"{folder}/a.ckpt").semiring
    PNorm(p=3.0)
    """
    with Inputs().recording() as inputs:
        saved = read_checkpoint(checkpoint)
    header, state = saved.header, dict(saved.sections["model"])
    spec, given, trained = header.get("semiring"), semiring, None
    if spec is not None:
        try:
            trained = tensor_semiring(spec, allow_python=False)
        except Error as error:
            raise DataError(f"cannot build the semiring of {checkpoint}: {error.cause}") from None
        if semiring is None or semiring == spec.partition("(")[0]:
            semiring, given = trained, None
    for name in Mode._fields:
        options[name] = options.get(name) or header.get(name)
    model = Model(program, semiring=semiring, **options)
    model.inputs |= inputs
    if semiring is None and model.semiring.spec is not None:
        raise DataError(f"{checkpoint} was trained with a semiring of your own; name it again")
    for name, kind in model.networks.returns.items():
        if (before := header.get("returns", {}).get(name, _RETURNS[kind])) != _RETURNS[kind]:
            cause = f"the network {name} returned {before} there, and {_RETURNS[kind]} here"
            raise DataError(f"{checkpoint} does not fit this program: {cause}")
    if given is not None and trained is not None and model.semiring.spec:
        state = _under_another_semiring(model, state, trained, given, checkpoint)
    if not any(key.startswith(_SEMIRING) for key in state):
        state |= model.semiring.state_dict(prefix=_SEMIRING)
    record = header.get("weights") or weighting_record((trained or model.semiring).weighting)
    try:
        state = carried_over(model, state, record)
    except DataError as error:
        cause = f"{checkpoint} does not fit this program: {error.cause}"
        raise DataError(cause, error.position) from None
    restore(model, state, checkpoint)
    old = None if "weights" in header else header.get("settings", {}).get("program")
    if old and list(model.weights) and old != clause_digest(model):
        notice = "%s is of other clauses, and is too old to tell whether any t(...) was edited"
        logging.getLogger(__name__).warning(notice, checkpoint)
    return model.eval()


def _under_another_semiring(
    model: Model, state: dict[str, Tensor], trained: Semiring, given: Any, name: object
) -> dict[str, Tensor]:
    """The state for a semiring that the caller names, in which each p that it states is kept."""
    spec = str(model.semiring.spec)
    if _outline(read_term(spec)) != _outline(read_term(str(trained.spec))):
        if any(key.startswith(_SEMIRING) for key in state):
            cause = f"{name} holds the learned semiring {trained.spec}, not {spec}"
            raise DataError(f"{cause}; name no semiring to use the learned one")
        if any(k.startswith("elements.") and v.is_floating_point() for k, v in state.items()):
            raise DataError(f"{name} holds elements of {trained.spec}, which {spec} cannot use")
        return state
    stated = (
        given if isinstance(given, Struct) else read_term(given if type(given) is str else spec)
    )
    parts = model.semiring.named_modules(prefix="semiring")
    for (prefix, part), term in zip(
        ((n, m) for n, m in parts if type(m) is PNorm), _pnorms(stated)
    ):
        if any(arguments(each, "=", 2)[:1] != ("dim",) for each in getattr(term, "args", ())):
            own = part.state_dict(prefix=f"{prefix}.")
            mixture = state.get(key := f"{prefix}.mixture")
            state = {k: v for k, v in state.items() if not k.startswith(f"{prefix}.")} | own
            if mixture is not None and len(mixture) == part.dim:
                state[key] = mixture
    return state


def _pnorms(spec: Term) -> list[Term]:
    if getattr(spec, "name", spec) == "pnorm":
        return [spec]
    return [found for part in getattr(spec, "args", ()) for found in _pnorms(part)]


def _outline(spec: Term) -> object:
    """A SPEC without what training changes, and without the options that only steer training."""
    if type(spec) is not Struct or spec.name == "pnorm":
        return getattr(spec, "name", spec), []
    kept = (part for part in spec.args if not _TRAINING_OPTIONS & {*arguments(part, "=", 2)[:1]})
    return spec.name, list(map(_outline, kept))


def restore(model: Model, state: Mapping[str, Tensor], name: object) -> None:
    """Load a `state_dict`, or say how the checkpoint called `name` differs from the model."""
    current = model.state_dict()
    unfit = f"{name} does not fit this program"
    if (_ELEMENT_KEYS in state) != (_ELEMENT_KEYS in current):  # it has the other semantics
        state = {key: value for key, value in state.items() if key != _ELEMENT_KEYS}
        if any(key.startswith("elements.") for key in state):
            other = "worlds" if model.mode.sums_proofs else "proofs"
            raise DataError(f"{unfit}: its embed labels were learned under semantics({other})")
        state |= {key: value for key, value in current.items() if key.startswith("elements.")}
    if isinstance(model.elements, ElementTable):  # its rows come with their keys
        current = {key: value for key, value in current.items() if not key.startswith("elements.")}
    for key, value in state.items():
        if key in current and not is_lazy(current[key]) and current[key].shape != value.shape:
            shapes = f"the shape {list(value.shape)} there and {list(current[key].shape)} here"
            raise DataError(f"{unfit}: {_part(key)} has {shapes}")
    state = with_layouts_of(model, state)
    missing, unexpected = model.load_state_dict(state, strict=False)
    if unexpected:
        raise DataError(f"{unfit}: it has {_part(unexpected[0])}, which the program lacks")
    # A weight for one instance of a clause arises with the first goal that needs it.
    if missing := [key for key in missing if not key.endswith("]")]:
        raise DataError(f"{unfit}: it lacks {_part(missing[0])}")


def _part(key: str) -> str:
    kind, _, rest = key.partition(".")
    return f"{_PARTS.get(kind, kind)} {rest}"
