"""Sums and their kin over axes. `axis` is one axis, a list of them, or None for all."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.graph.tensor import (
    AnyTensor,
    Tensor,
    TensorLike,
    apply,
    convert,
)
from tfmonad.ops.arguments import (
    DTypeOf,
    Integer,
    Integers,
    Mask,
    Operand,
    Result,
    T,
    checked_axes,
    floating,
    inexact,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros


def reduced_axes(x: AnyTensor, axis: Any) -> Any:
    """The operand that tells a reduction of `x` its axes."""
    if axis is None:
        return apply("Range", 0, apply("Rank", x), 1) if x.ndim is None else tuple(range(x.ndim))
    if isinstance(axis, Tensor | int):
        return axis
    return checked_axes("A reduction", x, axis)


def _reduce(op: str, tensor: Any, axis: Any, keepdims: bool, name: str | None) -> AnyTensor:
    x = convert(tensor)
    return apply(op, x, reduced_axes(x, axis), keep_dims=keepdims, name=name)


def reduce_sum(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The sum. With `keepdims`, the reduced axes stay, with size 1.

    >>> tm.evaluate(ops.reduce_sum([[1, 2], [3, 4]], axis=1))
    array([3, 7], dtype=int32)
    """
    return _reduce("Sum", input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The mean. That of integers is an integer, rounded towards zero.

    >>> tm.evaluate(ops.reduce_mean([1.0, 2.0]))
    np.float32(1.5)
    """
    return _reduce("Mean", input_tensor, axis, keepdims, name)


def reduce_prod(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The product.

    >>> tm.evaluate(ops.reduce_prod([2, 3, 4]))
    np.int32(24)
    """
    return _reduce("Prod", input_tensor, axis, keepdims, name)


def reduce_max(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The largest element.

    >>> tm.evaluate(ops.reduce_max([[1, 5], [3, 4]], axis=0))
    array([3, 5], dtype=int32)
    """
    return _reduce("Max", input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The smallest element.

    >>> tm.evaluate(ops.reduce_min([3, 1, 2]))
    np.int32(1)
    """
    return _reduce("Min", input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: Operand[np.bool_],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Mask:
    """Whether any element is true.

    >>> tm.evaluate(ops.reduce_any([True, False]))
    np.True_
    """
    return _reduce("Any", input_tensor, axis, keepdims, name)


def reduce_all(
    input_tensor: Operand[np.bool_],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Mask:
    """Whether every element is true.

    >>> tm.evaluate(ops.reduce_all([True, False]))
    np.False_
    """
    return _reduce("All", input_tensor, axis, keepdims, name)


def reduce_logsumexp(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """``log(reduce_sum(exp(x)))``, without overflow.

    >>> tm.evaluate(ops.reduce_logsumexp([1000.0, 0.0]))
    np.float32(1000.0)
    """
    x = floating("reduce_logsumexp", input_tensor)
    peak = apply("StopGradient", reduce_max(x, axis, keepdims=True))
    peak = apply("SelectV2", apply("IsFinite", peak), peak, 0.0)
    total = reduce_sum(apply("Exp", x - peak), axis, keepdims)
    return apply(
        "Add", apply("Log", total), peak if keepdims else reduce_sum(peak, axis), name=name
    )


def reduce_variance(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The mean squared distance from the mean.

    >>> tm.evaluate(ops.reduce_variance([1.0, 5.0]))
    np.float32(4.0)
    """
    x = floating("reduce_variance", input_tensor)
    offsets = x - reduce_mean(x, axis, keepdims=True)
    squares = apply("Square", abs(offsets) if x.dtype.is_complex else offsets)
    return reduce_mean(squares, axis, keepdims, name)


def reduce_std(
    input_tensor: Operand[T],
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The square root of `reduce_variance`.

    >>> tm.evaluate(ops.reduce_std([1.0, 5.0]))
    np.float32(2.0)
    """
    return apply("Sqrt", reduce_variance(input_tensor, axis, keepdims), name=name)


def count_nonzero(
    input: TensorLike,
    axis: Integers | None = None,
    keepdims: bool = False,
    dtype: DTypeOf[T] = "int64",
    name: str | None = None,
) -> Result[T]:
    """How many elements are not zero, false or empty.

    >>> tm.evaluate(ops.count_nonzero([0, 3, 4]))
    np.int64(2)
    """
    x = convert(input)
    present = apply("NotEqual", x, zeros([], x.dtype))
    return cast(reduce_sum(cast(present, dtypes.int64), axis, keepdims), dtype, name)


def _running(
    op: str, data: Any, axis: Any, exclusive: bool, reverse: bool, name: str | None
) -> AnyTensor:
    x = inexact(data) if op == "CumulativeLogsumexp" else convert(data)
    checked_axes(op, x, axis)
    return apply(op, x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumsum(
    x: Operand[T],
    axis: Integer = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Result[T]:
    """Running sums. `exclusive` leaves each element out of its own; `reverse` runs backwards.

    >>> tm.evaluate(ops.cumsum([1, 2, 3]))
    array([1, 3, 6], dtype=int32)
    """
    return _running("Cumsum", x, axis, exclusive, reverse, name)


def cumprod(
    x: Operand[T],
    axis: Integer = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Result[T]:
    """Running products, with the options of `cumsum`.

    >>> tm.evaluate(ops.cumprod([2, 3, 4], exclusive=True))
    array([1, 2, 6], dtype=int32)
    """
    return _running("Cumprod", x, axis, exclusive, reverse, name)


def cumulative_logsumexp(
    x: Operand[T],
    axis: Integer = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Result[T]:
    """``log(cumsum(exp(x)))``, without overflow.

    >>> tm.evaluate(ops.cumulative_logsumexp([0.0, 1000.0]))
    array([   0., 1000.], dtype=float32)
    """
    return _running("CumulativeLogsumexp", x, axis, exclusive, reverse, name)
