"""The parameters that a program itself brings: ``t(_)`` weights and embeddings."""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import torch
from torch import Tensor, nn

from nsprolog.errors import NetworkError, SemiringError
from nsprolog.ground.arithmetic import evaluate
from nsprolog.ground.clauses import Clause
from nsprolog.semirings.weighting import Probabilities, Weighting, written_number
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import (
    Real,
    Struct,
    Term,
    Var,
    is_ground,
    make_list,
    split_list,
    struct,
    substitute,
    variables,
)

# A probability of exactly 0 or 1 has no finite logit, and could never move.
_SMALLEST = 1e-9


class Parameters(nn.Module):
    """Parameters under names of any spelling. Loading a state adds those that are new to it."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.like: Tensor
        self.register_buffer("like", torch.empty(0, dtype=dtype), persistent=False)

    def __contains__(self, key: str) -> bool:
        return key in self._parameters

    def __getitem__(self, key: str) -> Any:
        return self._parameters[key]

    def __iter__(self) -> Any:
        return iter(self._parameters)

    def add(self, key: str, start: Tensor) -> None:
        """Make a parameter, on the table's device."""
        with torch.inference_mode(False):
            self._parameters[key] = nn.Parameter(start.detach().to(self.like, copy=True))

    def accepts(self, key: str) -> bool:
        """Whether a saved parameter that the table lacks may belong in it."""
        return True

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, value in state.items():
            key = name[len(prefix) :]
            if name.startswith(prefix) and key not in self and self.accepts(key):
                self.add(key, value)
        super()._load_from_state_dict(state, prefix, *rest)


def key_of(term: Term) -> str:
    """A term as part of a name in a ``state_dict``, in which a full stop would start a new part."""
    return show(term, spaced=False).replace("%", "%25").replace(".", "%2E")


def seeded_noise(key: str, *shape: int) -> Tensor:
    """Normal noise that depends on the key alone, so that every process starts the same."""
    seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), device="cpu")


class Embeddings(Parameters):
    """A vector for each term that matches a declared pattern."""

    def __init__(self, declared: Sequence[tuple[Term, int]], dtype: torch.dtype) -> None:
        super().__init__(dtype)
        self._patterns = [(term, size) for term, size in declared if not is_ground(term)]
        for term, size in declared:
            if is_ground(term):
                self.add(key_of(term), seeded_noise(key_of(term), size))

    def start(self, term: Term) -> Tensor:
        """The first value of a term's embedding."""
        for pattern, size in self._patterns:
            if _matches(pattern, term):
                return seeded_noise(key_of(term), size)
        raise NetworkError(
            f"{show(term)} has no embedding; declare one with :- embedding({show(term)}, SIZE). "
            "or pass embeddings=SIZE"
        )

    def accepts(self, key: str) -> bool:
        return bool(self._patterns)


def _matches(pattern: Term, term: Term) -> bool:
    if type(pattern) is Struct and type(term) is Struct and pattern.name == term.name:
        return len(pattern.args) == len(term.args) and all(map(_matches, pattern.args, term.args))
    return type(pattern) is Var or pattern == term


def is_learnable(weight: Term) -> bool:
    """Whether a weight is ``t(Start)``, or ``t(Start, Instance...)``."""
    return type(weight) is Struct and weight.name == "t"


class Plan(NamedTuple):
    """How one parameter gives the weights of a choice, some of whose heads may be fixed.

    For probabilities the parameter holds logits, which share out what the fixed heads leave.
    """

    fixed: tuple[float | None, ...]
    start: tuple[float, ...]
    none: bool


def plan(weights: Sequence[Term], weighting: Weighting) -> Plan:
    """The plan for weights of which some are learnable. Each ``t(_)`` gets an even share.

    >>> from nsprolog.semirings import PROBABILITIES
    >>> plan([0.5, read_term("t(_)"), read_term("t(_)")], PROBABILITIES).none
    False
    """
    fixed = tuple(None if is_learnable(weight) else _number(weight) for weight in weights)
    starts = [weight.args[0] for weight in weights if is_learnable(weight)]  # type: ignore[union-attr]
    given = [None if type(start) is Var else _number(start) for start in starts]
    known = [number for number in (*fixed, *given) if number is not None]
    weighting.check(known)
    if not isinstance(weighting, Probabilities):
        return Plan(fixed, tuple(0.5 if number is None else number for number in given), True)
    blanks, room = given.count(None), max(1 - math.fsum(known), 0.0)
    none = len(given) == 1 or (not blanks and weighting.has_none(known))
    share = room / max(blanks + none, 1)
    logs = [math.log(max(share if number is None else number, _SMALLEST)) for number in given]
    reference = math.log(max(share, _SMALLEST)) if none else 0.0
    return Plan(fixed, tuple(log - reference for log in logs), none)


