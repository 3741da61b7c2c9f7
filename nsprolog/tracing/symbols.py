"""Tensors that record what is done to them.

A symbol's entries are node numbers. So torch itself reshapes, slices and joins symbols, and only
arithmetic needs a rule here. Rules work on arrays of those numbers.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsprolog.tracing import opcodes as op
from nsprolog.tracing.expressions import ONE, ZERO, Expressions, Untraceable

Nodes: TypeAlias = NDArray[Any]

recording: ContextVar[Expressions] = ContextVar("recording")

_MOVES = """__get__ __getitem__ __iter__ __len__ chunk dim expand expand_as flatten numel reshape
    size split squeeze unbind unflatten unsqueeze view""".split()
_JOINS = "broadcast_tensors", "cat", "stack"
# A matrix is halved this often, which brings any that has a finite exponential within the series.
_HALVINGS, _SERIES_TERMS = 12, 9


class Symbol(Tensor):
    """A tensor of the nodes that `recording` holds."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name in _JOINS:
            parts = [symbol(nodes_of(x)) for x in (args if name == _JOINS[0] else args[0])]
            args = parts if name == _JOINS[0] else (parts, *args[1:])
        # The nodes 0 and 1 are those numbers.
        if name in _MOVES or name in _JOINS or (name == "pad" and kwargs["value"] in (None, 0, 1)):
            return super().__torch_function__(func, types, args, kwargs)
        if name in ("to", "as_tensor"):
            return args[0]
        if (rule := _RULES.get(name.strip("_"))) is None:
            raise Untraceable(name)
        result = symbol(
            rule(*map(_unwrapped, args), **{k: _unwrapped(v) for k, v in kwargs.items()})
        )
        if name.endswith("_") and not name.endswith("__"):
            return super().__torch_function__(Tensor.copy_, types, (args[0], result))
        return result


def seldom(condition: Tensor) -> Tensor:
    """Marks a condition that is often false in many adjacent rows, before `where` picks by it.

    A traced function then skips the work for the side that no row picks.
    """
    if isinstance(condition, Symbol):
        graph = recording.get()
        graph.guards.update(x for x in nodes_of(condition).flat if graph.varies[x])
    return condition


def symbol(nodes: Any) -> Tensor:
    """The symbol of an array of nodes."""
    return torch.from_numpy(np.array(nodes, np.float64)).as_subclass(Symbol)


