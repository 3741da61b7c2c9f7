"""Keeping the meaning of stored ``t(...)`` parameters.

What a parameter's numbers say depends on its clause's weights as they are written, and on the
semiring's weighting. A checkpoint records both. Where either has changed since, the parameter is
turned into the weights that it stood for, and those into a parameter again.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from nsprolog.errors import DataError, SemiringError
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import Learnable, ground_weight, parse_weight
from nsprolog.model import Model
from nsprolog.model.parameters import UNSEEN, Layout, instance_of, learned_weights
from nsprolog.semirings.weighting import COSTS, NUMBERS, PROBABILITIES, Weighting
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Term, Var, arguments, split_list, struct, subterms

_PREFIX = "weights."
_SMALLEST_SHARE = 1e-300
_SMALLEST_REST, _ROUNDING = 1e-16, 1e-6


def weights_record(model: Model) -> dict[str, Any]:
    """What a checkpoint's header says of the ``t(...)`` parameters."""
    return {**weighting_record(model.semiring.weighting), "written": model.weights.written()}


def weighting_record(weighting: Weighting) -> dict[str, Any]:
    """The part of that record which depends on the semiring."""
    return {"shares": weighting.learns_shares, "complement": weighting.complement}


def carried_over(
    model: Model, state: Mapping[str, Tensor], record: Mapping[str, Any]
) -> dict[str, Tensor]:
    """A stored `state_dict` with the parameters that give `model` the same weights."""
    before = now = model.semiring.weighting
    if not weighting_record(now).items() <= record.items():
        before = PROBABILITIES if record["shares"] else NUMBERS if record["complement"] else COSTS
    result = dict(state)
    stored = _by_clause(key.removeprefix(_PREFIX) for key in state if key.startswith(_PREFIX))
    known = _by_clause(model.weights)
    for name, text in model.weights.written().items():
        if name not in stored:
            continue
        new = split_list(read_term(text))[0]
        old = split_list(read_term(record.get("written", {}).get(name, text)))[0]
        values = {key: result.pop(_PREFIX + key) for key in stored[name]}
        try:
            if before is not now or list(map(show, old)) != list(map(show, new)):
                layouts = _layout(old, before), _layout(new, now)
                values = {k: _converted(v, *layouts, before, now) for k, v in values.items()}
            values = _for_instances(values, name, old, new, known.get(name, []))
        except SemiringError as error:
            position = model.weights.clause(name).position
            cause = f"the stored weights of this clause cannot be kept, since {error.cause}"
            raise DataError(cause, position) from None
        result |= {_PREFIX + key: value for key, value in values.items()}
    return result


def _by_clause(keys: Any) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key in keys:
        found.setdefault(key.partition("[")[0], []).append(key)
    return found


def _layout(weights: list[Term], weighting: Weighting) -> Layout:
    if len(weights) == 1:  # all are alike, whatever they start from
        weights = [struct("t", (Var(),))]
    elif any(_is_bound(arguments(w, "t", len(getattr(w, "args", ())))[:1] or [w]) for w in weights):
        raise SemiringError("its body decides what they mean")
    return Layout.of(Choice(tuple(weights), tuple(map(ground_weight, weights))), weighting)


def _is_bound(terms: Any) -> bool:
    """Whether some terms have a variable of their clause's heads or body."""
    return any(arguments(part, "$VAR", 1) for term in terms for part in subterms(term))


def _converted(
    parameter: Tensor, old: Layout, new: Layout, before: Weighting, now: Weighting
) -> Tensor:
    is_learned = [number is None for number in new.fixed]
    if is_learned != [number is None for number in old.fixed] or len(parameter) != len(old.start):
        raise SemiringError("other heads were learned")
    if before is now and (old.fixed, old.none) == (new.fixed, new.none):
        return parameter
    weights = learned_weights(parameter.double()[None], [old], before)[0].tolist()
    heads = [weight if fixed is None else fixed for weight, fixed in zip(weights, new.fixed)]
    now.check(heads)
    learned = [weight for weight, fixed in zip(heads, new.fixed) if fixed is None]
    if now.learns_shares:
        rest = 1 - math.fsum(heads)
        if rest < -_ROUNDING or (rest > _ROUNDING and not new.none):
            raise SemiringError(f"they sum to {1 - rest:.7g}, and as it is now written to 1")
        whole = max(rest, _SMALLEST_REST) if new.none else 1
        learned = [math.log(max(weight, _SMALLEST_SHARE) / whole) for weight in learned]
    return torch.tensor(learned, dtype=parameter.dtype)


def _for_instances(
    values: dict[str, Tensor], name: str, old: list[Term], new: list[Term], known: list[str]
) -> dict[str, Tensor]:
    """A clause's parameters by their keys. One for all instances becomes the start of each."""
    starts, parts = _instance_parts(new)
    if parts and list(values) == [name] and name not in known:
        return dict.fromkeys([*known, name + UNSEEN], values[name])
    sizes = {len(instance_of(key)) for key in values} - {0}
    is_plain = all(isinstance(parse_weight(w), Learnable) or not _is_bound([w]) for w in new)
    if _instance_parts(old)[1] != parts or (is_plain and sizes - {len(parts)}):
        raise SemiringError("they were learned for other variables")
    if starts and values.keys() - {*known, name + UNSEEN} and set(known) - values.keys():
        raise SemiringError("they were learned for other starting values")
    return (
        dict.fromkeys(known, values[name + UNSEEN]) | values if name + UNSEEN in values else values
    )


def _instance_parts(weights: list[Term]) -> tuple[bool, list[str]]:
    """Whether starting values tell a clause's parameters apart, and all the terms that do."""
    parts, has_starts = [], False
    for weight in map(parse_weight, weights):
        if isinstance(weight, Learnable):
            is_bound = _is_bound(start := weight.term.args[:1])
            parts += [*start * is_bound, *weight.instance]
            has_starts |= is_bound
    return has_starts, list(dict.fromkeys(show(part) for part in parts if type(part) is not Var))
