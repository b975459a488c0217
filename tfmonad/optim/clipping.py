"""Parts that limit the size of updates. They keep sparse updates sparse."""

from collections.abc import Sequence
from numbers import Real

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import dense
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, apply
from tfmonad.ops.array import cast
from tfmonad.optim.arithmetic import map_values, merged, values_of
from tfmonad.optim.base import Count, Entry, Optimizer, Part, entrywise
from tfmonad.optim.schedules import Scalar, in_dtype, number, scalar


def clip_by_global_norm(max_norm: Scalar) -> Optimizer:
    """Scale all gradients by one factor, so that their joint norm is at most `max_norm`.

    >>> clipped = optim.chain(optim.clip_by_global_norm(1.0), optim.gradient_descent(1.0))
    >>> train = lambda w: tm.minimize_with(clipped, w * [3.0, 4.0]).bind(tm.run).then(tm.run(w))
    >>> tm.run_session(tm.zero_initialized_variable([2]).bind(train))
    array([-0.6, -0.8], dtype=float32)
    """
    bound = scalar("max_norm", max_norm, positive=True)

    def transform(entries: Sequence[Entry], count: Count) -> list[Entry]:
        updates = [merged(entry.update) for entry in entries]
        halves = [
            apply("L2Loss", abs(x) if x.dtype.is_complex else x) for x in map(values_of, updates)
        ]
        dtype = dtypes.float64 if any(x.dtype is dtypes.float64 for x in halves) else dtypes.float32
        norm = apply("Sqrt", 2 * apply("AddN", [cast(x, dtype) for x in halves]))
        limit = in_dtype(bound, dtype)
        factor = limit / apply("Maximum", norm, limit)
        return [
            entry._replace(update=map_values(lambda x: x * cast(factor, x.dtype), update))
            for entry, update in zip(entries, updates, strict=True)
        ]

    return Optimizer((Part("clip_by_global_norm", transform),))


def clip_by_value(low: float, high: float | None = None) -> Optimizer:
    """Clip each element of each gradient to a range. One number `c` means from ``-c`` to `c`.

    >>> clipped = optim.chain(optim.clip_by_value(3.5), optim.gradient_descent(1.0))
    >>> train = lambda w: tm.minimize_with(clipped, w * [3.0, 4.0]).bind(tm.run).then(tm.run(w))
    >>> tm.run_session(tm.zero_initialized_variable([2]).bind(train))
    array([-3. , -3.5], dtype=float32)
    """
    if high is None:
        high = number("The limit", low, positive=True)
        low = -high
    if not (isinstance(low, Real) and isinstance(high, Real) and low <= high):
        raise BuildError(f"clip_by_value takes two numbers in order, not {low!r} and {high!r}.")

    def clip(x: AnyTensor) -> AnyTensor:
        return apply("Maximum", apply("Minimum", x, high), low)

    def transform(entry: Entry, count: Count) -> Entry:
        update = merged(entry.update) if low <= 0 <= high else dense(entry.update)
        return entry._replace(update=map_values(clip, update))

    return entrywise("clip_by_value", transform)
