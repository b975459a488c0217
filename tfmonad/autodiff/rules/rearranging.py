"""Ops that move, repeat or drop elements by a fixed pattern. The gradient moves them back."""

from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import sum_to, unbroadcast
from tfmonad.autodiff.rules.numbers import sum_all, summed
from tfmonad.autodiff.rules.sizes import (
    cast,
    integer,
    integers,
    known,
    rank,
    reshape,
    reshape_like,
    shape_as,
    size,
    sizes,
    span,
)
from tfmonad.graph.tensor import apply

_MASKS = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"


@rule("Reshape", "ExpandDims", "Squeeze")
def _reshape(op: Site, g: Any) -> Any:
    return op.by_first(reshape_like(g, op.inputs[0]))


@rule("Transpose", "ConjugateTranspose")
def _transpose(op: Site, g: Any) -> Any:
    order = integers(op.inputs[1])
    if isinstance(order, tuple):
        inverse: Any = tuple(sorted(range(len(order)), key=lambda i: order[i] % len(order)))
    else:
        inverse = apply("InvertPermutation", order % apply("Size", order))
    return apply(op.node.op, g, inverse), None


@rule("Fill")
def _fill(_: Site, g: Any) -> Any:
    return None, sum_all(g)


@rule("Range")
def _range(_: Site, g: Any) -> Any:
    return sum_all(g), None, sum_all(g * cast(span(size(g, 0)), g.dtype))


@rule("BroadcastTo")
def _broadcast_to(op: Site, g: Any) -> Any:
    return unbroadcast(op, g, op.inputs[0], [op.output]), None


@rule("Tile")
def _tile(op: Site, g: Any) -> Any:
    x, counts = op.inputs[0], integers(op.inputs[1])
    if isinstance(counts, tuple) and x.ndim is not None:
        split = [n for pair in zip(counts, sizes(x), strict=True) for n in pair]
        axes: Any = tuple(range(0, len(split), 2))
        return summed(reshape(g, tuple(split)), axes, keep=False), None
    split = reshape(apply("Pack", [counts, shape_of(x)], axis=1), (-1,))
    return summed(reshape(g, split), span(rank(x)) * 2, keep=False), None


@rule("Pack")
def _pack(op: Site, g: Any) -> Any:
    return apply("Unpack", g, num=len(op.inputs), axis=op.attrs["axis"])


@rule("Unpack")
def _unpack(op: Site, *gs: Any) -> Any:
    return [apply("Pack", gs, axis=op.attrs["axis"])]


def _pieces(g: Any, xs: Any, axis: Any) -> Any:
    axis = integer(axis)
    lengths = [size(x, axis) for x in xs]
    unknown = [i for i, n in enumerate(lengths) if not isinstance(n, int)]
    if len(unknown) == 1:
        lengths[unknown[0]] = -1
    return apply("SplitV", g, tuple(lengths), axis, num_split=len(xs))


@rule("ConcatV2")
def _concat_v2(op: Site, g: Any) -> Any:
    return [*_pieces(g, op.inputs[:-1], op.inputs[-1]), None]


@rule("Concat")
def _concat(op: Site, g: Any) -> Any:
    return [None, *_pieces(g, op.inputs[1:], op.inputs[0])]


def _joined(gs: Any, axis: Any) -> Any:
    return apply("ConcatV2", gs, axis) if len(gs) > 1 else gs[0]


@rule("Split")
def _split(op: Site, *gs: Any) -> Any:
    return None, _joined(gs, op.inputs[0])


@rule("SplitV")
def _split_v(op: Site, *gs: Any) -> Any:
    return op.by_first(_joined(gs, op.inputs[2]))


@rule("Slice")
def _slice(op: Site, g: Any) -> Any:
    x, begin = op.inputs[0], integers(op.inputs[1])
    whole, taken = shape_of(x), shape_of(op.output)
    if all(isinstance(items, tuple) for items in (begin, whole, taken)):
        margins: Any = [[i, n - m - i] for i, n, m in zip(begin, whole, taken, strict=True)]
    else:
        margins = apply("Pack", [begin, apply("Sub", whole, taken) - begin], axis=1)
    return op.by_first(g if x.shape == () else apply("Pad", g, margins))


def _unslice(op: Site, g: Any) -> Any:
    x, *bounds = op.inputs[:4]
    return apply(
        "StridedSliceGrad", shape_as(x, bounds[0].dtype), *bounds, g, **op.options(*_MASKS)
    )


@rule("StridedSlice")
def _strided_slice(op: Site, g: Any) -> Any:
    return op.by_first(_unslice(op, g))


@rule("StridedSliceGrad")
def _strided_slice_backward(op: Site, g: Any) -> Any:
    return [None] * 4 + [apply("StridedSlice", g, *op.inputs[1:4], **op.options(*_MASKS))]


@rule("TensorStridedSliceUpdate")
def _strided_update(op: Site, g: Any) -> Any:
    bounds, masks = op.inputs[1:4], op.options(*_MASKS)
    taken = apply("StridedSlice", g, *bounds, **masks)
    rest = apply(op.node.op, g, *bounds, apply("ZerosLike", taken), **masks)
    return rest, None, None, None, sum_to(op, taken, op.inputs[4])


@rule("Pad", "PadV2")
def _pad(op: Site, g: Any) -> Any:
    x, margins = op.inputs[:2]
    listed = known(margins)
    begin = cast(margins, dtypes.int32)[:, 0] if listed is None else listed[::2]
    extent = shape_of(x)
    if listed is not None and x.shape is not None:
        whole = [n is None and not after for n, after in zip(x.shape, listed[1::2], strict=True)]
        extent = tuple([-1 if rest else size(x, i) for i, rest in enumerate(whole)])
    results = op.by_first(apply("Slice", g, begin, extent))
    if op.node.op == "PadV2" and op.needs[2]:
        results[2] = sum_all(g * apply("PadV2", apply("ZerosLike", x), margins, 1))
    return results


# The op that undoes each of these when it is given the same other inputs and attributes.
_ADJOINTS = {
    "Reverse": "Reverse",
    "ReverseV2": "ReverseV2",
    "ReverseSequence": "ReverseSequence",
    "MatrixBandPart": "MatrixBandPart",
    "MirrorPad": "MirrorPadGrad",
    "SpaceToDepth": "DepthToSpace",
    "SpaceToBatch": "BatchToSpace",
    "SpaceToBatchND": "BatchToSpaceND",
    "Diag": "DiagPart",
}
_ADJOINTS |= {adjoint: name for name, adjoint in _ADJOINTS.items()}


@rule(*_ADJOINTS)
def _adjoint(op: Site, g: Any) -> Any:
    options = op.options("seq_dim", "batch_dim", "mode", "block_size", "data_format")
    return op.by_first(apply(_ADJOINTS[op.node.op], g, *op.inputs[1:], **options))


@rule("Roll")
def _roll(op: Site, g: Any) -> Any:
    _, shift, axis = op.inputs
    return op.by_first(apply("Roll", g, -shift, axis))
