"""The ``network``, ``tensor`` and ``embedding`` directives of a program."""

import copy
import logging
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from nsprolog.errors import Error, NetworkError, suggestion
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import to_python
from nsprolog.io.inputs import note_input
from nsprolog.io.python import load_object, note_code, users_code
from nsprolog.io.sparse import with_layouts_of, with_sparse_joined
from nsprolog.io.tensors import load_tensors
from nsprolog.model.networks import Elements, Logits
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import (
    NIL,
    String,
    Struct,
    Term,
    Var,
    arguments,
    is_ground,
    one_or_many,
    subterms,
)

_WRAPPERS = {"logits": Logits, "elements": Elements}
_CONSTANTS = {"true": True, "false": False, "none": None}


def networks(theory: Theory, given: Collection[str]) -> dict[str, Any]:
    """Build the declared networks, except those that the caller gives."""
    return _declared(theory, "network", given, _network)


def tensors(theory: Theory, given: Collection[str]) -> dict[str, Any]:
    """Load the declared tensor sources, except those that the caller gives."""
    return _declared(theory, "tensor", given, _tensors)


def embeddings(theory: Theory, default: int | None) -> list[tuple[Term, int]]:
    """Each term or pattern that has an embedding, with its size. `default` is for all others."""
    stated = [(arguments(term, "embedding", 2), position) for term, position in theory.declarations]
    if default is not None:
        stated.append(((Var(), default), None))
    found = []
    for parts, position in stated:
        if parts:
            terms, size = parts
            if type(size) is not int or not 0 < size <= 1_000_000:
                cause = f"an embedding's size is a number from 1 to 1,000,000, not {show(size)}"
                raise NetworkError(cause, position)
            found += [(item, size) for item in one_or_many(terms)]
    return found


def _declared(
    theory: Theory, kind: str, given: Collection[str], build: Callable[..., Any]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for term, position in theory.declarations:
        if type(term) is not Struct or term.name != kind:
            continue
        name, *details = term.args
        try:
            if type(name) is not str or not is_ground(term):
                raise NetworkError(f"a {kind} declaration starts with a name and has no variables")
            if name in found:
                raise NetworkError(f"the {kind} {show(name)} is declared twice")
            if name not in given:
                found[name] = build(theory, *details)
        except Error as error:
            raise error.at(position) from error.__cause__
    for name in given:
        if (hint := suggestion(str(name), found)) and not _mentions(theory, name):
            cause = f"the program never names the {kind} {name}, which was given{hint}"
            if kind == "network":
                raise NetworkError(cause)
            logging.getLogger(__name__).warning("%s", cause)  # a goal may yet name it
    return found


def _mentions(theory: Theory, name: str) -> bool:
    terms = [term for term, _ in theory.declarations]
    terms += [term for x in theory.clauses for term in (*x.heads, *x.weights, x.body)]
    return any(getattr(part, "name", part) == name for term in terms for part in subterms(term))


def _text(term: Term) -> str:
    if isinstance(term, String):
        return term.text
    if type(term) is not str:
        raise NetworkError(f"expected a name in quotes, not {show(term)}")
    return term


def _tensors(theory: Theory, path: Term) -> Any:
    return load_tensors(theory.directory / _text(path))


def _network(theory: Theory, origin: Term, options: Term = NIL) -> Any:
    if not (parts := arguments(origin, ":", 2)):
        raise NetworkError(f"expected \"file.py\":'ClassName', not {show(origin)}")
    network = _construct(theory, _text(parts[0]), parts[1])
    wrapper = None
    for option in one_or_many(options):
        if path := arguments(option, "weights", 1):
            _load_weights(network, _tensors(theory, path[0]), _text(path[0]))
            note_input(file := theory.directory / _text(path[0]), file.read_bytes())
        elif option in _WRAPPERS and wrapper is None:
            wrapper = _WRAPPERS[str(option)]
        else:
            raise NetworkError(
                f"a network's options are weights(File) and one of logits and elements, "
                f"not {show(option)}{suggestion(show(option), {*_WRAPPERS} - {option})}"
            )
    return network if wrapper is None else wrapper(network)


def _construct(theory: Theory, home: str, call: Term) -> nn.Module:
    name, parts = (call.name, call.args) if type(call) is Struct else (_text(call), ())
    if home.endswith(".py"):
        maker = load_object(theory.directory / home, name, theory.allow_python)
    elif not theory.allow_python:
        raise NetworkError(f"{home} is Python code, and loading Python is switched off")
    else:
        with users_code(f"importing {name} from {home}", NetworkError):
            maker = getattr(module := import_module(home), name)
        if (file := getattr(module, "__file__", None)) and not file.startswith(sys.prefix):
            note_code(Path(file))
    if isinstance(maker, nn.Module) and not parts:
        return copy.deepcopy(maker)  # the file runs once, but each model trains its own
    pairs = [arguments(part, "=", 2) for part in parts]
    positional = [_value(part) for part, pair in zip(parts, pairs) if not pair]
    named = {_text(pair[0]): _value(pair[1]) for pair in pairs if pair}
    with users_code(f"building {name}", NetworkError):
        network = maker(*positional, **named)
    if not isinstance(network, nn.Module):
        raise NetworkError(f"{name} gives a {type(network).__name__}, not a torch.nn.Module")
    return network


def _value(term: Term) -> Any:
    return _CONSTANTS[str(term)] if term in _CONSTANTS else to_python(term)


def _load_weights(network: nn.Module, state: Any, file: str) -> None:
    if isinstance(state, dict):
        state = state.get("model_state_dict", state)  # as DeepProbLog saves a network
    if not isinstance(state, dict) or not all(isinstance(v, Tensor) for v in state.values()):
        raise NetworkError(f"{file} does not hold a state_dict")
    state = with_layouts_of(network, with_sparse_joined(state))
    # safetensors keeps tied weights under only one of their names.
    own = network.state_dict(keep_vars=True)
    stored = {id(own[name]): value for name, value in state.items() if name in own}
    state = {name: stored[id(x)] for name, x in own.items() if id(x) in stored} | state
    try:
        network.load_state_dict(state)
    except RuntimeError as fault:
        reasons = " ".join(str(fault).split("\n", 1)[-1].split())
        raise NetworkError(f"the weights in {file} do not fit the network: {reasons}") from None
