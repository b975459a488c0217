"""Pooling, and other ops over sliding windows."""

import math
from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.convolutions import explicit_margins
from tfmonad.autodiff.rules.numbers import indicator, summed, where
from tfmonad.autodiff.rules.sizes import (
    cast,
    fixed,
    opaque,
    product,
    reshape,
    reshape_like,
    size,
    span,
)
from tfmonad.autodiff.sweep import pull_back
from tfmonad.graph.tensor import apply

_WINDOW = "ksize", "strides", "padding", "data_format"


@rule("AvgPool", "AvgPool3D")
def _avg_pool(op: Site, g: Any) -> Any:
    return [apply(op.node.op + "Grad", shape_of(op.inputs[0]), g, **op.options(*_WINDOW))]


@rule("AvgPoolGrad", "AvgPool3DGrad")
def _avg_pool_backward(op: Site, g: Any) -> Any:
    return None, apply(op.node.op.removesuffix("Grad"), g, **op.options(*_WINDOW))


@rule("MaxPool", "MaxPoolV2", "MaxPool3D", "MaxPoolWithArgmax", takes_none=True)
def _max_pool(op: Site, g: Any, *_: Any) -> Any:
    x, *window = op.inputs
    name = {"MaxPoolV2": "MaxPoolGradV2", "MaxPool3D": "MaxPool3DGrad"}.get(op.node.op)
    options = op.options(*_WINDOW, "explicit_paddings")
    gradient = apply(name or "MaxPoolGrad", x, op.output, g, *window, **options)
    return op.by_first(gradient)


# One of each pair sends values to the maxima of the windows, and the other fetches them.
_ADJOINTS = {
    "MaxPoolGrad": "MaxPoolGradGrad",
    "MaxPoolGradV2": "MaxPoolGradGradV2",
    "MaxPool3DGrad": "MaxPool3DGradGrad",
}
_ADJOINTS |= {adjoint: name for name, adjoint in _ADJOINTS.items()}


@rule(*_ADJOINTS)
def _max_pool_backward(op: Site, g: Any) -> Any:
    x, y, _, *window = op.inputs
    options = op.options(*_WINDOW)
    if options["padding"] == "EXPLICIT":  # MaxPoolGradGrad lacks it.
        margins = explicit_margins(op.attrs)
        x, g = apply("PadV2", x, margins, -math.inf), apply("Pad", g, margins)
        options["padding"] = "VALID"
    gradient = apply(_ADJOINTS[op.node.op], x, y, g, *window, **options)
    return [None, None, gradient] + [None] * len(window)


def _cells(op: Site, x: Any, bounds: Any, axis: int) -> tuple[Any, Any]:
    """The first and last place of each cell of a fractional pooling, as columns."""
    bounds = reshape(cast(opaque(bounds), dtypes.int32), (-1, 1))  # Inferred one too short.
    stops = bounds[1:] if op.attrs["overlapping"] else bounds[1:] - 1
    return bounds[:-1], apply("Minimum", stops, size(x, axis) - 1)


@rule("FractionalAvgPool", takes_none=True)
def _fractional_avg_pool(op: Site, g: Any, *_: Any) -> Any:
    x = op.inputs[0]
    for axis, equation in ((1, "bijc,ih->bhjc"), (2, "bhjc,jw->bhwc")):
        first, last = _cells(op, x, op.outputs[axis], axis)
        places = span(size(x, axis))
        members = indicator((first <= places) & (places <= last), g)
        g = apply("Einsum", [g, members / summed(members, 1)], equation=equation)
    return [g]


@rule("FractionalMaxPool", takes_none=True)
def _fractional_max_pool(op: Site, g: Any, *_: Any) -> Any:
    y, rows, columns = op.outputs
    options = op.options("overlapping")
    return [apply("FractionalMaxPoolGrad", op.inputs[0], y, g, rows, columns, **options)]


