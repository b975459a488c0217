"""Reductions and scans along axes."""

import math
from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.numbers import conj, indicator, summed, where
from tfmonad.autodiff.rules.sizes import among, cast, known, product, rank, reshape, size, span
from tfmonad.graph.tensor import apply


def _axes(op: Site) -> list[int] | None:
    """The reduced axes, in order and from 0, if they are known."""
    x, axes = op.inputs[0], known(op.inputs[1])
    if axes is None or x.ndim is None:
        return None
    return sorted({i % x.ndim for i in axes}) if x.ndim else []


def _aligned(op: Site, y: Any) -> Any:
    """`y`, which is shaped like the output, ready to broadcast against the input."""
    x, axes = op.inputs[0], _axes(op)
    if op.attrs["keep_dims"] or y.shape == ():
        return y
    if axes is None:
        reduced = among(op.inputs[1], rank(x))
        return apply("Reshape", y, where(reduced, 1, shape_of(x)))
    if axes == list(range(len(axes))):
        return y
    kept = [1 if i in axes else n for i, n in enumerate(x.shape or ())]
    if kept.count(None) <= 1 and 0 not in kept:
        return apply("Reshape", y, tuple([-1 if n is None else n for n in kept]))
    for axis in axes:
        y = apply("ExpandDims", y, axis)
    return y


@rule("Sum")
def _sum(op: Site, g: Any) -> Any:
    shape = shape_of(op.inputs[0])
    if g.shape == ():
        return apply("Fill", shape, g), None
    return apply("BroadcastTo", _aligned(op, g), shape), None


@rule("Mean")
def _mean(op: Site, g: Any) -> Any:
    x, axes = op.inputs[0], _axes(op)
    if axes is not None and None not in (counts := [x.spec.shape[i] for i in axes]):  # type: ignore[index]
        return _sum(op, g * (1 / max(math.prod(counts), 1)))  # type: ignore[arg-type]
    if g.shape == ():
        count = apply("Size", x)
    elif axes is not None:
        count = product([size(x, i) for i in axes])
    else:
        count = apply("Size", x) // apply("Maximum", apply("Size", g), 1)
    if g.dtype is dtypes.float16:  # It cannot count past 65,504.
        return _sum(op, cast(cast(g, dtypes.float32) / cast(count, dtypes.float32), g.dtype))
    return _sum(op, g / cast(count, g.dtype))


@rule("Max", "Min")
def _extreme(op: Site, g: Any) -> Any:
    x, axes = op.inputs
    winners = indicator(apply("Equal", x, _aligned(op, op.output)), g)
    return winners * (_aligned(op, g) / summed(winners, axes)), None


@rule("EuclideanNorm")
def _euclidean_norm(op: Site, g: Any) -> Any:
    scale = (g + conj(g)) * 0.5 if g.dtype.is_complex else g
    return op.inputs[0] * _aligned(op, apply("DivNoNan", scale, op.output)), None


def _product_of_others(x: Any, axis: Any) -> Any:
    """At each place, the product of the rest of its line. Dividing would fail at zeros."""
    before = apply("Cumprod", x, axis, exclusive=True)
    return before * apply("Cumprod", x, axis, exclusive=True, reverse=True)


@rule("Prod")
def _prod(op: Site, g: Any) -> Any:
    x, axes = op.inputs[0], _axes(op)
    result = _aligned(op, g)
    if axes is None:
        # Move the reduced axes to the front, and make one axis of them.
        reduced = among(op.inputs[1], rank(x))
        places = apply("Cumsum", cast(reduced, dtypes.int32), 0, exclusive=True)
        inverse = where(reduced, places, apply("Size", op.inputs[1]) + span(rank(x)) - places)
        moved = apply("Transpose", x, apply("InvertPermutation", inverse))
        lines = (product(where(reduced, shape_of(x), 1)), apply("Size", op.output))
        others = reshape(_product_of_others(reshape(moved, lines), 0), shape_of(moved))
        return result * conj(apply("Transpose", others, inverse)), None
    for axis in axes:
        result = result * conj(_product_of_others(x, axis))
        x = apply("Prod", x, axis, keep_dims=True)
    return result, None


def _scan_back(op: Site, name: str, x: Any) -> Any:
    """The transposed scan: at each place, over the outputs that the input there went into."""
    attrs = op.attrs
    return apply(name, x, op.inputs[1], exclusive=attrs["exclusive"], reverse=not attrs["reverse"])


@rule("Cumsum")
def _cumsum(op: Site, g: Any) -> Any:
    return _scan_back(op, "Cumsum", g), None


@rule("Cumprod")
def _cumprod(op: Site, g: Any) -> Any:
    x, axis = op.inputs
    options = op.options("exclusive", "reverse")
    # Dividing each product by a factor fails at zeros. So take the zeros out, and put back as
    # many as matter to the first two derivatives: a product with three of them is flat.
    zero = apply("Equal", x, 0)
    safe = where(zero, 1, x)
    weighted = conj(g) * apply("Cumprod", safe, axis, **options)
    count = apply("Cumsum", cast(zero, dtypes.int32), axis, **options)
    small = where(zero, x)
    sum_small = apply("Cumsum", small, axis, **options)
    none, one, two = (where(apply("Equal", count, n), weighted) for n in range(3))
    at_others = _scan_back(op, "Cumsum", none + one * sum_small) / safe
    at_zeros = _scan_back(op, "Cumsum", one + two * sum_small)
    return conj(where(zero, at_zeros - small * _scan_back(op, "Cumsum", two), at_others)), None


@rule("CumulativeLogsumexp")
def _cumulative_logsumexp(op: Site, g: Any) -> Any:
    x, y = op.inputs[0], op.output
    # The sum of g * exp(x - y) stays in the log domain, so it needs positive terms. Both sides
    # are shifted by the same amount, which also keeps the logarithm smooth where g is zero.
    largest = apply("StopGradient", apply("Max", abs(g), op.inputs[1], keep_dims=True))
    shift = where(largest > 0, largest * 2, 1)
    lowest = -65504.0 if x.dtype is dtypes.float16 else -1e38
    empty = ~(y > lowest)  # The first output of an exclusive scan depends on nothing.

    def weighted(weights: Any) -> Any:
        terms = where(empty, lowest, apply("Log", weights) - y)
        return apply("Exp", _scan_back(op, "CumulativeLogsumexp", terms) + x)

    return weighted(g + shift) - weighted(shift), None
