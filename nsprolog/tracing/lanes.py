"""Short vectors of float64 for numba, with one lane per example.

Left to itself, numba runs a loop over a few examples with checks at each start and with its sums
in memory, which is twice as slow. With these types a kernel reads as scalar code, and LLVM
picks whatever vector instructions the machine has.

`Lanes` have arithmetic and comparisons, also with plain floats. `rows` views a 2-D array as a
list of them. All of this works only inside compiled functions.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # its own annotations describe the definition, not the call
_DOUBLE, _INTEGER = ir.DoubleType(), ir.IntType(64)


class _Wide(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"{type(self).__name__}{width}")


class Lanes(_Wide):
    """`width` floats."""


class Mask(_Wide):
    """`width` truth values, from a comparison."""


class Rows(_Wide):
    """`width` adjacent columns of an array, whose rows are `Lanes`."""


class PackedRows(Rows):
    """`Rows` with nothing between them, which saves a multiplication on each access."""


def _model(kind: type[_Wide], llvm_type: Callable[[int], ir.Type]) -> None:
    @register_model(kind)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, wide: _Wide) -> None:
            super().__init__(manager, wide, llvm_type(wide.width))


_model(Lanes, lambda width: ir.VectorType(_DOUBLE, width))
_model(Mask, lambda width: ir.VectorType(ir.IntType(1), width))
_model(Rows, lambda width: ir.LiteralStructType([_DOUBLE.as_pointer(), _INTEGER]))
_model(PackedRows, lambda width: ir.LiteralStructType([_DOUBLE.as_pointer(), _INTEGER]))


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """`value` as a vector; a number is put in every lane."""
    if isinstance(kind, Lanes):
        return value
    number = context.cast(builder, value, kind, types.float64)
    vector = ir.Constant(ir.VectorType(_DOUBLE, width), ir.Undefined)
    vector = builder.insert_element(vector, number, _INTEGER(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), width)(None))


def _binary(function: Any, result: type[_Wide], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Define `function` for two `Lanes`, or for one and a number."""

    @type_callable(function)
    def typing(_: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            lanes = a if isinstance(a, Lanes) else b
            return result(lanes.width) if isinstance(lanes, Lanes) else None

        return typer

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    @lower_builtin(function, types.Number, Lanes)
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, typed = signature.return_type.width, zip(values, signature.args)
        return emit(builder, *(_spread(context, builder, *pair, width) for pair in typed))


def _arithmetic(name: str, *functions: Any) -> None:
    for function in functions:
        _binary(
            function, Lanes, lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])
        )


def _comparison(function: Any, sign: str) -> None:
    compare = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    _binary(function, Mask, lambda builder, a, b: getattr(builder, compare)(sign, a, b))


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)
_comparison(operator.lt, "<")
_comparison(operator.gt, ">")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")


def _view(kind: type[Rows]) -> Any:
    """``view(array, column, lanes)``: as many columns of a C array as the tuple `lanes` is long.

    A view does not keep the array alive, and checks no bounds.
    """

    @intrinsic
    def view(_: Any, array: Any, column: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            fields = context.make_array(array)(context, builder, values[0])
            start = builder.gep(fields.data, [values[1]])
            stride = builder.extract_value(fields.shape, 1)
            return cgutils.make_anonymous_struct(builder, [start, stride])

        return kind(lanes.count)(array, types.intp, lanes), emit

    return view


rows, packed_rows = _view(Rows), _view(PackedRows)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start, stride = (builder.extract_value(values[0], field) for field in (0, 1))
    if isinstance(signature.args[0], PackedRows):
        stride = _INTEGER(signature.args[0].width)
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    vector = ir.VectorType(_DOUBLE, signature.args[0].width)
    return builder.bitcast(builder.gep(start, [builder.mul(row, stride)]), vector.as_pointer())


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda view, row: Lanes(view.width) if isinstance(view, Rows) else None


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda view, row, value: types.none if isinstance(view, Rows) else None


@lower_builtin(operator.getitem, Rows, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=8)


@lower_builtin(operator.setitem, Rows, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = _spread(context, builder, values[2], signature.args[2], signature.args[0].width)
    builder.store(vector, _address(context, builder, signature, values), align=8)
    return context.get_dummy_value()


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """`number` in as many lanes as `like` has."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], number, like.width)

    return Lanes(like.width)(like, number), emit


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `mask` holds, and `no` in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], (yes, no))
        return builder.select(
            values[0], *(_spread(context, builder, *s, mask.width) for s in sides)
        )

    return Lanes(mask.width)(mask, yes, no), emit


@intrinsic
def anywhere(_: Any, mask: Any) -> Any:
    """Whether `mask` holds in some lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """The sum over the lanes, whose number is a power of two."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, width = values[0], lanes.width
        while width := width // 2:
            picks = (
                ir.VectorType(ir.IntType(32), width)([*range(at, at + width)]) for at in (0, width)
            )
            halves = (builder.shuffle_vector(vector, vector, pick) for pick in picks)
            vector = builder.fadd(*halves, flags=["contract"])
        return builder.extract_element(vector, _INTEGER(0))

    return types.float64(lanes), emit


@intrinsic
def square_root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = (
            ir.FunctionType(values[0].type, [values[0].type]),
            f"llvm.sqrt.v{lanes.width}f64",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return lanes(lanes), emit


def _on_bits(*steps: tuple[str, int]) -> Any:
    """A function of `Lanes` that applies integer instructions to each float's bits."""

    @intrinsic
    def function(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            integers = ir.VectorType(_INTEGER, lanes.width)
            bits = builder.bitcast(values[0], integers)
            for instruction, operand in steps:
                bits = getattr(builder, instruction)(bits, integers([operand] * lanes.width))
            return builder.bitcast(bits, values[0].type)

        return lanes(lanes), emit

    return function


magnitude = _on_bits(("and_", 2**63 - 1))
# The magnitude less one bit. For 0 that is NaN, which a comparison passes over.
nonzero_magnitude = _on_bits(("and_", 2**63 - 1), ("sub", 1))
# A whole number plus 2^52 has that number in its low bits, which shift to and from the exponent's.
low_bits_to_exponent = _on_bits(("shl", 52))
exponent_to_low_bits = _on_bits(("lshr", 52), ("and_", 2047), ("or_", (1023 + 52) << 52))
