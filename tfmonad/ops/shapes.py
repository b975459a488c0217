"""Asking for a tensor's shape, and changing it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.data import ShapeLike, as_shape, is_static
from tfmonad.dtypes import DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.node import check_name
from tfmonad.graph.tensor import AnyTensor, TensorLike, apply, convert
from tfmonad.ops.arguments import (
    Integer,
    Integers,
    Operand,
    Result,
    T,
    axis_of,
    integers,
    known_rank,
    named,
)


def _known(values: Any, out_type: Any, name: str | None) -> AnyTensor:
    # A constant, so that a run need not compute, or be fed, a tensor only to measure it.
    term: Any = convert(values, dtypes.as_dtype(out_type))
    term.tag = None if name is None else check_name(name)
    return term


def shape(
    input: TensorLike, out_type: DTypeLike = dtypes.int32, name: str | None = None
) -> AnyTensor:
    """The sizes of the axes, as a vector. Ops that take it still see the sizes that are known.

    >>> ops.zeros([ops.shape(ops.ones([5, 2]))[0], 64])
    <Expr Fill: float32[5, 64]>
    """
    x = convert(input)
    if is_static(x.shape):
        return _known(x.shape, out_type, name)
    return apply("Shape", x, out_type=out_type, name=name)


def size(
    input: TensorLike, out_type: DTypeLike = dtypes.int32, name: str | None = None
) -> AnyTensor:
    """The number of elements.

    >>> tm.evaluate(ops.size(ops.zeros([2, 3])))
    np.int32(6)
    """
    x = convert(input)
    sizes: Any = x.shape
    if is_static(sizes):
        return _known(math.prod(sizes), out_type, name)
    return apply("Size", x, out_type=out_type, name=name)


def rank(input: TensorLike, name: str | None = None) -> Result[np.int32]:
    """The number of axes.

    >>> tm.evaluate(ops.rank(ops.zeros([2, 3])))
    np.int32(2)
    """
    x = convert(input)
    return apply("Rank", x, name=name) if x.ndim is None else _known(x.ndim, dtypes.int32, name)


def ensure_shape(x: Operand[T], shape: ShapeLike, name: str | None = None) -> Result[T]:
    """`x`, with what `shape` says added to its static shape, and checked when it runs.

    >>> ops.ensure_shape(ops.unique([1, 1, 2]).y, [2])
    <Expr EnsureShape: int32[2]>
    """
    return apply("EnsureShape", x, shape=as_shape(shape), name=name)


def reshape(tensor: Operand[T], shape: Integers, name: str | None = None) -> Result[T]:
    """The same elements in another shape. One size may be -1, for whatever is left.

    >>> ops.reshape(ops.range(6), [-1, 2])
    <Expr Reshape: int32[3, 2]>
    """
    return apply("Reshape", tensor, integers(shape), name=name)


def transpose(
    a: Operand[T], perm: Integers | None = None, conjugate: bool = False, name: str | None = None
) -> Result[T]:
    """The axes in the order `perm`; by default, reversed.

    >>> ops.transpose(ops.zeros([2, 3, 4]), [0, -1, 1])
    <Expr Transpose: float32[2, 4, 3]>
    """
    x = convert(a)
    if perm is not None:
        order = integers(perm, "perm")
    elif x.ndim is not None:
        order = tuple(reversed(range(x.ndim)))
    else:
        order = apply("Range", rank(x) - 1, -1, -1)
    if isinstance(order, tuple):
        count = len(order)
        order = tuple([axis + count if axis < 0 else axis for axis in order])
        if sorted(order) != list(range(count)):
            raise BuildError(f"transpose({x.spec}): perm must name each axis once, not {perm}.")
    op = "ConjugateTranspose" if conjugate and x.dtype.is_complex else "Transpose"
    return apply(op, x, order, name=name)


def moveaxis(a: Operand[T], source: int, destination: int, name: str | None = None) -> Result[T]:
    """One axis moved to another place, with the others kept in order.

    >>> ops.moveaxis(ops.zeros([2, 3, 4]), 0, -1)
    <Expr Transpose: float32[3, 4, 2]>
    """
    x = convert(a)
    if source == destination:
        return named(x, name)
    order = list(range(known_rank("moveaxis", x)))
    order.insert(axis_of("moveaxis", x, destination), order.pop(axis_of("moveaxis", x, source)))
    return named(x, name) if order == sorted(order) else apply("Transpose", x, order, name=name)


def expand_dims(input: Operand[T], axis: Integer, name: str | None = None) -> Result[T]:
    """The tensor with a new axis of size 1.

    >>> ops.expand_dims([1, 2], -1)
    <Expr ExpandDims: int32[2, 1]>
    """
    return apply("ExpandDims", input, axis, name=name)


def squeeze(
    input: Operand[T], axis: int | Sequence[int] | None = None, name: str | None = None
) -> Result[T]:
    """The tensor without the given axes of size 1; by default, without all of them.

    >>> ops.squeeze(ops.zeros([1, 3, 1]), 0)
    <Expr Squeeze: float32[3, 1]>
    """
    axes = () if axis is None else integers(axis, "axis")
    if axis is not None and isinstance(axes, tuple) and not axes:
        return named(convert(input), name)
    return apply("Squeeze", input, squeeze_dims=axes, name=name)


def broadcast_to(input: Operand[T], shape: Integers, name: str | None = None) -> Result[T]:
    """The tensor, repeated by NumPy's rules until it has this shape.

    >>> ops.broadcast_to([1, 2], [3, 2])
    <Expr BroadcastTo: int32[3, 2]>
    """
    return apply("BroadcastTo", input, integers(shape), name=name)


def broadcast_dynamic_shape(
    shape_x: Integers, shape_y: Integers, name: str | None = None
) -> AnyTensor:
    """The shape that two shapes broadcast to.

    >>> tm.evaluate(ops.broadcast_dynamic_shape([3, 1], [2]))
    array([3, 2], dtype=int32)
    """
    return apply("BroadcastArgs", integers(shape_x), integers(shape_y), name=name)
