"""Looking up ``tensor(Source(Index...))`` terms in a model's tensor sources."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import Error, NetworkError, suggestion
from nsprolog.ground.values import to_python
from nsprolog.io.python import users_code
from nsprolog.io.tensors import from_array
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, make_term, struct

Index = tuple[Term, ...]
NO_TENSOR = torch.empty(0)  # stands for a layer's input until it is given
_ARRAYS = (Tensor, np.ndarray)


def as_tensor(value: Any, name: str) -> Tensor:
    """`value` as a tensor. `name` says in a message what it is."""
    if isinstance(value, Tensor):
        return value
    try:
        return from_array(value) if isinstance(value, np.ndarray) else torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        raise NetworkError(f"{name} is a {type(value).__name__}, not a tensor") from None


def fetch(sources: Mapping[str, Any], name: str, indices: Sequence[Index]) -> Tensor | list[Tensor]:
    """The tensors that a source holds at `indices`, stacked where that takes a single step."""
    source = sources.get(name)
    if isinstance(source, _ARRAYS) and _are_rows(source, indices):
        rows: Any = [index[0] for index in indices]
        if isinstance(source, Tensor):
            return source.index_select(0, torch.as_tensor(np.array(rows), device=source.device))
        return as_tensor(source[rows], f"the source {name}")
    return [_fetch_one(sources, name, index) for index in indices]


def check(sources: Mapping[str, Any], name: str, index: Index) -> None:
    """Raise an error if the source lacks `index`, reading no data where that can be avoided."""
    source = sources.get(name)
    if isinstance(source, (*_ARRAYS, Sequence)) and _are_rows(source, [index]):
        return
    if not (isinstance(source, Mapping) and len(index) == 1 and index[0] in source):
        _fetch_one(sources, name, index)


def _are_rows(source: Any, indices: Sequence[Index]) -> bool:
    sizes = source.shape if isinstance(source, _ARRAYS) else [len(source)]
    if not sizes or set(map(len, indices)) != {1}:
        return False
    (rows,) = zip(*indices)
    return set(map(type, rows)) == {int} and min(rows) >= 0 and max(rows) < sizes[0]


def _fetch_one(sources: Mapping[str, Any], name: str, index: Index) -> Tensor:
    if name not in sources:
        advice = suggestion(name, sources) or (
            f'; declare it with :- tensor({show(name)}, "FILE"). or pass it in tensors='
        )
        raise NetworkError(f"unknown tensor source {show(name)}{advice}")
    try:
        value, keys = sources[name], [to_python(part) for part in index]
        while keys:
            value, keys = _step(value, keys)
        return as_tensor(value, "it")
    except Error as error:
        term = show(struct("tensor", (make_term(name, index),)))
        raise NetworkError(f"cannot look up {term}: {error.cause}") from error.__cause__


def _step(value: Any, keys: list[Any]) -> tuple[Any, list[Any]]:
    """Index `value` with the first key, or with all of them if that is what it takes."""
    key = keys[0]
    with users_code("the source", NetworkError):
        if isinstance(value, (*_ARRAYS, Sequence)):
            if not _are_rows(value, [(key,)]):
                raise NetworkError(f"the index {key} is not one of 0 to {len(value) - 1}")
            return value[key], keys[1:]
        whole = tuple(keys) if len(keys) > 1 else key
        if not isinstance(value, Mapping) or whole in value:
            return value[whole], []
        if key in value:
            return value[key], keys[1:]
        names = [str(known) for known in value]
        near = suggestion(str(key), names) or f"; it has {', '.join(names[:5])}"
        raise NetworkError(f"the source has no entry {key}{near}")
