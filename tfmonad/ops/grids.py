"""Tensors made by counting: ranges, grids, identity matrices and one-hot codes."""

from __future__ import annotations

import builtins

from tfmonad import dtypes
from tfmonad.data import has_dtype
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import as_indices
from tfmonad.graph.tensor import (
    AnyTensor,
    Tensor,
    TensorLike,
    apply,
    convert,
    convert_together,
)
from tfmonad.ops.arguments import (
    DTypeOf,
    Integer,
    Integers,
    Operand,
    Result,
    T,
    choice,
    integers,
    size_of,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros
from tfmonad.ops.shapes import moveaxis


def range(
    start: TensorLike,
    limit: TensorLike | None = None,
    delta: TensorLike = 1,
    dtype: DTypeOf[T] | None = None,
    name: str | None = None,
) -> Result[T]:
    """The numbers from `start` up to but not including `limit`. Alone, `start` is the limit.

    >>> tm.evaluate(ops.range(2, 11, 3))
    array([2, 5, 8], dtype=int32)
    """
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        return apply("Range", *bounds, name=name)
    wanted = dtypes.as_dtype(dtype)
    native = wanted in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)
    counted = wanted if native else dtypes.int64 if wanted.is_integer else dtypes.float32
    converted = [cast(x, counted) if isinstance(x, Tensor) else x for x in bounds]
    numbers = apply("Range", *converted, Tidx=counted, name=name if native else None)
    return numbers if native else cast(numbers, wanted, name)


def linspace(
    start: Operand[T], stop: Operand[T], num: Integer, name: str | None = None, axis: int = 0
) -> Result[T]:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new `axis`.

    >>> tm.evaluate(ops.linspace(0, 1, 5))
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    ends = convert_together(start, stop)
    if ends[0].dtype.is_integer:
        ends = [
            cast(x, "float64" if has_dtype(start) or has_dtype(stop) else "float32") for x in ends
        ]
    first, last = (x[..., None] for x in ends)
    steps: AnyTensor = range(0, num)
    gaps = apply("Maximum", num - 1, 1)
    between = first + (last - first) / cast(gaps, first.dtype) * cast(steps, first.dtype)
    # The sum of the steps may miss the end by a rounding error.
    values = apply("SelectV2", apply("Equal", steps, gaps), last, between)
    return moveaxis(values, -1, axis, name)


def meshgrid(*args: Operand[T], indexing: str = "xy", name: str | None = None) -> list[Result[T]]:
    """For each vector, its coordinate at each point of their grid. ``"ij"`` keeps their order.

    >>> ops.meshgrid([1, 2, 3], [4, 5])
    [<Expr BroadcastTo: int32[2, 3]>, <Expr BroadcastTo: int32[2, 3]>]
    """
    places = list(builtins.range(len(args)))
    if choice("meshgrid", "indexing", indexing, ["xy", "ij"]) == "xy":
        places[:2] = places[1::-1]
    vectors = [apply("Reshape", x, (-1,)) for x in args]
    sizes = integers([size_of(vectors[i], 0) for i in places])
    grids = [
        apply("BroadcastTo", apply("Reshape", x, [-1 if i == j else 1 for j in places]), sizes)
        for i, x in enumerate(vectors)
    ]
    return grids if name is None else apply("IdentityN", grids, name=name)


def one_hot(
    indices: TensorLike,
    depth: Integer,
    on_value: TensorLike | None = None,
    off_value: TensorLike | None = None,
    axis: int | None = None,
    dtype: DTypeOf[T] | None = None,
    name: str | None = None,
) -> Result[T]:
    """For each index, `depth` values that are off but at that index; all off if it is outside.

    >>> tm.evaluate(ops.one_hot([2], 3))
    array([[0., 0., 1.]], dtype=float32)
    """
    given = [x for x in (on_value, off_value) if x is not None]
    if dtype is None:
        dtype = convert_together(*given)[0].dtype if given else "float32"
    on, off = 1 if on_value is None else on_value, 0 if off_value is None else off_value
    depth = cast(depth, dtypes.int32) if isinstance(depth, Tensor) else depth
    picks = as_indices(convert(indices, None if has_dtype(indices) else dtypes.int64))
    axis = -1 if axis is None else axis
    if axis != -1 and picks.ndim is not None:
        if not -picks.ndim - 1 <= axis <= picks.ndim:
            raise BuildError(f"one_hot: the result for {picks.spec} has no axis {axis}.")
        axis %= picks.ndim + 1
    return apply("OneHot", picks, depth, on, off, axis=axis, T=dtype, name=name)


def eye(
    num_rows: Integer,
    num_columns: Integer | None = None,
    batch_shape: Integers | None = None,
    dtype: DTypeOf[T] = "float32",
    name: str | None = None,
) -> Result[T]:
    """An identity matrix, or a batch of them.

    >>> ops.eye(2, 3, batch_shape=[5])
    <Expr OneHot: float32[5, 2, 3]>
    """
    rows: AnyTensor = range(num_rows, dtype=dtypes.int32)
    if batch_shape is not None:
        rows = rows + zeros(batch_shape, dtypes.int32)[..., None]
    return one_hot(rows, num_rows if num_columns is None else num_columns, dtype=dtype, name=name)


def sequence_mask(
    lengths: TensorLike,
    maxlen: Integer | None = None,
    dtype: DTypeOf[T] = "bool",
    name: str | None = None,
) -> Result[T]:
    """For each length, a row that is true in its first so many places.

    >>> tm.evaluate(ops.sequence_mask([2], 3))
    array([[ True,  True, False]])
    """
    counts = as_indices(convert(lengths))
    if maxlen is None:
        maxlen = apply("Maximum", apply("Max", apply("Reshape", counts, (-1,)), 0), 0)
    return cast(range(maxlen, dtype=counts.dtype) < counts[..., None], dtype, name)
