"""Reductions over groups of rows. `segment_ids` gives the group of each row.

The plain forms need ids in rising order. The unsorted forms take any, and drop negative ones.
"""

from __future__ import annotations

from tfmonad.graph.tensor import (
    TensorLike,
    apply,
)
from tfmonad.ops.arguments import (
    Integer,
    Operand,
    Result,
    T,
    floating,
)
from tfmonad.ops.creation import ones_like


def segment_sum(data: Operand[T], segment_ids: TensorLike, name: str | None = None) -> Result[T]:
    """The sum of each run of rows.

    >>> tm.evaluate(ops.segment_sum([2, 4, 5], [0, 0, 1]))
    array([6, 5], dtype=int32)
    """
    return apply("SegmentSum", data, segment_ids, name=name)


def segment_mean(data: Operand[T], segment_ids: TensorLike, name: str | None = None) -> Result[T]:
    """The mean of each run of rows.

    >>> tm.evaluate(ops.segment_mean([2, 4, 5], [0, 0, 1]))
    array([3, 5], dtype=int32)
    """
    return apply("SegmentMean", data, segment_ids, name=name)


def segment_prod(data: Operand[T], segment_ids: TensorLike, name: str | None = None) -> Result[T]:
    """The product of each run of rows.

    >>> tm.evaluate(ops.segment_prod([2, 4, 5], [0, 0, 1]))
    array([8, 5], dtype=int32)
    """
    return apply("SegmentProd", data, segment_ids, name=name)


def segment_max(data: Operand[T], segment_ids: TensorLike, name: str | None = None) -> Result[T]:
    """The largest value of each run of rows.

    >>> tm.evaluate(ops.segment_max([2, 4, 5], [0, 0, 1]))
    array([4, 5], dtype=int32)
    """
    return apply("SegmentMax", data, segment_ids, name=name)


def segment_min(data: Operand[T], segment_ids: TensorLike, name: str | None = None) -> Result[T]:
    """The smallest value of each run of rows.

    >>> tm.evaluate(ops.segment_min([2, 4, 5], [0, 0, 1]))
    array([2, 5], dtype=int32)
    """
    return apply("SegmentMin", data, segment_ids, name=name)


def unsorted_segment_sum(
    data: Operand[T], segment_ids: TensorLike, num_segments: Integer, name: str | None = None
) -> Result[T]:
    """The sum of each group; 0 for an empty one.

    >>> tm.evaluate(ops.unsorted_segment_sum([2, 4, 5], [1, 0, 1], 2))
    array([4, 7], dtype=int32)
    """
    return apply("UnsortedSegmentSum", data, segment_ids, num_segments, name=name)


def unsorted_segment_prod(
    data: Operand[T], segment_ids: TensorLike, num_segments: Integer, name: str | None = None
) -> Result[T]:
    """The product of each group; 1 for an empty one.

    >>> tm.evaluate(ops.unsorted_segment_prod([2, 4, 5], [1, 0, 1], 2))
    array([ 4, 10], dtype=int32)
    """
    return apply("UnsortedSegmentProd", data, segment_ids, num_segments, name=name)


def unsorted_segment_max(
    data: Operand[T], segment_ids: TensorLike, num_segments: Integer, name: str | None = None
) -> Result[T]:
    """The largest value of each group; the dtype's lowest for an empty one.

    >>> tm.evaluate(ops.unsorted_segment_max([2, 4, 5], [1, 0, 1], 2))
    array([4, 5], dtype=int32)
    """
    return apply("UnsortedSegmentMax", data, segment_ids, num_segments, name=name)


def unsorted_segment_min(
    data: Operand[T], segment_ids: TensorLike, num_segments: Integer, name: str | None = None
) -> Result[T]:
    """The smallest value of each group; the dtype's highest for an empty one.

    >>> tm.evaluate(ops.unsorted_segment_min([2, 4, 5], [1, 0, 1], 2))
    array([4, 2], dtype=int32)
    """
    return apply("UnsortedSegmentMin", data, segment_ids, num_segments, name=name)


def unsorted_segment_mean(
    data: Operand[T], segment_ids: TensorLike, num_segments: Integer, name: str | None = None
) -> Result[T]:
    """The mean of each group; 0 for an empty one.

    >>> tm.evaluate(ops.unsorted_segment_mean([1.0, 2.0, 4.0], [1, 0, 1], 3))
    array([2. , 2.5, 0. ], dtype=float32)
    """
    x = floating("unsorted_segment_mean", data)
    counts = unsorted_segment_sum(ones_like(x), segment_ids, num_segments)
    return apply("DivNoNan", unsorted_segment_sum(x, segment_ids, num_segments), counts, name=name)
