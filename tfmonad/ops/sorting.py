"""Order: the largest elements, sorting, searching and counting."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.dtypes import DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import as_indices
from tfmonad.graph.tensor import (
    AnyTensor,
    TensorLike,
    apply,
    convert_together,
)
from tfmonad.ops.arguments import (
    DTypeOf,
    Integer,
    Mask,
    Operand,
    Result,
    T,
    choice,
    known_rank,
    size_of,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros
from tfmonad.ops.selection import gather
from tfmonad.ops.shapes import moveaxis, reshape, shape


def argmax(
    input: TensorLike,
    axis: Integer | None = None,
    output_type: DTypeOf[T] = "int64",
    name: str | None = None,
) -> Result[T]:
    """The index of the first largest element along `axis`, which is 0 if it is None.

    >>> tm.evaluate(ops.argmax([[1, 9, 3]], axis=1))
    array([1])
    """
    return apply("ArgMax", input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: TensorLike,
    axis: Integer | None = None,
    output_type: DTypeOf[T] = "int64",
    name: str | None = None,
) -> Result[T]:
    """The index of the first smallest element along `axis`, which is 0 if it is None.

    >>> tm.evaluate(ops.argmin([4, 1, 3]))
    np.int64(1)
    """
    return apply("ArgMin", input, 0 if axis is None else axis, output_type=output_type, name=name)


def top_k(input: TensorLike, k: Integer = 1, sorted: bool = True, name: str | None = None) -> Any:
    """The `k` largest along the last axis, as the named pair ``(values, indices)``.

    >>> tm.evaluate(ops.top_k([1, 9, 3], 2).indices)
    array([1, 2], dtype=int32)
    """
    return apply("TopKV2", input, k, sorted=sorted, name=name)


def in_top_k(
    targets: TensorLike, predictions: TensorLike, k: Integer, name: str | None = None
) -> Mask:
    """For each row of `predictions`, whether its target class is among the `k` best.

    >>> tm.evaluate(ops.in_top_k([0, 0], [[0.9, 0.1], [0.2, 0.8]], 1))
    array([ True, False])
    """
    return apply("InTopKV2", predictions, targets, k, name=name)


def _sort_key(x: AnyTensor) -> AnyTensor:
    """Integers in the order of `x`. Among floats, a NaN would derail the kernel's comparisons."""
    if x.dtype.is_floating:
        size = apply("Bitcast", abs(x), type=f"int{8 * x.dtype.dtype.itemsize}")
        return apply("SelectV2", x < 0, -size, size)
    return cast(x, dtypes.int8) if x.dtype is dtypes.bool_ else x


def _order(op: str, x: AnyTensor, direction: str) -> AnyTensor:
    """The positions that sort the last axis of `x`."""
    if x.dtype.kind not in "biuf" or x.ndim == 0:
        raise BuildError(f"{op} takes real numbers along at least one axis, not {x.spec}.")
    rising = choice(op, "direction", direction, ["ASCENDING", "DESCENDING"]) == "ASCENDING"
    key = _sort_key(x)
    return top_k(~key if rising else key, size_of(x, -1)).indices


def argsort(
    values: TensorLike,
    axis: int = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Result[np.int32]:
    """The indices that would sort `values`. Ties keep their order, whatever `stable` says.

    >>> tm.evaluate(ops.argsort([30, 10, 20]))
    array([1, 2, 0], dtype=int32)
    """
    return moveaxis(_order("argsort", moveaxis(values, axis, -1), direction), -1, axis, name)


def sort(
    values: Operand[T], axis: int = -1, direction: str = "ASCENDING", name: str | None = None
) -> Result[T]:
    """The values in order along `axis`. A NaN counts as the largest.

    >>> tm.evaluate(ops.sort([3, 1, 2], direction="DESCENDING"))
    array([3, 2, 1], dtype=int32)
    """
    x = moveaxis(values, axis, -1)
    last = known_rank("sort", x) - 1
    return moveaxis(gather(x, _order("sort", x, direction), last, last), -1, axis, name)


def searchsorted(
    sorted_sequence: Operand[T],
    values: Operand[T],
    side: str = "left",
    out_type: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> AnyTensor:
    """Where each value would go in the sorted last axis. Any other axes go in step.

    >>> tm.evaluate(ops.searchsorted([1, 3, 5], [3, 4], side="right"))
    array([2, 2], dtype=int32)
    """
    left = choice("searchsorted", "side", side, ["left", "right"]) == "left"
    rows, wanted = convert_together(sorted_sequence, values)
    count = 1 if rows.ndim == 1 else apply("Prod", shape(rows)[:-1], 0)
    matrices = reshape(rows, [count, size_of(rows, -1)]), reshape(wanted, [count, -1])
    found = apply("LowerBound" if left else "UpperBound", *matrices, out_type=out_type)
    return reshape(found, shape(wanted), name)


def unique(x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: str | None = None) -> Any:
    """A vector's distinct values as they first appear, and each element's place: ``(y, idx)``.

    >>> tm.evaluate(ops.unique([7, 5, 7]).y)
    array([7, 5], dtype=int32)
    """
    return apply("Unique", x, out_idx=out_idx, name=name)


def unique_with_counts(
    x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: str | None = None
) -> Any:
    """`unique`, and how often each value occurs: ``(y, idx, count)``.

    >>> tm.evaluate(ops.unique_with_counts([7, 5, 7]).count)
    array([2, 1], dtype=int32)
    """
    return apply("UniqueWithCounts", x, out_idx=out_idx, name=name)


def invert_permutation(x: Operand[T], name: str | None = None) -> Result[T]:
    """The permutation that undoes `x`.

    >>> tm.evaluate(ops.invert_permutation([1, 2, 0]))
    array([2, 0, 1], dtype=int32)
    """
    return apply("InvertPermutation", x, name=name)


def bincount(
    arr: TensorLike,
    weights: TensorLike | None = None,
    minlength: Integer | None = None,
    maxlength: Integer | None = None,
    dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> AnyTensor:
    """How often each of 0, 1, 2, ... occurs; with `weights`, the sum of its weights.

    >>> tm.evaluate(ops.bincount([1, 1, 3]))
    array([0, 2, 0, 1], dtype=int32)
    """
    flat = as_indices(reshape(arr, [-1]))
    length: Any = apply("Maximum", apply("Max", flat, 0), -1) + 1
    if minlength is not None:
        length = apply("Maximum", length, minlength)
    if maxlength is not None:
        length = apply("Minimum", length, maxlength)
    if isinstance(minlength, int) and isinstance(maxlength, int) and minlength == maxlength:
        length = minlength
    amounts = zeros([0], dtype) if weights is None else reshape(weights, [-1])
    return apply("DenseBincount", flat, length, amounts, name=name)
