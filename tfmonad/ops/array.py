"""Converting, joining, cutting and rearranging tensors."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tfmonad import dtypes
from tfmonad.data import has_dtype
from tfmonad.dtypes import DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import take
from tfmonad.graph.tensor import (
    AnyTensor,
    Tensor,
    TensorLike,
    apply,
    convert,
    holds_tensor,
)
from tfmonad.ops.arguments import (
    DTypeOf,
    Integer,
    Integers,
    Operand,
    Result,
    T,
    axis_of,
    checked_axes,
    choice,
    integers,
    listed,
    named,
    size_of,
)
from tfmonad.ops.creation import constant
from tfmonad.ops.shapes import broadcast_to


def convert_to_tensor(
    value: TensorLike, dtype: DTypeLike | None = None, name: str | None = None
) -> AnyTensor:
    """A tensor for data, for a tensor, or for a list that mixes them. It never casts a tensor.

    >>> ops.convert_to_tensor([1, ops.constant(2.0)])
    <Expr Pack: float32[2]>
    """
    if not isinstance(value, Tensor) and not holds_tensor(value):
        return constant(value, dtype, name=name)
    x = convert(value)
    if dtype is not None and x.dtype is not dtypes.as_dtype(dtype):
        raise BuildError(f"Expected {dtypes.as_dtype(dtype)}, not {x.spec}. Convert with ops.cast.")
    return named(x, name)


def identity(input: Operand[T], name: str | None = None) -> Result[T]:
    """The same values from a node of their own, which can have its own name and scopes.

    >>> tm.eval_build(tm.render(ops.identity(1.0, name="one")))
    <Value one:0: float32[]>
    """
    return apply("Identity", input, name=name)


def stop_gradient(input: Operand[T], name: str | None = None) -> Result[T]:
    """The same values, which differentiation takes for a constant.

    >>> x = tm.render(ops.constant(3.0))
    >>> tm.evaluate(x.bind(lambda x: tm.gradients(x * ops.stop_gradient(x), x)))
    np.float32(3.0)
    """
    return apply("StopGradient", input, name=name)


def cast(x: TensorLike, dtype: DTypeOf[T], name: str | None = None) -> Result[T]:
    """The values in another dtype. Floats become integers by dropping their fractions.

    >>> tm.evaluate(ops.cast([1.9, -1.9], tm.int32))
    array([ 1, -1], dtype=int32)
    """
    wanted = dtypes.as_dtype(dtype)
    tensor = convert(x)
    if tensor.dtype is dtypes.float32 and not has_dtype(x) and not holds_tensor(x):
        # Python's floats must not lose digits on the way.
        tensor = convert(x, wanted if wanted.is_inexact else dtypes.float64)
    if tensor.dtype is wanted:
        return named(tensor, name)
    if dtypes.string in (tensor.dtype, wanted):
        raise BuildError(
            f"Cannot cast {tensor.spec} to {wanted}. Use ops.as_string or ops.string_to_number."
        )
    return apply("Cast", tensor, DstT=wanted, name=name)


def bitcast(input: TensorLike, type: DTypeOf[T], name: str | None = None) -> Result[T]:
    """The same bytes, read as another dtype. If the widths differ, the last axis makes it up.

    >>> ops.bitcast(1.0, tm.uint8)
    <Expr Bitcast: uint8[4]>
    """
    return apply("Bitcast", input, type=type, name=name)


def concat(values: Iterable[Operand[T]], axis: Integer = 0, name: str | None = None) -> Result[T]:
    """Tensors joined along an axis that they have.

    >>> tm.evaluate(ops.concat([[1, 2], [3]], 0))
    array([1, 2, 3], dtype=int32)
    """
    items = listed("concat", values)
    if len(items) == 1:
        return named(convert(items[0]), name)
    return apply("ConcatV2", items, axis, name=name)


def stack(values: Iterable[Operand[T]], axis: int = 0, name: str | None = None) -> Result[T]:
    """Tensors of one shape, joined along a new axis.

    >>> ops.stack([[1, 2, 3], [4, 5, 6]], axis=1)
    <Expr Pack: int32[3, 2]>
    """
    return apply("Pack", listed("stack", values), axis=axis, name=name)


def unstack(
    value: Operand[T], num: int | None = None, axis: int = 0, name: str | None = None
) -> list[Result[T]]:
    """The slices along an axis. `num` is their count, where the shape does not tell it.

    >>> tm.evaluate(ops.unstack([1, 2]))
    [np.int32(1), np.int32(2)]
    """
    x = convert(value)
    if num is None and x.shape is not None:
        num = x.shape[axis_of("unstack", x, axis)]
    if num is None:
        raise BuildError(f"unstack: the size of axis {axis} of {x.spec} is unknown. Pass num=.")
    return apply("Unpack", x, num=num, axis=axis, name=name)


def split(
    value: Operand[T],
    num_or_size_splits: Integers,
    axis: Integer = 0,
    num: int | None = None,
    name: str | None = None,
) -> list[Result[T]]:
    """So many equal pieces, or pieces of the listed sizes, of which one may be -1.

    >>> ops.split(ops.range(5), [2, -1])
    [<Expr SplitV: int32[2]>, <Expr SplitV: int32[3]>]
    """
    if isinstance(num_or_size_splits, int | np.integer):
        return apply("Split", axis, value, num_split=num_or_size_splits, name=name)
    if isinstance(num_or_size_splits, Tensor) and num_or_size_splits.ndim == 0:
        raise BuildError("split: the number of pieces must be a Python integer, not a tensor.")
    sizes = integers(num_or_size_splits, "list of sizes")
    count = len(sizes) if isinstance(sizes, tuple) else (sizes.shape or (None,))[0]
    if count is None and num is None:
        raise BuildError(f"split: the number of sizes in {sizes.spec} is unknown. Pass num=.")
    return apply("SplitV", value, sizes, axis, num_split=num or count, name=name)


def slice(
    input_: Operand[T], begin: Integers, size: Integers, name: str | None = None
) -> Result[T]:
    """The block of these sizes that starts at `begin`. A size of -1 takes the rest of its axis.

    >>> tm.evaluate(ops.slice([1, 2, 3, 4], [1], [2]))
    array([2, 3], dtype=int32)
    """
    x, starts, lengths = convert(input_), integers(begin, "begin"), integers(size, "size")
    if isinstance(starts, tuple) and isinstance(lengths, tuple):
        for start, length, limit in zip(starts, lengths, x.shape or (), strict=False):
            if start < 0 or (limit is not None and start + max(length, 0) > limit):
                raise BuildError(f"slice: {x.spec} has no block of size {size} at {begin}.")
    return apply("Slice", x, starts, lengths, name=name)


def tile(input: Operand[T], multiples: Integers, name: str | None = None) -> Result[T]:
    """The whole tensor, repeated so many times along each axis.

    >>> tm.evaluate(ops.tile([1, 2], [2]))
    array([1, 2, 1, 2], dtype=int32)
    """
    counts = integers(multiples, "multiples")
    if isinstance(counts, tuple) and min(counts, default=0) < 0:
        raise BuildError(f"tile: multiples cannot be negative, but got {multiples}.")
    return apply("Tile", input, counts, name=name)


def repeat(
    input: Operand[T], repeats: Integers, axis: int | None = None, name: str | None = None
) -> Result[T]:
    """Each slice along `axis`, repeated: all alike, or each by its count. None flattens first.

    >>> tm.evaluate(ops.repeat([1, 2], [3, 1]))
    array([1, 1, 1, 2], dtype=int32)
    """
    x = convert(input)
    if axis is None:
        x, axis = apply("Reshape", x, (-1,)), 0
    length = size_of(x, axis)
    counts = cast(convert(integers(repeats, "repeats"), dtypes.int32), dtypes.int32)
    known = counts.spec.value or (None,)
    if not isinstance(repeats, Tensor) and not holds_tensor(repeats):
        known = tuple(np.ravel(repeats).tolist())  # type: ignore[arg-type]
    if any(count is not None and count < 0 for count in known):
        raise BuildError(f"repeat: a count cannot be negative, but got {repeats}.")
    if counts.shape == (1,):
        each = counts[0] if known[0] is None else known[0]
        return take(x, apply("Range", 0, length * each, 1) // each, axis, name)
    counts = broadcast_to(counts, [length])
    ends = apply("Cumsum", counts, 0)
    total = apply("Sum", counts, 0) if None in known else sum(filter(None, known))
    sources = apply("UpperBound", ends[None], apply("Range", 0, total, 1)[None])
    return take(x, sources[0], axis, name)


def pad(
    tensor: Operand[T],
    paddings: TensorLike,
    mode: str = "CONSTANT",
    constant_values: Operand[T] = 0,
    name: str | None = None,
) -> Result[T]:
    """The tensor with ``[before, after]`` more on each axis: CONSTANT, REFLECT or SYMMETRIC.

    >>> tm.evaluate(ops.pad([1, 2, 3], [[2, 0]], "REFLECT"))
    array([3, 2, 1, 2, 3], dtype=int32)
    """
    mode = choice("pad", "mode", mode, ["CONSTANT", "REFLECT", "SYMMETRIC"])
    x = convert(tensor)
    if mode != "CONSTANT":
        return apply("MirrorPad", x, paddings, mode=mode, name=name)
    if isinstance(constant_values, int) and constant_values == 0:
        return apply("Pad", x, paddings, name=name)
    return apply("PadV2", x, paddings, constant_values, name=name)


def reverse(tensor: Operand[T], axis: Integers, name: str | None = None) -> Result[T]:
    """The tensor, backwards along these axes.

    >>> tm.evaluate(ops.reverse([1, 2, 3], [0]))
    array([3, 2, 1], dtype=int32)
    """
    x = convert(tensor)
    return apply("ReverseV2", x, checked_axes("reverse", x, axis), name=name)


def reverse_sequence(
    input: Operand[T],
    seq_lengths: TensorLike,
    seq_axis: int = 1,
    batch_axis: int = 0,
    name: str | None = None,
) -> Result[T]:
    """Each sequence of a batch, with its first `seq_lengths` steps backwards.

    >>> tm.evaluate(ops.reverse_sequence([[1, 2, 0]], [2]))
    array([[2, 1, 0]], dtype=int32)
    """
    return apply(
        "ReverseSequence", input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name
    )


def roll(input: Operand[T], shift: Integers, axis: Integers, name: str | None = None) -> Result[T]:
    """The elements moved on by `shift` along `axis`. Those that leave come back at the start.

    >>> tm.evaluate(ops.roll([1, 2, 3], 1, 0))
    array([3, 1, 2], dtype=int32)
    """
    x = convert(input)
    axes = checked_axes("roll", x, axis, distinct=False)
    return apply("Roll", x, integers(shift, "shift"), axes, name=name)
