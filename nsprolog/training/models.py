"""Saving a model as a checkpoint, and building it again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn.parameter import is_lazy

from nsprolog.errors import DataError, Error, TrainingError
from nsprolog.inference.modes import Mode
from nsprolog.io.sparse import with_layouts_of
from nsprolog.model import Model
from nsprolog.semirings import tensor_semiring
from nsprolog.training.checkpoint import Checkpoint, read_checkpoint, write_atomically

_SEMIRING = "semiring."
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
    """The semiring, semantics and method, as a checkpoint's header records them."""
    return {"semiring": model.semiring.spec, **model.mode._asdict()}


def save_model(model: Model, path: str | Path) -> None:
    """Write a model, trained by any means, as a checkpoint for `load_model` and ``--load``."""
    check_model(model)
    saved = Checkpoint(settings_of(model), {"model": model.state_dict()})
    write_atomically(path, saved.to_bytes())


def load_model(program: Any, checkpoint: str | Path, semiring: Any = None, **options: Any) -> Model:
    """The model of `program` with a checkpoint's parameters, in evaluation mode.

    The semiring is the checkpoint's. Another may be given if that one learned nothing, or to
    supply a class of one's own. `options` go to `Model`.

    >>> import tempfile
    >>> from nsprolog import Program
    >>> program = Program.from_string("t(0.3)::a.")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(Model(program, semiring="pnorm(p=3)"), f"{folder}/a.ckpt")
    ...     load_model(program, f"{folder}/a.ckpt").semiring
    PNorm(p=3.0)
    """
    saved = read_checkpoint(checkpoint)
    spec, state = saved.header.get("semiring"), dict(saved.sections["model"])
    if semiring is None and spec is not None:
        try:
            semiring = tensor_semiring(spec, allow_python=False)
        except Error as error:
            raise DataError(f"cannot build the semiring of {checkpoint}: {error.cause}") from None
    for name in Mode._fields:
        options[name] = options.get(name) or saved.header.get(name)
    model = Model(program, semiring=semiring, **options)
    if semiring is None and model.semiring.spec is not None:
        raise DataError(f"{checkpoint} was trained with a semiring of your own; name it again")
    if not any(key.startswith(_SEMIRING) for key in state):
        state |= model.semiring.state_dict(prefix=_SEMIRING)
    elif spec and model.semiring.spec and _family(spec) != _family(model.semiring.spec):
        raise DataError(
            f"{checkpoint} holds the learned semiring {spec}, not {model.semiring.spec}; "
            "name no semiring to use the learned one"
        )
    restore(model, state, checkpoint)
    return model.eval()


def restore(model: Model, state: Mapping[str, Tensor], name: object) -> None:
    """Load a `state_dict`, or say how the checkpoint called `name` differs from the model."""
    current = model.state_dict()
    unfit = f"{name} does not fit this program"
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


def _family(spec: str) -> str:
    return spec.partition("(")[0]
