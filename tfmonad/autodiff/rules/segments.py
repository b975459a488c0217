"""Reductions over segments of rows. Each row gets a share of its segment's gradient."""

from typing import Any

from tfmonad.autodiff.cotangents import Rows, shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.gathering import with_zero_row
from tfmonad.autodiff.rules.numbers import conj, indicator, where
from tfmonad.autodiff.rules.sizes import (
    join,
    known,
    product,
    rank,
    reshape,
    reshape_like,
    size,
    sizes,
)
from tfmonad.graph.tensor import apply


def _spread(op: Site, per_segment: Any) -> Any:
    """For each row, the value of its segment. A negative id, which drops the row, gives zero."""
    ids = op.inputs[1]
    if not op.node.op.startswith("Unsorted") or min(known(ids) or [-1]) >= 0:
        return apply("GatherV2", per_segment, ids, 0)
    return apply("GatherV2", with_zero_row(per_segment), apply("Maximum", ids, -1) + 1, 0)


def _reduce(op: Site, x: Any, kind: str = "Sum") -> Any:
    return apply("UnsortedSegment" + kind, x, op.inputs[1], size(op.output, 0))


def _names(kind: str) -> tuple[str, ...]:
    return f"Segment{kind}", f"Segment{kind}V2", f"UnsortedSegment{kind}"


def _sizes_of_segments(ids: Any, g: Any) -> Any:
    """For each row, how many rows its segment has, ready to broadcast against rows of `g`."""
    ones = apply("Fill", shape_of(ids), 1, T=g.dtype)
    counts = apply("GatherV2", apply("UnsortedSegmentSum", ones, ids, size(g, 0)), ids, 0)
    rest = (1,) * (g.ndim - 1) if g.ndim else apply("Fill", (rank(g) - 1,), 1)
    return reshape(counts, join((-1,), rest))


@rule(*_names("Sum"))
def _sum(op: Site, g: Any) -> Any:
    return op.by_first(_spread(op, g))


@rule("SegmentMean")
def _mean(op: Site, g: Any) -> Any:
    return _spread(op, g) / _sizes_of_segments(op.inputs[1], g), None


@rule(*_names("Max"), *_names("Min"))
def _extreme(op: Site, g: Any) -> Any:
    winners = indicator(apply("Equal", op.inputs[0], _spread(op, op.output)), g)
    return op.by_first(winners * _spread(op, g / apply("Maximum", _reduce(op, winners), 1)))


@rule(*_names("Prod"))
def _prod(op: Site, g: Any) -> Any:
    # As for Cumprod: take the zeros out, and put back those that two derivatives can see.
    x = op.inputs[0]
    zero = apply("Equal", x, 0)
    safe, small, flags = where(zero, 1, x), where(zero, x), indicator(zero, x)
    others = _spread(op, _reduce(op, safe, "Prod")) / safe
    count, rest = (_spread(op, _reduce(op, y)) - y for y in (flags, small))
    factor = where(apply("Equal", count, 0), 1, where(apply("Equal", count, 1), rest))
    return op.by_first(_spread(op, g) * conj(others * factor))


@rule(
    *[
        f"SparseSegment{kind}{end}"
        for kind in ("Sum", "Mean", "SqrtN")
        for end in ("", "WithNumSegments")
    ]
)
def _sparse(op: Site, g: Any) -> Any:
    table, indices, ids = op.inputs[:3]
    values = apply("GatherV2", g, ids, 0)
    if "Sum" not in op.node.op:
        counts = _sizes_of_segments(ids, g)
        values = values / (counts if "Mean" in op.node.op else apply("Sqrt", counts))
    return op.by_first(Rows(indices, values, table))


@rule("Unique", "UniqueWithCounts", takes_none=True)
def _unique(op: Site, g: Any, *_: Any) -> Any:
    ids = op.outputs[1]
    return [apply("GatherV2", g, ids, 0) / _sizes_of_segments(ids, g)]


@rule("Bincount", "DenseBincount")
def _bincount(op: Site, g: Any) -> Any:
    bins, count, weights = op.inputs
    if op.attrs.get("binary_output"):
        return None, None, None
    # Each row of bins has counts of its own. Bins past the end are dropped.
    rows = 1 if op.node.op == "Bincount" else product(sizes(bins)[:-1])
    padded = apply("Pad", reshape(g, (rows, size(g, -1))), ((0, 0), (0, 1)))
    places = reshape(apply("Minimum", bins, count), (rows, -1))
    return None, None, reshape_like(apply("GatherV2", padded, places, 1, batch_dims=1), weights)
