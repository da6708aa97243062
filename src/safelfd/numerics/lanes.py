"""Vectors of 32 numbers for Numba, so that one pass over an MDP serves 32 rewards.

A *lane* is one position of such a vector. Arithmetic and comparisons work as on scalars, and a
scalar operand is broadcast in the vector's precision. LLVM maps the vectors onto whatever SIMD
registers the machine has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from safelfd.numerics.jit import kernel as kernel
from safelfd.numerics.jit import part

LANES = 32


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _as(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    """A scalar or a vector, as a vector of the target's precision."""
    vector = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, Lanes):
        return (builder.fpext if target.dtype == types.float64 else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, target.dtype)
    one = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _define(name: Any, emit: Callable[[Any, Any, Any], Any], result: Any = None) -> None:
    """Teach Numba a binary function. The first vector operand sets the precision."""

    def common(a: Any, b: Any) -> Any:
        return a if isinstance(a, Lanes) else b if isinstance(b, Lanes) else None

    type_callable(name)(lambda _: lambda a, b: common(a, b) and (result or common(a, b)))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, target = zip(values, signature.args, strict=True), common(*signature.args)
        return emit(builder, *(_as(context, builder, value, kind, target) for value, kind in pairs))

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(name, *operands)(lower)


def maximum(a: Any, b: Any) -> Any:
    """The larger value in each lane; for kernels only."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller value in each lane; for kernels only."""


class _Mask(types.Type):
    pass


@register_model(_Mask)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Mask) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1), LANES))


for _names, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
):
    for _name in _names:
        _define(_name, lambda b, x, y, i=_instruction: getattr(b, i)(x, y, flags=["contract"]))  # type: ignore[misc]
_define(operator.gt, lambda b, x, y: b.fcmp_ordered(">", x, y), _Mask("LaneMask"))
_define(operator.eq, lambda b, x, y: b.fcmp_ordered("==", x, y), _Mask("LaneMask"))
_define(maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define(minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


def _address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(array.data, [builder.mul(index, cgutils.intp_t(width))], inbounds=True)


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the test for a negative index."""
    return array.dtype(array, index), lambda c, b, s, v: b.load(_address(c, b, s, v, 1))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of an (n, LANES) array, or one entry of a 1-D array in every lane."""
    kind = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.ndim == 1:
            value = builder.load(_address(context, builder, signature, values, 1))
            return _as(context, builder, value, array.dtype, kind)
        address = _address(context, builder, signature, values, LANES)
        pointer = context.get_value_type(kind).as_pointer()
        return builder.load(builder.bitcast(address, pointer), align=4)

    return kind(array, row), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a vector, or a scalar in every lane, to a row of an (n, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as(context, builder, values[2], signature.args[2], Lanes(array.dtype))
        address = _address(context, builder, signature, values, LANES)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)

    return types.void(array, row, value), emit


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A scalar in every lane, in the precision of an array or another vector."""
    kind = Lanes(like.dtype)
    return kind(like, value), lambda c, b, s, v: _as(c, b, v[1], s.args[1], kind)


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a comparison held, and the vector `no` elsewhere."""
    return no(mask, yes, no), lambda c, b, s, v: b.select(
        v[0], _as(c, b, v[1], s.args[1], no), v[2]
    )


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a comparison held in any lane."""
    bits = ir.IntType(LANES)
    return types.boolean(mask), lambda c, b, s, v: b.icmp_unsigned(
        "!=", b.bitcast(v[0], bits), bits(0)
    )


def _words(value: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(64), LANES), [value] * LANES)


_DOUBLES = Lanes(types.float64)
_SHIFTER = 1.5 * 2.0**52  # Adding this rounds to an integer, which lands in the lowest bits.


@intrinsic
def _power_of_two(_: Any, shifted: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.bitcast(values[0], _words(0).type), _words(1023))
        return builder.bitcast(builder.shl(biased, _words(52)), values[0].type)

    return _DOUBLES(_DOUBLES), emit


@intrinsic
def _exponent(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _words(0).type), _words(52))
        return builder.sitofp(builder.sub(biased, _words(1023)), values[0].type)

    return _DOUBLES(_DOUBLES), emit


_LOG_2 = float(np.log(2))


@part
def exp(x: Any) -> Any:
    """e^x for doubles up to 700, to a relative 1e-11. Anything below −700 counts as −700."""
    x = maximum(x, -700.0)
    shifted = x * (1 / _LOG_2) + _SHIFTER
    r = x - (shifted - _SHIFTER) * _LOG_2
    high = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    return (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * high))))) * _power_of_two(
        shifted
    )


@part
def log(x: Any) -> Any:
    """The logarithm of positive normal doubles, to an absolute 1e-15, by the series of artanh."""
    power = _exponent(x * 2**0.5)
    near_one = x * _power_of_two(_SHIFTER - power)
    s = (near_one - 1) / (near_one + 1)
    t = s * s
    high = 2 / 9 + t * (2 / 11 + t * (2 / 13 + t * (2 / 15 + t * (2 / 17))))
    return power * _LOG_2 + s * (2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * high))))


@part
def softmax(values: np.ndarray) -> Any:
    """Turn rows of logarithms into their shares, in place, and return the log of their sum."""
    top, total = filled(values, -np.inf), filled(values, 0)
    for row in range(len(values)):
        top = maximum(top, load(values, row))
    for row in range(len(values)):
        store(values, row, exp(load(values, row) - top))
        total += load(values, row)
    inverse = 1 / total
    for row in range(len(values)):
        store(values, row, load(values, row) * inverse)
    return top + log(total)


def rows(count: int, dtype: Any = np.float64) -> np.ndarray:
    """An uninitialised (count, LANES) array that starts on a cache line."""
    raw = np.empty((count + 1) * LANES, dtype)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + count * LANES].reshape(count, LANES)


def block_of(values: np.ndarray, blocks: int = 1) -> np.ndarray:
    """One row for each lane of so many blocks, evenly spaced."""
    return values[np.arange(blocks * LANES) * (len(values) - 1) // (blocks * LANES - 1)]


def to_blocks(values: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """(n, d) as (blocks, d, LANES). The last block is filled up with the last row."""
    if spare := -len(values) % LANES:
        values = np.concatenate([values, values[-1:].repeat(spare, axis=0)])
    return values.reshape(-1, LANES, values.shape[1]).transpose(0, 2, 1).astype(dtype, order="C")


def from_blocks(blocks: np.ndarray, count: int) -> np.ndarray:
    """The first `count` rows back from (blocks, d, LANES)."""
    return blocks.transpose(0, 2, 1).reshape(len(blocks) * LANES, blocks.shape[1])[:count]
