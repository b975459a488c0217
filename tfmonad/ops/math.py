"""Arithmetic and rounding, element by element. Operands broadcast as in NumPy."""

from __future__ import annotations

from collections.abc import Iterable

from tfmonad.graph import tensor
from tfmonad.graph.tensor import (
    AnyTensor,
    Tensor,
    apply,
    convert,
    convert_together,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
    inexact,
    listed,
)


def add(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x + y``. Strings are joined.

    >>> tm.evaluate(ops.add([1, 2], 10))
    array([11, 12], dtype=int32)
    """
    if not isinstance(x, Tensor):
        x, y = convert_together(x, y)
    return apply("AddV2" if x.dtype.kind == "u" else "Add", x, y, name=name)


def add_n(inputs: Iterable[Operand[T]], name: str | None = None) -> Result[T]:
    """The sum of any number of tensors of one shape, in one node.

    >>> tm.evaluate(ops.add_n([1, 2, 3]))
    np.int32(6)
    """
    return apply("AddN", listed("add_n", inputs), name=name)


def divide(x: Operand[T], y: Operand[T], name: str | None = None) -> AnyTensor:
    """``x / y``. Integers give floats.

    >>> tm.evaluate(ops.divide(1, 4))
    np.float64(0.25)
    """
    return tensor.divide(x, y, name)


def abs(x: Operand[T], name: str | None = None) -> Result[T]:
    """The absolute value, which is real for complex numbers.

    >>> tm.evaluate(ops.abs([-2, 3]))
    array([2, 3], dtype=int32)
    """
    return tensor.absolute(convert(x), name)


def round(x: Operand[T], name: str | None = None) -> Result[T]:
    """The nearest whole number. Halves go to the even one.

    >>> tm.evaluate(ops.round([0.5, 1.5, 2.6]))
    array([0., 2., 3.], dtype=float32)
    """
    number = convert(x)
    # TensorFlow 2.20 and 2.21 round every integer to zero.
    return apply("Identity" if number.dtype.is_integer else "Round", number, name=name)


def subtract(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x - y``.

    >>> tm.evaluate(ops.subtract([5, 7], 2))
    array([3, 5], dtype=int32)
    """
    return apply("Sub", x, y, name=name)


def multiply(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x * y``.

    >>> tm.evaluate(ops.multiply([1, 2], 3))
    array([3, 6], dtype=int32)
    """
    return apply("Mul", x, y, name=name)


def floordiv(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x // y``, rounded down.

    >>> tm.evaluate(ops.floordiv([7, -7], 2))
    array([ 3, -4], dtype=int32)
    """
    return apply("FloorDiv", x, y, name=name)


def floormod(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x % y``, which has the sign of `y`.

    >>> tm.evaluate(ops.floormod([7, -7], 3))
    array([1, 2], dtype=int32)
    """
    return apply("FloorMod", x, y, name=name)


def truncatediv(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The quotient of integers, rounded towards zero.

    >>> tm.evaluate(ops.truncatediv([7, -7], 2))
    array([ 3, -3], dtype=int32)
    """
    return apply("TruncateDiv", x, y, name=name)


def truncatemod(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The remainder that has the sign of `x`.

    >>> tm.evaluate(ops.truncatemod([7, -7], 3))
    array([ 1, -1], dtype=int32)
    """
    return apply("TruncateMod", x, y, name=name)


def divide_no_nan(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x / y``, but 0 where `y` is 0.

    >>> tm.evaluate(ops.divide_no_nan(1.0, [2.0, 0.0]))
    array([0.5, 0. ], dtype=float32)
    """
    return apply("DivNoNan", x, y, name=name)


def multiply_no_nan(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x * y``, but 0 where `y` is 0, even if `x` is infinite or NaN.

    >>> tm.evaluate(ops.multiply_no_nan(np.inf, [1.0, 0.0]))
    array([inf,  0.], dtype=float32)
    """
    return apply("MulNoNan", x, y, name=name)


def pow(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x ** y``.

    >>> tm.evaluate(ops.pow(2, [3, 4]))
    array([ 8, 16], dtype=int32)
    """
    return apply("Pow", x, y, name=name)


def squared_difference(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``(x - y) ** 2`` in one node.

    >>> tm.evaluate(ops.squared_difference([1, 5], 2))
    array([1, 9], dtype=int32)
    """
    return apply("SquaredDifference", x, y, name=name)


def maximum(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The larger of each pair.

    >>> tm.evaluate(ops.maximum([1, 5], 3))
    array([3, 5], dtype=int32)
    """
    return apply("Maximum", x, y, name=name)


def minimum(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The smaller of each pair.

    >>> tm.evaluate(ops.minimum([1, 5], 3))
    array([1, 3], dtype=int32)
    """
    return apply("Minimum", x, y, name=name)


def negative(x: Operand[T], name: str | None = None) -> Result[T]:
    """``-x``.

    >>> tm.evaluate(ops.negative([1, -2]))
    array([-1,  2], dtype=int32)
    """
    return apply("Neg", x, name=name)


def sign(x: Operand[T], name: str | None = None) -> Result[T]:
    """-1, 0 or 1.

    >>> tm.evaluate(ops.sign([-3, 0, 2]))
    array([-1,  0,  1], dtype=int32)
    """
    return apply("Sign", x, name=name)


def square(x: Operand[T], name: str | None = None) -> Result[T]:
    """``x * x``.

    >>> tm.evaluate(ops.square([2, -3]))
    array([4, 9], dtype=int32)
    """
    return apply("Square", x, name=name)


def sqrt(x: Operand[T], name: str | None = None) -> Result[T]:
    """The square root.

    >>> tm.evaluate(ops.sqrt([4.0, 9.0]))
    array([2., 3.], dtype=float32)
    """
    return apply("Sqrt", x, name=name)


def rsqrt(x: Operand[T], name: str | None = None) -> Result[T]:
    """``1 / sqrt(x)``.

    >>> tm.evaluate(ops.rsqrt(4.0)).round(3)
    np.float32(0.5)
    """
    return apply("Rsqrt", x, name=name)


def reciprocal(x: Operand[T], name: str | None = None) -> Result[T]:
    """``1 / x``.

    >>> tm.evaluate(ops.reciprocal([2.0, 4.0]))
    array([0.5 , 0.25], dtype=float32)
    """
    return apply("Reciprocal", inexact(x), name=name)


def floor(x: Operand[T], name: str | None = None) -> Result[T]:
    """The largest whole number that is not above `x`.

    >>> tm.evaluate(ops.floor([1.5, -1.5]))
    array([ 1., -2.], dtype=float32)
    """
    return apply("Floor", x, name=name)


def ceil(x: Operand[T], name: str | None = None) -> Result[T]:
    """The smallest whole number that is not below `x`.

    >>> tm.evaluate(ops.ceil([1.5, -1.5]))
    array([ 2., -1.], dtype=float32)
    """
    return apply("Ceil", x, name=name)


def clip_by_value(
    t: Operand[T], clip_value_min: Operand[T], clip_value_max: Operand[T], name: str | None = None
) -> Result[T]:
    """`t`, kept between two bounds.

    >>> tm.evaluate(ops.clip_by_value([-5, 1, 5], 0, 2))
    array([0, 1, 2], dtype=int32)
    """
    if not isinstance(t, Tensor):
        t = convert_together(t, clip_value_min, clip_value_max)[0]
    return maximum(minimum(t, clip_value_max), clip_value_min, name)


truediv = divide
mod = floormod