def _at_largest(keys: Any, values: Any) -> Any:
    """Of windows laid out as [batch, y, x, member, channel], the values at the largest keys."""
    chosen = apply("OneHot", apply("ArgMax", keys, 3), size(keys, 3), True, False, axis=3)
    return summed(where(chosen, values), 3, keep=False)


@rule("FractionalMaxPoolGrad")
def _fractional_max_pool_backward(op: Site, g: Any) -> Any:
    x, y, _, rows, columns = op.inputs

    def windows(image: Any) -> Any:
        for axis, bounds in ((2, columns), (1, rows)):
            first, last = _cells(op, x, bounds, axis)
            offsets = span(apply("Max", last - first, (0, 1)) + 1)
            image = apply("GatherV2", image, apply("Minimum", first + offsets, last), axis)
        image = apply("Transpose", image, (0, 1, 3, 2, 4, 5))
        members = size(image, 3) * size(image, 4)
        return reshape(image, (size(y, 0), size(y, 1), size(y, 2), members, size(y, 3)))

    return None, None, _at_largest(windows(x), windows(g)), None, None


@rule("ExtractImagePatches", "ExtractVolumePatches")
def _patches(op: Site, g: Any) -> Any:
    x, options = op.inputs[0], op.options("ksizes", "strides", "rates", "padding")
    batch, *lengths, channels = (size(x, i) for i in range(len(options["ksizes"])))
    # Patches of the pixels' numbers say where each value came from. Padding gets the number 0.
    count = product(lengths)
    numbers = cast(reshape(span(count + 1, 1), (1, *lengths, 1)), dtypes.float64)
    places = reshape(cast(apply(op.node.op, numbers, **options), dtypes.int32), (-1,)) - 1
    values = apply("Transpose", reshape(g, (batch, size(places, 0), channels)), (1, 0, 2))
    sums = apply("UnsortedSegmentSum", values, places, count)
    return [reshape_like(apply("Transpose", sums, (1, 0, 2)), x)]


@rule("Dilation2D")
def _dilation(op: Site, g: Any) -> Any:
    x, w = op.inputs
    options = op.options("strides", "rates", "padding")
    return [apply("Dilation2DBackprop" + by, x, w, g, **options) for by in ("Input", "Filter")]


@rule("Dilation2DBackpropInput", "Dilation2DBackpropFilter")
def _dilation_backward(op: Site, g: Any) -> Any:
    x, w, dy = op.inputs
    height, width = (fixed(w.shape and w.shape[i], "the size of the filter") for i in (0, 1))
    options = op.options("strides", "rates", "padding")
    taps = height * width, size(w, 2)

    def windows(image: Any) -> Any:
        patches = apply("ExtractImagePatches", image, ksizes=(1, height, width, 1), **options)
        return reshape(patches, (size(dy, 0), size(dy, 1), size(dy, 2), *taps))

    inside = windows(apply("OnesLike", x)) > 0
    keys = where(inside, windows(x) + reshape(w, taps), -math.inf)
    values = windows(g) if op.node.op.endswith("Input") else reshape(g, taps)
    return None, None, _at_largest(keys, values)


def _window_sums(op: Site, x: Any) -> Any:
    """For each channel, the sum over its neighbours."""
    channels = span(size(x, 3))
    near = abs(channels - reshape(channels, (-1, 1))) <= op.attrs["depth_radius"]
    return apply("BatchMatMulV2", x, indicator(near, x))


@rule("LRN")
def _local_response(op: Site, g: Any) -> Any:
    options = op.options("depth_radius", "bias", "alpha", "beta")
    return [apply("LRNGrad", g, op.inputs[0], op.output, **options)]


@rule("LRNGrad")
def _local_response_backward(op: Site, g: Any) -> Any:
    bias, alpha, beta = op.options("bias", "alpha", "beta").values()

    def backward(dy: Any, x: Any, y: Any) -> Any:
        norm = bias + alpha * _window_sums(op, x * x)
        return [dy * norm**-beta - 2 * alpha * beta * x * _window_sums(op, dy * y / norm)]

    return pull_back(op.draft, backward, op.inputs, [g])
