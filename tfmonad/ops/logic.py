"""Comparisons, tests, and the logic of booleans and of bits, element by element."""

from __future__ import annotations

import numpy as np

from tfmonad import dtypes
from tfmonad.graph.tensor import (
    apply,
)
from tfmonad.ops.arguments import (
    Mask,
    Operand,
    Result,
    T,
)


def equal(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x == y``.

    >>> tm.evaluate(ops.equal([1, 2], 2))
    array([False,  True])
    """
    return apply("Equal", x, y, name=name)


def not_equal(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x != y``.

    >>> tm.evaluate(ops.not_equal([1, 2], 2))
    array([ True, False])
    """
    return apply("NotEqual", x, y, name=name)


def less(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x < y``.

    >>> tm.evaluate(ops.less([1, 2], 2))
    array([ True, False])
    """
    return apply("Less", x, y, name=name)


def less_equal(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x <= y``.

    >>> tm.evaluate(ops.less_equal([2, 3], 2))
    array([ True, False])
    """
    return apply("LessEqual", x, y, name=name)


def greater(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x > y``.

    >>> tm.evaluate(ops.greater([2, 3], 2))
    array([False,  True])
    """
    return apply("Greater", x, y, name=name)


def greater_equal(x: Operand[T], y: Operand[T], name: str | None = None) -> Mask:
    """``x >= y``.

    >>> tm.evaluate(ops.greater_equal([1, 2], 2))
    array([False,  True])
    """
    return apply("GreaterEqual", x, y, name=name)


def is_nan(x: Operand[T], name: str | None = None) -> Mask:
    """Whether `x` is not a number.

    >>> tm.evaluate(ops.is_nan([1.0, np.nan]))
    array([False,  True])
    """
    return apply("IsNan", x, name=name)


def is_inf(x: Operand[T], name: str | None = None) -> Mask:
    """Whether `x` is infinite.

    >>> tm.evaluate(ops.is_inf([1.0, -np.inf]))
    array([False,  True])
    """
    return apply("IsInf", x, name=name)


def is_finite(x: Operand[T], name: str | None = None) -> Mask:
    """Whether `x` is neither infinite nor NaN.

    >>> tm.evaluate(ops.is_finite([1.0, np.nan]))
    array([ True, False])
    """
    return apply("IsFinite", x, name=name)


def logical_and(x: Operand[np.bool_], y: Operand[np.bool_], name: str | None = None) -> Mask:
    """Whether both hold.

    >>> tm.evaluate(ops.logical_and([True, False], True))
    array([ True, False])
    """
    return apply("LogicalAnd", x, y, name=name)


def logical_or(x: Operand[np.bool_], y: Operand[np.bool_], name: str | None = None) -> Mask:
    """Whether either holds.

    >>> tm.evaluate(ops.logical_or([True, False], False))
    array([ True, False])
    """
    return apply("LogicalOr", x, y, name=name)


def logical_not(x: Operand[np.bool_], name: str | None = None) -> Mask:
    """Whether `x` does not hold.

    >>> tm.evaluate(ops.logical_not([True, False]))
    array([False,  True])
    """
    return apply("LogicalNot", x, name=name)


def bitwise_and(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The bits that both integers have.

    >>> tm.evaluate(ops.bitwise_and(6, 3))
    np.int32(2)
    """
    return apply("BitwiseAnd", x, y, name=name)


def bitwise_or(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The bits that either integer has.

    >>> tm.evaluate(ops.bitwise_or(6, 3))
    np.int32(7)
    """
    return apply("BitwiseOr", x, y, name=name)


def bitwise_xor(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The bits that just one of the integers has.

    >>> tm.evaluate(ops.bitwise_xor(6, 3))
    np.int32(5)
    """
    return apply("BitwiseXor", x, y, name=name)


def invert(x: Operand[T], name: str | None = None) -> Result[T]:
    """The integer with each bit flipped.

    >>> tm.evaluate(ops.invert(0))
    np.int32(-1)
    """
    return apply("Invert", x, name=name)


def left_shift(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The bits of `x`, moved `y` places up.

    >>> tm.evaluate(ops.left_shift(1, 4))
    np.int32(16)
    """
    return apply("LeftShift", x, y, name=name)


def right_shift(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """The bits of `x`, moved `y` places down. The sign stays.

    >>> tm.evaluate(ops.right_shift(-16, 2))
    np.int32(-4)
    """
    return apply("RightShift", x, y, name=name)


def logical_xor(x: Operand[np.bool_], y: Operand[np.bool_], name: str | None = None) -> Mask:
    """Whether just one holds.

    >>> tm.evaluate(ops.logical_xor([True, False], True))
    array([False,  True])
    """
    return apply("NotEqual", x, y, T=dtypes.bool_, name=name)
