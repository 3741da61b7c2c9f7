"""`Bits`: one truth value in each of 1,024 worlds, which numba keeps in vector registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WORDS = 16
WORLDS = 64 * WORDS

intrinsic: Any = extending.intrinsic  # whose results are called without their first parameter
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class Bits(types.Type):
    """The numba type of `WORDS` machine words."""


BITS = Bits("Bits")


@register_model(Bits)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """`Bits` as they are, or an integer in every word."""
    if kind == BITS:
        return value
    word = context.cast(builder, value, kind, types.int64)
    first = builder.insert_element(ir.Constant(_VECTOR, None), word, ir.IntType(32)(0))
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), WORDS), None)
    return builder.shuffle_vector(first, first, everywhere)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, value: Any) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WORDS}i64")
    return builder.call(function, [value])


@intrinsic
def full(_typing: Any, word: Any) -> Any:
    """`word` in every word: 0 is false in all worlds, and -1 is true in all."""
    return BITS(word), lambda context, builder, _, args: _vector(context, builder, args[0], word)


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    """The words of a contiguous array from `offset` on."""
    return BITS(array, offset), lambda *site: site[1].load(_address(*site), align=8)


@intrinsic
def store(_typing: Any, array: Any, offset: Any, bits: Any) -> Any:
    """The opposite of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, offset, bits), generate


@intrinsic
def anywhere(_typing: Any, bits: Any) -> Any:
    """Whether it is true in some world."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        union = _call(builder, "vector.reduce.or", _WORD, args[0])
        return builder.icmp_unsigned("!=", union, _WORD(0))

    return types.boolean(bits), generate


@intrinsic
def count(_typing: Any, bits: Any) -> Any:
    """The number of worlds in which it is true."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.add", _WORD, _call(builder, "ctpop", _VECTOR, args[0]))

    return types.int64(bits), generate


@intrinsic
def trailing_zeros(_typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set in one word."""
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Give `Bits` an operator that works word by word. Its right side may be an integer."""

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], _vector(context, builder, args[1], right))

        return BITS(left, right), generate

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if left == BITS else None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.add, "add")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