def nodes_of(value: Any) -> Nodes:
    """The nodes of a symbol, of a tensor of constants, or of a number."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Symbol):
        with torch._C.DisableTorchFunctionSubclass():
            return value.numpy().astype(np.int64).astype(object)
    numbers = value.tolist() if isinstance(value, Tensor) else value
    return np.asarray(np.frompyfunc(recording.get().number, 1, 1)(numbers), object)


def _unwrapped(value: Any) -> Any:
    return nodes_of(value) if isinstance(value, Tensor) else value


def _each(method: Callable[..., int]) -> Callable[..., Nodes]:
    """A rule that applies ``method(graph, *nodes)`` to each entry."""

    def rule(*operands: Any) -> Nodes:
        entrywise = np.frompyfunc(partial(method, recording.get()), len(operands), 1)
        return np.asarray(entrywise(*map(nodes_of, operands)), object)

    return rule


def _instruction(code: int) -> Callable[..., Nodes]:
    return _each(lambda graph, *operands: graph.apply(code, *operands))


def _along(method: Callable[[Expressions, list[int]], int]) -> Callable[..., Nodes]:
    """A rule that reduces an axis by ``method(graph, nodes)``."""

    def rule(x: Nodes, dim: int, keepdim: bool = False) -> Nodes:
        rows, graph = np.moveaxis(x, dim, -1), recording.get()
        made = [method(graph, row) for row in rows.reshape(-1, rows.shape[-1]).tolist()]
        result = np.array(made, object).reshape(rows.shape[:-1])
        return np.expand_dims(result, dim) if keepdim else result

    return rule


_add, _sub, _mul = _each(Expressions.add), _each(Expressions.sub), _each(Expressions.mul)
_div, _where = _each(Expressions.div), _each(Expressions.where)
_exp, _log, _abs = _instruction(op.EXP), _instruction(op.LOG), _instruction(op.ABS)
_less, _equal, _sqrt = _instruction(op.LESS), _instruction(op.EQUAL), _instruction(op.SQRT)
_detach = _each(lambda graph, x: graph.with_partials(x, []))
_any = _along(lambda graph, row: reduce(lambda a, b: graph.where(a, ONE, b), row))


@_along
def _sum(graph: Expressions, row: list[int]) -> int:
    are_products = (graph.nodes[x][0] == op.MUL for x in row)
    return graph.dot(
        (graph.nodes[x][1], graph.nodes[x][2]) if is_product else (x, ONE)
        for x, is_product in zip(row, are_products)
    )


@_along
def _amax(graph: Expressions, row: list[int]) -> int:
    """As in torch, equal entries share the gradient."""
    top = reduce(lambda a, b: graph.where(graph.apply(op.LESS, a, b), b, a), row)
    ties = [graph.apply(op.EQUAL, x, top) for x in row]
    share = graph.div(ONE, reduce(graph.add, ties))
    return graph.with_partials(top, [(x, graph.mul(tie, share)) for x, tie in zip(row, ties)])


def _addmm(bias: Any, a: Nodes, b: Nodes) -> Nodes:
    if b.ndim == 1:
        return _addmm(bias, a, b[:, None])[..., 0]
    graph, columns = recording.get(), b.T.tolist()
    shape = *a.shape[:-1], len(columns)
    biases = iter(np.broadcast_to(nodes_of(bias), shape).flat)
    rows = a.reshape(math.prod(shape[:-1]), len(b)).tolist()
    made = [graph.dot([*zip(row, col), (next(biases), ONE)]) for row in rows for col in columns]
    return np.array(made, object).reshape(shape)


def _gather(x: Nodes, dim: int, index: Nodes) -> Nodes:
    """A sum in which one entry counts, so the entries must be finite."""
    x, index = np.moveaxis(x, dim, -1)[..., None, :], np.moveaxis(index, dim, -1)[..., None]
    is_picked = _equal(index, list(range(x.shape[-1])))
    return np.moveaxis(_sum(_mul(x, is_picked), -1), -1, dim)


def _cumsum(x: Nodes, dim: int) -> Nodes:
    return np.frompyfunc(recording.get().add, 2, 1).accumulate(x, dim)


def _clamp(x: Nodes, min: Any = None, max: Any = None) -> Nodes:
    x = x if min is None else _where(_less(x, min), min, x)
    return x if max is None else _where(_less(max, x), max, x)


def _nan_to_num(x: Nodes, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Nodes:
    largest = np.finfo(np.float64).max
    x = x if math.isnan(nan) else _where(_equal(x, x), x, nan)
    x = _where(_equal(x, math.inf), largest if posinf is None else posinf, x)
    return _where(_equal(x, -math.inf), -largest if neginf is None else neginf, x)


def _asinh(x: Nodes) -> Nodes:
    root = _sqrt(_add(_mul(x, x), 1))
    value = _mul(_log(_add(_abs(x), root)), _instruction(op.SIGN)(x))
    with_slope = _each(lambda graph, y, x, slope: graph.with_partials(y, [(x, slope)]))
    return with_slope(value, x, _div(1, root))


def _log_softmax(x: Nodes, dim: int) -> Nodes:
    x = _sub(x, _detach(_amax(x, dim, True)))
    return _sub(x, _log(_sum(_exp(x), dim, True)))


def _matrix_exp(x: Nodes) -> Nodes:
    """By scaling and squaring. The identity is kept apart, which spares the rounding."""
    small = rest = _mul(x, 0.5**_HALVINGS)
    for term in range(_SERIES_TERMS, 1, -1):
        rest = _addmm(small, _div(small, term), rest)
    for _ in range(_HALVINGS):
        rest = _addmm(_mul(rest, 2), rest, rest)
    return _add(rest, np.eye(len(x)).tolist())


def _solve_lower(matrix: Nodes, sides: Nodes, upper: bool) -> Nodes:
    if upper:
        raise Untraceable
    solved = np.full(sides.shape, ZERO, object)
    for at, row in enumerate(matrix):
        solved[at] = _div(_sub(sides[at], _addmm(0, row, solved)), row[at])
    return solved


_RULES: dict[str, Callable[..., Nodes]] = {
    "abs": _abs,
    "add": _add,
    "addcmul": lambda x, a, b: _add(x, _mul(a, b)),
    "addmm": _addmm,
    "all": _along(lambda graph, row: reduce(graph.mul, row)),
    "amax": _amax,
    "and": _mul,
    "any": _any,
    "asinh": _asinh,
    "clamp": _clamp,
    "cumsum": _cumsum,
    "detach": _detach,
    "div": _div,
    "eq": _equal,
    "exp": _exp,
    "gather": _gather,
    "gt": lambda a, b: _less(b, a),
    "isinf": lambda x: _equal(_abs(x), math.inf),
    "isneginf": lambda x: _equal(x, -math.inf),
    "lerp": lambda a, b, share: _add(a, _mul(_sub(b, a), share)),
    "linalg_solve_triangular": _solve_lower,
    "linear": lambda x, weight, bias: _addmm(bias, x, weight.T),
    "log": _log,
    "log_softmax": _log_softmax,
    "lt": _less,
    "masked_fill": lambda x, mask, value: _where(mask, value, x),
    "matmul": partial(_addmm, 0),
    "matrix_exp": _matrix_exp,
    "mul": _mul,
    "nan_to_num": _nan_to_num,
    "neg": _each(Expressions.negative),
    "rdiv": lambda a, b: _div(b, a),
    "rsub": lambda a, b: _sub(b, a),
    "sign": _instruction(op.SIGN),
    "softmax": lambda x, dim: _exp(_log_softmax(x, dim)),
    "sqrt": _sqrt,
    "square": lambda x: _mul(x, x),
    "sub": _sub,
    "sum": _sum,
    "tanh": _instruction(op.TANH),
    "where": _where,
}
