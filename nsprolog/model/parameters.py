"""The parameters that a program itself brings: ``t(_)`` weights and embeddings."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import torch
from torch import Tensor, nn

from nsprolog.errors import NetworkError, SemiringError, TrainingError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Learnable, needs_tensors, parse_weight, term_of
from nsprolog.lfi.instances import (
    LearnedWeights,
    clause_name,
    numbered,
    shared_instance,
    written_choice,
)
from nsprolog.semirings.numerics import widest_dtype, with_remainder
from nsprolog.semirings.weighting import Weighting
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import (
    Struct,
    Term,
    Var,
    is_ground,
    make_list,
    split_list,
)

# Ends the key of a clause's stored start for all instances that have no parameter yet.
UNSEEN = "[]"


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

    def existing(self, key: str, start: Callable[[], Tensor]) -> Tensor:
        """A parameter, or outside training the starting value of one that does not exist."""
        if key in self:
            return self[key]
        if self.training and torch.is_grad_enabled():
            raise TrainingError(
                f"the parameter {key} does not exist yet, so no optimiser would train it; "
                "call model.prepare(goals) before making the optimiser"
            )
        return start().to(self.like)

    def accepts(self, key: str) -> bool:
        """Whether a saved parameter that the table lacks may belong in it."""
        return True

    def _apply(self, convert: Any, recurse: bool = True) -> Any:
        """Narrow to float32 on the way to a device that has no float64."""
        device = convert(self.like.float()).device
        if self.like.dtype == torch.float64 != widest_dtype(device):
            super()._apply(Tensor.float)
        return super()._apply(convert, recurse)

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


class Layout(NamedTuple):
    """How one parameter gives the weights of a choice, some of whose heads may be `fixed`.

    Where the weighting learns shares, the parameter holds logits, which share out what the fixed
    heads leave. Otherwise it holds the weights.
    """

    fixed: tuple[float | None, ...]
    start: tuple[float, ...]
    none: bool

    @classmethod
    def of(cls, choice: Choice, weighting: Weighting) -> "Layout":
        """The layout for a choice with some ``t(...)`` weights."""
        if mixed := next(filter(needs_tensors, choice.weights), None):
            written = show(term_of(mixed))
            raise SemiringError(f"a disjunction cannot mix t(...) with the weight {written}")
        numbers, none = weighting.outcome_weights(choice), weighting.has_none(choice)
        fixed = [None if isinstance(w, Learnable) else x for w, x in zip(choice.weights, numbers)]
        start = [number for number, is_fixed in zip(numbers, fixed) if is_fixed is None]
        if weighting.learns_shares:  # the fixed heads may leave nothing to share
            start = [math.log(x / (numbers[-1] if none else 1)) if x else 0.0 for x in start]
        return cls(tuple(fixed), tuple(start), none)

    def start_tensor(self) -> Tensor:
        """The parameter's first value."""
        return torch.tensor(self.start, dtype=torch.float64)


def learned_weights(parameters: Tensor, layouts: Sequence[Layout], weighting: Weighting) -> Tensor:
    """The weights [layouts, outcomes] for stacked parameters whose layouts fix the same heads."""
    first, weights = layouts[0], parameters
    has_share = first.none and weighting.learns_shares
    if weighting.learns_shares:
        weights = nn.functional.pad(parameters, (0, int(has_share))).softmax(-1)
    if len(first.start) < len(first.fixed):
        rows = [[number or 0.0 for number in each.fixed] + [0.0] * has_share for each in layouts]
        fixed = parameters.new_tensor(rows)
        if weighting.learns_shares:
            weights = weights * (1 - fixed.sum(-1, keepdim=True)).clamp(min=0)
        learned = [number is None for number in first.fixed] + [True] * has_share
        weights = fixed.masked_scatter(fixed.new_tensor(learned, dtype=torch.bool), weights)
    return with_remainder(weights, weighting) if first.none > has_share else weights


class Weights(Parameters):
    """One parameter for each clause with ``t(...)`` weights, or for each instance of it.

    A key is made from the clause's text without its weights, so it outlives edits elsewhere.
    """

    def __init__(self, clauses: Sequence[Clause], weighting: Weighting) -> None:
        super().__init__(torch.float64)
        self._weighting = weighting
        self._clauses: dict[str, Clause] = {}
        self._keys: dict[int, str] = {}
        self._layouts: dict[str, Layout] = {}
        for clause in clauses:
            if any(type(w) is Var or type(parse_weight(w)) is Learnable for w in clause.weights):
                key = clause_name(clause)
                while key in self._clauses:
                    key += "+"
                self._clauses[key], self._keys[clause.number] = clause, key

    def key(self, choice: Choice) -> str:
        """The key of the parameter behind the weights of a ground instance of a clause."""
        if choice.clause not in self._keys:
            raise SemiringError("a t(...) weight must be in a clause of the program's own text")
        key = self._keys[choice.clause]
        values = shared_instance(self._clauses[key], choice)
        return key + key_of(make_list(values)) if values else key

    def clause(self, key: str) -> Clause:
        """The clause that a key belongs to."""
        return self._clauses[key.partition("[")[0]]

    def written(self) -> dict[str, str]:
        """By each clause's key, its weights as they are written, whatever its variables' names."""
        return {key: numbered(c, make_list(c.weights)) for key, c in self._clauses.items()}

    def start(self, key: str, layout: Layout) -> Tensor:
        """The first value of a key's parameter."""
        unseen = key.partition("[")[0] + UNSEEN
        return self[unseen].detach() if unseen in self else layout.start_tensor()

    def add(self, key: str, start: Tensor) -> None:
        super().add(key, start)
        self[key].requires_grad_(key != key.partition("[")[0] + UNSEEN)

    def add_layout(self, key: str, layout: Layout) -> None:
        """Record how a key's parameter is used, and make it if it is new."""
        self._layouts.setdefault(key, layout)
        if key not in self:
            self.add(key, self.start(key, layout))

    def accepts(self, key: str) -> bool:
        return key.partition("[")[0] in self._clauses

    def learned(self) -> list[LearnedWeights]:
        """The current weights for every parameter."""
        found = []
        for key in self:
            clause = self.clause(key)
            layout = self._layouts.get(key) or Layout.of(written_choice(clause), self._weighting)
            weights = learned_weights(self[key][None], [layout], self._weighting)[0]
            weights = weights[: len(clause.heads)]
            found.append(LearnedWeights(clause.number, instance_of(key), weights.tolist()))
        return found


def instance_of(key: str) -> tuple[Term, ...]:
    """The values that tell a key of `Weights` from the others of its clause."""
    _, bracket, rest = key.partition("[")
    return tuple(split_list(read_term(unquote(bracket + rest)))[0]) if bracket else ()
