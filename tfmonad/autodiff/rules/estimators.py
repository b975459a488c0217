"""Ops with no derivative in the usual sense, and the stand-ins that training uses for them."""

from typing import Any

from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import unbroadcast
from tfmonad.autodiff.rules.numbers import where
from tfmonad.autodiff.rules.sizes import rank, reshape
from tfmonad.graph.tensor import apply


@rule("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3")
def _straight_through(op: Site, g: Any) -> Any:
    return op.by_first(g)


@rule("QuantizeAndDequantizeV4")
def _straight_through_range(op: Site, g: Any) -> Any:
    x, low, high = op.inputs
    if (axis := op.attrs["axis"]) != -1:
        shape = apply("OneHot", axis, rank(x), -1, 1)
        low, high = reshape(low, shape), reshape(high, shape)
    return where((low <= x) & (x <= high), g), None, None


@rule(*["FakeQuantWithMinMax" + end for end in ("Args", "Vars", "VarsPerChannel")])
def _fake_quantize(op: Site, g: Any) -> Any:
    x, *bounds = op.inputs
    options = op.options("min", "max", "num_bits", "narrow_range")
    passed = apply(op.node.op + "Gradient", apply("OnesLike", x), x, *bounds, **options)
    inside = (passed[0] if bounds else passed) > 0
    # Outside of the range, which is moved to hold zero, the output is one of the bounds.
    sides = zip(bounds, (x < 0, x > 0), strict=False)
    clipped = [unbroadcast(op, where(~inside & side, g), bound, [x]) for bound, side in sides]
    return [where(inside, g), *clipped]


@rule("RandomGamma", "StatelessRandomGammaV2", "StatelessRandomGammaV3")
def _gamma(op: Site, g: Any) -> Any:
    # A sample moves with the concentration so as to keep its quantile.
    *rest, alpha = op.inputs
    slope = apply("RandomGammaGrad", apply("BroadcastTo", alpha, shape_of(op.output)), op.output)
    return [None] * len(rest) + [unbroadcast(op, g * slope, alpha, [op.output])]
