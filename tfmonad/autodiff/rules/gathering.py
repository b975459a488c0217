"""Ops that pick or place elements by index. Gathering and scattering undo each other."""

from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import Rows, gradient_spec, shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import sum_to
from tfmonad.autodiff.rules.numbers import indicator, sum_all, where, zeros_like
from tfmonad.autodiff.rules.sizes import (
    cast,
    integer,
    join,
    part,
    product,
    rank,
    reshape,
    reshape_like,
    shape_as,
    size,
    sizes,
    span,
)
from tfmonad.graph.tensor import apply


def _rows(g: Any, table: Any, indices: Any) -> Rows:
    if indices.ndim == 1:
        return Rows(indices, g, table)
    flat, shape = reshape(indices, (-1,)), gradient_spec(table).shape
    count = -1 if shape and all(shape[1:]) else size(flat, 0)
    return Rows(flat, reshape(g, join((count,), sizes(table)[1:])), table)


def scatter_along(g: Any, shape: Any, indices: Any, axis: Any, batch: Any) -> Any:
    """The gradient of a gather along `axis` of a tensor of `shape`, with `batch` shared axes."""
    batches, outer = product(part(shape, None, batch)), product(part(shape, batch, axis))
    length, inner = product(part(shape, axis, axis + 1)), product(part(shape, axis + 1))
    count = product(part(sizes(indices), batch))
    places = reshape(indices, (batches, count))
    if not (isinstance(batches, int) and batches == 1):
        places = places + reshape(cast(span(batches) * length, places.dtype), (batches, 1))
    if isinstance(outer, int) and outer == 1:
        blocks = reshape(g, (batches, count, inner))
        return reshape(apply("UnsortedSegmentSum", blocks, places, batches * length), shape)
    blocks = apply("Transpose", reshape(g, (batches, outer, count, inner)), (0, 2, 1, 3))
    sums = apply("UnsortedSegmentSum", blocks, places, batches * length)
    blocks = apply("Transpose", reshape(sums, (batches, length, outer, inner)), (0, 2, 1, 3))
    return reshape(blocks, shape)


@rule("Gather", "GatherV2", "ResourceGather")
def _gather(op: Site, g: Any) -> Any:
    x, indices, *rest = op.inputs
    batch = op.attrs.get("batch_dims", 0)
    if batch < 0:
        batch = batch + rank(indices)
    axis = integer(rest[0]) if rest else batch
    if not isinstance(axis, int) or axis < 0:
        axis = axis % rank(x)
    if isinstance(axis, int) and axis == 0:
        gradient = _rows(g, x, indices)
    else:
        gradient = scatter_along(g, sizes(x), indices, axis, batch)
    return op.by_first(gradient)


@rule("GatherNd", "ResourceGatherNd")
def _gather_nd(op: Site, g: Any) -> Any:
    x, indices = op.inputs
    return apply("ScatterNd", indices, g, shape_as(x, indices.dtype), **_policy(op)), None


def _policy(op: Site) -> dict[str, Any]:
    return op.options("bad_indices_policy")


def _picked(op: Site, g: Any, indices: Any) -> Any:
    return apply("GatherNd", g, indices, **_policy(op))


@rule("ScatterNd")
def _scatter_nd(op: Site, g: Any) -> Any:
    return None, _picked(op, g, op.inputs[0]), None


@rule("TensorScatterAdd", "ScatterNdNonAliasingAdd")
def _scatter_add(op: Site, g: Any) -> Any:
    return g, None, _picked(op, g, op.inputs[1])


@rule("TensorScatterSub")
def _scatter_sub(op: Site, g: Any) -> Any:
    return g, None, -_picked(op, g, op.inputs[1])


@rule("TensorScatterUpdate")
def _scatter_update(op: Site, g: Any) -> Any:
    _, indices, updates = op.inputs
    rest = apply(op.node.op, g, indices, zeros_like(updates), **_policy(op))
    # Of several updates to one place, one wins. Scattering their numbers shows which.
    numbers = reshape_like(span(apply("Size", updates)), updates)
    board = apply(op.node.op, apply("Fill", shape_of(g), 0), indices, numbers, **_policy(op))
    won = apply("Equal", _picked(op, board, indices), numbers)
    return rest, None, where(won, _picked(op, g, indices))


@rule("TensorScatterMax", "TensorScatterMin")
def _scatter_extreme(op: Site, g: Any) -> Any:
    x, indices, updates = op.inputs
    kept = indicator(apply("Equal", x, op.output), g)
    won = indicator(apply("Equal", updates, _picked(op, op.output, indices)), g)
    share = g / apply("TensorScatterAdd", kept, indices, won, **_policy(op))
    return kept * share, None, won * _picked(op, share, indices)


@rule("SparseToDense")
def _sparse_to_dense(op: Site, g: Any) -> Any:
    indices, _, values, _ = op.inputs
    places = reshape(indices, (-1, rank(g)))
    picked = apply("GatherNd", g, places)
    rest = apply("TensorScatterUpdate", g, places, zeros_like(picked))
    return None, None, sum_to(op, picked, values), sum_all(rest)


@rule("OneHot")
def _one_hot(op: Site, g: Any) -> Any:
    indices, depth, *_ = op.inputs
    hot = apply("OneHot", indices, depth, True, False, axis=op.attrs["axis"])
    return None, None, sum_all(where(hot, g)), sum_all(where(hot, 0, g))


@rule("TopKV2")
def _top_k(op: Site, g: Any, _: Any) -> Any:
    x, last = op.inputs[0], rank(op.inputs[0]) - 1
    return scatter_along(g, sizes(x), cast(op.outputs[1], dtypes.int32), last, last), None


@rule("NthElement")
def _nth_element(op: Site, g: Any) -> Any:
    equal = indicator(apply("Equal", op.inputs[0], apply("ExpandDims", op.output, -1)), g)
    return equal * apply("ExpandDims", g / apply("Sum", equal, -1), -1), None


@rule("DynamicPartition")
def _dynamic_partition(op: Site, *gs: Any) -> Any:
    x, partitions = op.inputs
    numbers = reshape_like(span(apply("Size", partitions)), partitions)
    places = apply("DynamicPartition", numbers, partitions, num_partitions=len(gs))
    return reshape_like(apply("DynamicStitch", places, gs), x), None


@rule("DynamicStitch", "ParallelDynamicStitch")
def _dynamic_stitch(op: Site, g: Any) -> Any:
    places = op.inputs[: len(op.inputs) // 2]
    # Of several rows for one place, the last wins. Stitching their numbers shows which.
    numbers, start = [], 0
    for indices in places:
        stop = start + product(sizes(indices))
        numbers.append(reshape_like(span(stop, start), indices))
        start = stop
    winners = apply("DynamicStitch", places, numbers)
    padded = with_zero_row(g)
    gradients = []
    for indices, own in zip(places, numbers, strict=True):
        won = apply("Equal", apply("GatherV2", winners, indices, 0), own)
        gradients.append(apply("GatherV2", padded, where(won, indices + 1), 0))
    return [None] * len(places) + gradients


def with_zero_row(g: Any) -> Any:
    """`g` after a row of zeros, for the indices that stand for nothing to gather."""
    zeros = apply("Fill", join((1,), sizes(g)[1:]), 0, T=g.dtype)
    return apply("ConcatV2", [zeros, g], 0)