def _number(weight: Term) -> float:
    if type(weight) is Struct and weight.name in ("nn", "tensor", "embed", "labels"):
        raise SemiringError(f"a disjunction cannot mix t(...) with the weight {show(weight)}")
    return written_number(Real(evaluate(weight)) if type(weight) is Struct else weight)


def planned_weights(parameters: Tensor, plans: Sequence[Plan], weighting: Weighting) -> Tensor:
    """The weights ``[plans, heads]`` for stacked parameters whose plans fix the same heads."""
    first, weights = plans[0], parameters
    if isinstance(weighting, Probabilities):
        padded = nn.functional.pad(parameters, (0, int(first.none)))
        weights = padded.softmax(-1)[:, : len(first.start)]
    if len(first.start) == len(first.fixed):
        return weights
    fixed = parameters.new_tensor([[number or 0.0 for number in plan.fixed] for plan in plans])
    if isinstance(weighting, Probabilities):
        weights = weights * (1 - fixed.sum(-1, keepdim=True)).clamp(min=0)
    learned = fixed.new_tensor([number is None for number in first.fixed], dtype=torch.bool)
    return fixed.masked_scatter(learned, weights)


class LearnedWeights(NamedTuple):
    """The current weights of a clause's heads, for one instance of a ``t(_, X)`` or for all."""

    clause: int
    instance: tuple[Term, ...]
    weights: list[float]


class Weights(Parameters):
    """One parameter for each clause with ``t(...)`` weights, or for each instance of it.

    A key is made from the clause's text without its weights, so it outlives edits elsewhere.
    """

    def __init__(self, clauses: Sequence[Clause], weighting: Weighting) -> None:
        super().__init__(torch.float64)
        self._weighting = weighting
        self._clauses: dict[str, Clause] = {}
        self._keys: dict[int, str] = {}
        self._plans: dict[str, Plan] = {}
        for clause in clauses:
            if any(is_learnable(weight) or type(weight) is Var for weight in clause.weights):
                key = _clause_key(clause)
                while key in self._clauses:
                    key += "+"
                self._clauses[key], self._keys[clause.number] = clause, key

    def key(self, clause: int, weights: Sequence[Term]) -> str:
        """The key of the parameter behind the weights of a ground instance of a clause."""
        if clause not in self._keys:
            raise SemiringError("a t(...) weight must be in a clause of the program's own text")
        key = self._keys[clause]
        instance: dict[Term, Term] = {}
        for written, weight in zip(self._clauses[key].weights, weights):
            if type(written) is Var and is_learnable(weight):
                written = weight
                instance[weight] = weight.args[0]  # type: ignore[union-attr]
            if type(written) is Struct and type(weight) is Struct and is_learnable(weight):
                if not is_ground(written.args[0]):
                    instance[written.args[0]] = weight.args[0]
                instance.update(zip(written.args[1:], weight.args[1:]))
        values = [value for value in instance.values() if type(value) is not Var]
        return key + key_of(make_list(values)) if values else key

    def add_plan(self, key: str, plan: Plan) -> None:
        """Record how a key's parameter is used, and make it if it is new."""
        self._plans.setdefault(key, plan)
        if key not in self:
            self.add(key, torch.tensor(plan.start, dtype=torch.float64))

    def accepts(self, key: str) -> bool:
        return key.partition("[")[0] in self._clauses

    def learned(self) -> list[LearnedWeights]:
        """The current weights for every parameter."""
        found = []
        for key in self:
            name, bracket, rest = key.partition("[")
            clause = self._clauses[name]
            instance = split_list(read_term(unquote(bracket + rest)))[0] if bracket else []
            plans = [self._plans.get(key) or plan(clause.weights, self._weighting)]
            weights = planned_weights(self[key][None], plans, self._weighting)[0]
            found.append(LearnedWeights(clause.number, tuple(instance), weights.tolist()))
        return found


def _clause_key(clause: Clause) -> str:
    whole = make_list([*clause.heads, clause.body])
    numbers = {variable: struct("$VAR", (n,)) for n, variable in enumerate(variables(whole))}
    text = show(substitute(whole, numbers.__getitem__))
    name = re.sub(r"\W", "", show(clause.heads[0]).partition("(")[0])
    return f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
