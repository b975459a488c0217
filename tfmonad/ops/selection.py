"""Picking elements out by index or by mask, and putting them back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import as_indices, take
from tfmonad.graph.tensor import (
    Tensor,
    TensorLike,
    apply,
    convert,
)
from tfmonad.ops import grids
from tfmonad.ops.arguments import (
    Integer,
    Integers,
    Operand,
    Result,
    T,
    axis_of,
    integers,
    known_rank,
    listed,
    named,
    size_of,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros_like


def _indices(indices: Any) -> Any:
    return as_indices(indices) if isinstance(indices, Tensor) else indices


def gather(
    params: Operand[T],
    indices: TensorLike,
    axis: Integer | None = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Result[T]:
    """The slices at `indices` along `axis`. The first `batch_dims` axes of both go in step.

    A negative index is an error here; ``params[indices]`` counts it from the end.

    >>> tm.evaluate(ops.gather([10, 20, 30], [2, 0]))
    array([30, 10], dtype=int32)
    """
    x, picks = convert(params), _indices(indices)
    if not batch_dims:
        return take(x, picks, 0 if axis is None else axis, name)
    if batch_dims < 0:
        picks = _indices(convert(picks))
        batch_dims = axis_of("gather", picks, batch_dims)
    axis = batch_dims if axis is None else axis
    return apply("GatherV2", x, picks, axis, batch_dims=batch_dims, name=name)


def gather_nd(
    params: Operand[T], indices: TensorLike, batch_dims: int = 0, name: str | None = None
) -> Result[T]:
    """The slices at the coordinates that lie along the last axis of `indices`.

    >>> tm.evaluate(ops.gather_nd([[1, 2], [3, 4]], [[0, 1], [1, 0]]))
    array([2, 3], dtype=int32)
    """
    picks = _indices(indices)
    if batch_dims:
        picks = _indices(convert(picks))
        inner = known_rank("gather_nd", picks) - 1
        if not 0 < batch_dims <= inner:
            raise BuildError(f"gather_nd: indices of {picks.spec} have no {batch_dims} batch axes.")
        x, zero = convert(params), zeros_like(picks[..., :1])
        rows = [
            grids.range(size_of(x, i), dtype=picks.dtype)[(..., *[None] * (inner - i))] + zero
            for i in range(batch_dims)
        ]
        picks = apply("ConcatV2", [*rows, picks], -1)
    return apply("GatherNd", params, picks, name=name)


def where(
    condition: Operand[np.bool_],
    x: Operand[T] | None = None,
    y: Operand[T] | None = None,
    name: str | None = None,
) -> Result[T]:
    """`x` where the condition holds, and `y` elsewhere. Without them, the coordinates of where.

    >>> tm.evaluate(ops.where([True, False], 1.0, [7.0, 8.0]))
    array([1., 8.], dtype=float32)
    """
    if x is None and y is None:
        return apply("Where", condition, name=name)
    if x is None or y is None:
        raise BuildError("where takes both x and y, or neither.")
    return apply("SelectV2", condition, x, y, name=name)


def boolean_mask(
    tensor: Operand[T], mask: Operand[np.bool_], axis: int | None = None, name: str | None = None
) -> Result[T]:
    """The slices where `mask` is true. Its axes cover those of the tensor from `axis` on.

    >>> tm.evaluate(ops.boolean_mask([1, 2, 3], [True, False, True]))
    array([1, 3], dtype=int32)
    """
    x, keep = convert(tensor), convert(mask, dtypes.bool_)
    if keep.dtype is not dtypes.bool_:
        raise BuildError(f"boolean_mask: the mask must be bool, not {keep.spec}.")
    skipped = axis_of("boolean_mask", x, axis) if axis else 0
    return named(x[(*[slice(None)] * skipped, keep)], name)


def scatter_nd(
    indices: TensorLike, updates: Operand[T], shape: Integers, name: str | None = None
) -> Result[T]:
    """Zeros of this shape, with `updates` added at the coordinates in `indices`.

    >>> tm.evaluate(ops.scatter_nd([[2], [0]], [5, 6], [4]))
    array([6, 0, 5, 0], dtype=int32)
    """
    picks, sizes = _indices(indices), integers(shape)
    if isinstance(picks, Tensor) and isinstance(sizes, Tensor):
        sizes = cast(sizes, picks.dtype)
    return apply("ScatterNd", picks, updates, sizes, name=name)


def tensor_scatter_nd_update(
    tensor: Operand[T], indices: TensorLike, updates: Operand[T], name: str | None = None
) -> Result[T]:
    """A copy of the tensor, with `updates` put at the coordinates in `indices`.

    >>> tm.evaluate(ops.tensor_scatter_nd_update([5, 5, 5], [[1]], [2]))
    array([5, 2, 5], dtype=int32)
    """
    return apply("TensorScatterUpdate", tensor, _indices(indices), updates, name=name)


def tensor_scatter_nd_add(
    tensor: Operand[T], indices: TensorLike, updates: Operand[T], name: str | None = None
) -> Result[T]:
    """A copy of the tensor, with `updates` added at the coordinates in `indices`.

    >>> tm.evaluate(ops.tensor_scatter_nd_add([5, 5, 5], [[1]], [2]))
    array([5, 7, 5], dtype=int32)
    """
    return apply("TensorScatterAdd", tensor, _indices(indices), updates, name=name)


def tensor_scatter_nd_sub(
    tensor: Operand[T], indices: TensorLike, updates: Operand[T], name: str | None = None
) -> Result[T]:
    """A copy of the tensor, with `updates` subtracted at the coordinates in `indices`.

    >>> tm.evaluate(ops.tensor_scatter_nd_sub([5, 5, 5], [[1]], [2]))
    array([5, 3, 5], dtype=int32)
    """
    return apply("TensorScatterSub", tensor, _indices(indices), updates, name=name)


def tensor_scatter_nd_max(
    tensor: Operand[T], indices: TensorLike, updates: Operand[T], name: str | None = None
) -> Result[T]:
    """A copy of the tensor, raised to `updates` at the coordinates in `indices`.

    >>> tm.evaluate(ops.tensor_scatter_nd_max([5, 5, 5], [[1]], [8]))
    array([5, 8, 5], dtype=int32)
    """
    return apply("TensorScatterMax", tensor, _indices(indices), updates, name=name)


def tensor_scatter_nd_min(
    tensor: Operand[T], indices: TensorLike, updates: Operand[T], name: str | None = None
) -> Result[T]:
    """A copy of the tensor, lowered to `updates` at the coordinates in `indices`.

    >>> tm.evaluate(ops.tensor_scatter_nd_min([5, 5, 5], [[1]], [2]))
    array([5, 2, 5], dtype=int32)
    """
    return apply("TensorScatterMin", tensor, _indices(indices), updates, name=name)


def dynamic_partition(
    data: Operand[T], partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Result[T]]:
    """The slices of `data`, dealt out by the number that `partitions` gives each.

    >>> tm.evaluate(ops.dynamic_partition([5, 6, 7], [1, 0, 1], 2))
    [array([6], dtype=int32), array([5, 7], dtype=int32)]
    """
    return apply("DynamicPartition", data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(
    indices: Iterable[TensorLike], data: Iterable[Operand[T]], name: str | None = None
) -> Result[T]:
    """The slices of several tensors in one, each at its index.

    >>> tm.evaluate(ops.dynamic_stitch([[1], [0, 2]], [[6], [5, 7]]))
    array([5, 6, 7], dtype=int32)
    """
    op = "dynamic_stitch"
    return apply("DynamicStitch", listed(op, indices), listed(op, data), name=name)
