"""Sparse and ragged tensors. Their gradients are by their values, in the same places."""

from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import Rows
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import sum_to
from tfmonad.autodiff.rules.gathering import with_zero_row
from tfmonad.autodiff.rules.matrices import adjoint, as_column
from tfmonad.autodiff.rules.numbers import conj, sum_all, summed, where
from tfmonad.autodiff.rules.sizes import (
    among,
    cast,
    rank,
    reshape,
    reshape_like,
    shape_as,
    size,
    span,
)
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import apply


def _take(x: Any, indices: Any) -> Any:
    return apply("GatherV2", x, indices, 0)


def _numbers(values: Any) -> Any:
    """1, 2, ... in the shape of `values`. Sent through an op, they show where each value went."""
    return reshape_like(span(apply("Size", values) + 1, 1), values)


def _sent_back(g: Any, numbers: Any, values: Any) -> Any:
    count = apply("Size", values)
    return reshape_like(apply("UnsortedSegmentSum", g, numbers - 1, count), values)


# For an op that only moves values: which input has them, which output, and which input fills gaps.
_MOVERS = {
    "SparseReorder": (1, 1, None),
    "SparseSlice": (1, 1, None),
    "SparseFillEmptyRows": (1, 1, 3),
    "RaggedFillEmptyRows": (1, 1, 3),
}


@rule(*_MOVERS, takes_none=True)
def _moved(op: Site, *gs: Any) -> Any:
    source, target, filler = _MOVERS[op.node.op]
    inputs: list[Any] = list(op.inputs)
    gradients: list[Any] = [None] * len(inputs)
    inputs[source] = _numbers(inputs[source])
    if filler is not None:
        inputs[filler] = 0
    numbers = apply(op.node.op, *inputs)[target]
    gradients[source] = _sent_back(gs[target], numbers, op.inputs[source])
    if filler is not None:
        gradients[filler] = sum_all(where(numbers < 1, gs[target]))
    return gradients


@rule("RaggedGather", takes_none=True)
def _ragged_gather(op: Site, *gs: Any) -> Any:
    *splits, values, indices = op.inputs
    options = op.options("OUTPUT_RAGGED_RANK")
    rows = apply(op.node.op, splits, span(size(values, 0)), indices, **options)[1]
    return [None] * len(splits) + [Rows(rows, gs[-1], values), None]


@rule("RaggedTensorToSparse", takes_none=True)
def _ragged_to_sparse(op: Site, _: Any, g: Any, __: Any) -> Any:
    return [None] * (len(op.inputs) - 1) + [reshape_like(g, op.inputs[-1])]


@rule("RaggedTensorToTensor")
def _ragged_to_dense(op: Site, g: Any) -> Any:
    shape, values, default, *partitions = op.inputs
    options = op.options("row_partition_types")
    numbers = apply(op.node.op, shape, _numbers(values), 0, partitions, **options)
    by_default = sum_to(op, where(numbers < 1, g), default)
    return [None, _sent_back(g, numbers, values), by_default] + [None] * len(partitions)


@rule("SparseTensorDenseAdd")
def _add_dense(op: Site, g: Any) -> Any:
    return None, apply("GatherNd", g, op.inputs[0]), None, g


@rule("SparseAdd", takes_none=True)
def _add(op: Site, _: Any, g: Any, __: Any) -> Any:
    # The backward kernel only moves values, so on numbers it says where to fetch each gradient.
    moved = apply("SparseAddGrad", _numbers(g), op.inputs[0], op.inputs[3], op.output)
    da, db = (_take(with_zero_row(g), numbers) for numbers in moved)
    return None, da, None, None, db, None, None


@rule("SparseTensorDenseMatMul")
def _matmul(op: Site, g: Any) -> Any:
    indices, values, shape, b = op.inputs
    flip_a, flip_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    rows, columns = apply("Unpack", indices, num=2, axis=1)[:: -1 if flip_a else 1]
    right = adjoint(b) if flip_b else b
    by_values = summed(_take(g, rows) * conj(_take(right, columns)), 1, keep=False)
    db = apply(op.node.op, indices, values, shape, g, adjoint_a=not flip_a)
    return None, conj(by_values) if flip_a else by_values, None, adjoint(db) if flip_b else db


@rule("SparseReduceSum")
def _sum(op: Site, g: Any) -> Any:
    indices, _, shape, axes = op.inputs
    reduced = among(axes, apply("Size", shape))
    aligned = reshape(g, where(reduced, 1, shape))
    return None, apply("GatherNd", aligned, where(reduced, 0, indices)), None, None


@rule("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def _with_dense(op: Site, g: Any) -> Any:
    indices, values, _, other = op.inputs
    shape = apply("ConcatV2", [(1,), shape_as(other, dtypes.int32)], 0)  # So a scalar has an axis.
    trailing = apply("Pad", indices, ((0, 0), (1, 0)))[:, -1 - rank(other) :]
    places = apply("Minimum", trailing, cast(shape, indices.dtype) - 1)
    met = conj(apply("GatherNd", reshape(other, shape), places))
    if op.node.op.endswith("Add"):
        by_values, by_met = g, g
    elif op.node.op.endswith("Mul"):
        by_values, by_met = g * met, g * conj(values)
    else:
        by_values, by_met = g / met, -g * conj(op.output) / met
    by_other = apply("ScatterNd", places, by_met, cast(shape, indices.dtype))
    return None, by_values, None, reshape_like(by_other, other)


@rule("SparseSoftmax")
def _softmax(op: Site, g: Any) -> Any:
    indices, y = op.inputs[0], op.output
    lines = apply("UniqueV2", indices[:, :-1], (0,)).idx
    sums = apply("UnsortedSegmentSum", g * y, lines, size(y, 0))
    return None, (g - _take(sums, lines)) * y, None


@rule("CTCLoss", takes_none=True)
def _ctc_loss(op: Site, g: Any, g_gradient: Any) -> Any:
    if g_gradient is not None:
        raise BuildError("Its kernel gives the first derivative only.")
    return as_column(g) * op.outputs[1], None, None, None
