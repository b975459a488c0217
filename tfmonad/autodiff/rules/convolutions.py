"""Convolutions. One is linear in its input and in its filter, and so are its two backward ops.

All three are faces of one form in (x, filter, y), and the gradients of each are the other two.
"""

from typing import Any, NamedTuple

from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.sizes import size
from tfmonad.graph.tensor import apply


class _Kernels(NamedTuple):
    forward: str
    by_input: str
    by_filter: str


_FAMILIES = (
    _Kernels("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    _Kernels("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    _Kernels(*["DepthwiseConv2dNative" + end for end in ("", "BackpropInput", "BackpropFilter")]),
)
_KERNELS = {name: family for family in _FAMILIES for name in family}
_OPTIONS = "strides", "padding", "explicit_paddings", "data_format", "dilations"


def _backward(op: Site, x: Any, w: Any, dy: Any, needs: tuple[bool, bool]) -> list[Any]:
    """The gradients by `x` and by the filter `w`. Each uses only the shape of its own operand."""
    kernels, options = _KERNELS[op.node.op], op.options(*_OPTIONS)
    if max(options["dilations"]) > 1:
        return _dilated(kernels, options, x, w, dy, needs)
    return _grouped(kernels, options, x, w, dy, needs)


def _plain(kernels: _Kernels, options: Any, x: Any, w: Any, dy: Any, needs: Any) -> list[Any]:
    if needs[0] and options["padding"] == "EXPLICIT" and 2 in options["strides"]:
        # XLA aborts the process on a filter of 2 at stride 2 with a margin of 1 on both sides.
        margins = explicit_margins(options)
        valid = options | {"padding": "VALID", "explicit_paddings": ()}
        dx, dw = _plain(kernels, valid, apply("Pad", x, margins), w, dy, needs)
        return [apply("Slice", dx, [before for before, _ in margins], shape_of(x)), dw]
    return [
        apply(kernels.by_input, shape_of(x), w, dy, **options) if needs[0] else None,
        apply(kernels.by_filter, x, shape_of(w), dy, **options) if needs[1] else None,
    ]


def explicit_margins(attrs: Any) -> list[Any]:
    """The padding before and after each axis, of an op whose padding is EXPLICIT."""
    listed = attrs["explicit_paddings"]
    return [listed[i : i + 2] for i in range(0, len(listed), 2)]


def _grouped(kernels: _Kernels, options: Any, x: Any, w: Any, dy: Any, needs: Any) -> list[Any]:
    """A filter with fewer channels than its input makes groups, which the CPU kernels refuse."""
    axis = options["data_format"].index("C")
    channels, seen = x.shape and x.shape[axis], w.shape and w.shape[-2]
    if not channels or not seen or channels == seen:
        return _plain(kernels, options, x, w, dy, needs)
    groups = [
        apply("Split", i, whole, num_split=channels // seen)
        for i, whole in ((axis, x), (-1, w), (axis, dy))
    ]
    pairs = [_plain(kernels, options, a, b, c, needs) for a, b, c in zip(*groups, strict=True)]
    dxs, dws = zip(*pairs, strict=True)
    return [
        apply("ConcatV2", dxs, axis) if needs[0] else None,
        apply("ConcatV2", dws, -1) if needs[1] else None,
    ]


def _margins(options: Any, axis: int, length: Any, reach: Any) -> tuple[Any, Any]:
    """The zeros that a convolution imagines before and after one axis."""
    if options["padding"] == "EXPLICIT":
        return tuple(explicit_margins(options)[axis])
    if options["padding"] == "VALID":
        return 0, 0
    lacking = reach - (length - 1) % options["strides"][axis]
    both = (lacking + abs(lacking)) // 2
    return both // 2, both - both // 2


def _dilated(kernels: _Kernels, options: Any, x: Any, w: Any, dy: Any, needs: Any) -> list[Any]:
    """The CPU's backward kernels refuse dilation. But the pixels that a dilated filter sees
    together form a coarser image, and on a batch of those images the convolution is a plain one.
    """
    layout, strides, rates = options["data_format"], options["strides"], options["dilations"]
    spatial = [i for i, letter in enumerate(layout) if letter not in "NC"]
    blocks = tuple(rates[1 : spatial[-1] + 1])
    margins: list[Any] = [[0, 0] for _ in blocks]
    surplus: list[Any] = [[0, 0] for _ in blocks]
    lengths = {}
    for place, axis in enumerate(spatial):
        length, reach = size(x, axis), (size(w, place) - 1) * rates[axis]
        before, after = _margins(options, axis, length, reach)
        extra = -(before + length + after) % rates[axis]
        margins[axis - 1], surplus[axis - 1] = [before, after + extra], [0, extra]
        lengths[axis] = before + length + after - reach
    ones = (1,) * len(layout)
    if max(strides) > 1:  # A stride keeps some outputs of a convolution that has none.
        shape = tuple([lengths[i] if i in lengths else size(dy, i) for i in range(len(layout))])
        dy = apply("StridedSliceGrad", shape, (0,) * len(layout), shape, tuple(strides), dy)
    coarse = apply("SpaceToBatchND", x, blocks, margins)
    dy = apply("SpaceToBatchND", dy, blocks, surplus)
    plain = {"strides": ones, "padding": "VALID", "data_format": layout}
    dx, dw = _grouped(kernels, plain, coarse, w, dy, needs)
    return [None if dx is None else apply("BatchToSpaceND", dx, blocks, margins), dw]


def _forward(op: Site, x: Any, w: Any) -> Any:
    return apply(_KERNELS[op.node.op].forward, x, w, **op.options(*_OPTIONS))


@rule(*[family.forward for family in _FAMILIES])
def _convolution(op: Site, g: Any) -> Any:
    x, w = op.inputs
    return _backward(op, x, w, g, (op.needs[0], op.needs[1]))


@rule(*[family.by_input for family in _FAMILIES])
def _by_input(op: Site, g: Any) -> Any:
    _, w, dy = op.inputs
    return None, _backward(op, g, w, dy, (False, op.needs[1]))[1], _forward(op, g, w)


@rule(*[family.by_filter for family in _FAMILIES])
def _by_filter(op: Site, g: Any) -> Any:
    x, _, dy = op.inputs
    return _backward(op, x, g, dy, (op.needs[0], False))[0], None, _forward(op, x, g)
