"""Digests of all that a model and its examples were loaded from."""

import hashlib
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from nsprolog.errors import Error
from nsprolog.io.sparse import with_sparse_split
from nsprolog.model import Model
from nsprolog.model.sharing.definitions import Definitions

START = "Python code, weight files or starting checkpoint"
EXAMPLES = "examples"


def program_digest(model: Model) -> str:
    """Of the clauses, facts and directives, wherever they came from."""
    model.ready([])  # directives may add clauses
    return digest_of(Definitions(model.theory).text())


def clause_digest(model: Model) -> str:
    """Of the clauses' text. It is all that a checkpoint of nsprolog 0.1.0 knows of its program."""
    sentences = [clause.sentence for clause in model.theory.clauses if clause.sentence]
    texts = [s.position.source.text[s.position.offset : s.end] for s in sentences]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def run_digests(model: Model, examples: list[str]) -> dict[str, str]:
    """Of all that a run starts from, by the words for each part. `examples` are digests too."""
    files = (model.theory.inputs | model.inputs).values()
    layers = re.sub(r"0x[0-9a-fA-F]+", "", repr(model.networks))
    return {
        "clauses, facts or directives": program_digest(model),
        "Python predicates": digest_of([*map(_source, Definitions(model.theory).functions())]),
        START: digest_of(sorted(filter(None, files))),
        "networks": digest_of([layers, str(model.networks.returns)]),
        "tensors": digest_of(model.tensors),
        EXAMPLES: digest_of(examples),
    }


def _source(function: Any) -> str:
    with suppress(OSError, TypeError):  # it is compiled, or was typed at a prompt
        return inspect.getsource(function)
    return ""


def digest_of(value: Any) -> str:
    """Of texts, numbers and tensors, and of lists and dictionaries of them."""
    digest = hashlib.sha256()
    _feed(digest, value)
    return digest.hexdigest()[:16]


def _feed(digest: Any, value: Any) -> None:
    """Add a value by its contents. Of a user's own kind of source, only the length is known."""
    if isinstance(value, str | bytes | int | float | np.generic | None):
        digest.update(f"{value!r},".encode())
    elif isinstance(value, torch.Tensor):
        for part in with_sparse_split({"": value.detach().cpu()}).values():
            digest.update(f"{part.dtype}{part.shape}".encode())
            if part.numel():
                digest.update(part.contiguous().view(-1).view(torch.uint8).numpy().data)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    elif isinstance(value, list | tuple | np.ndarray):
        for item in len(value), *value:
            _feed(digest, item)
    elif isinstance(value, dict) or _is_from_a_file(value):
        for key in sorted(value, key=str):
            with suppress(Error):  # it is reported if a goal needs the entry
                _feed(digest, [str(key), value[key]])
    elif hasattr(value, "__len__"):
        _feed(digest, len(value))


def _is_from_a_file(source: Any) -> bool:
    return isinstance(source, Mapping) and type(source).__module__.startswith("nsprolog.")
