"""Undoing a broadcast: summing a gradient over the axes along which an operand was repeated.

An unknown size may be 1 when the graph runs, so in general the axes are found then. But mostly
both operands have their unknown size from the same batch, which `lineage` can prove.
"""

from typing import Any

from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site
from tfmonad.autodiff.rules.lineage import roots
from tfmonad.autodiff.rules.numbers import sum_all, summed
from tfmonad.autodiff.rules.sizes import reshape_like
from tfmonad.graph.tensor import apply


def _repeated_axes(op: Site, x: Any, others: Any, core: int) -> list[int] | None:
    """The axes along which `x` is repeated, counted from the end; None if only a run can tell."""
    shape = x.spec.shape
    axes = set()
    for other in others:
        theirs = other.spec.shape
        if other is x or theirs == ():
            continue
        if theirs is None or (shape is None and len(theirs) > core):
            return None
        for i in range(-len(theirs), -core):
            if i < -len(shape) or (shape[i] == 1 and theirs[i] != 1):
                axes.add(i)
            elif shape[i] is not None or theirs[i] == 1:
                continue
            elif theirs[i] is not None or not roots(other, i, op.memo) <= roots(x, i, op.memo):
                return None
    return sorted(axes)


def unbroadcast(op: Site, g: Any, x: Any, others: Any = None, core: int = 0) -> Any:
    """`g` summed down to the shape of `x`, which was broadcast against `others`.

    Those are by default the op's inputs. The last `core` axes took no part.
    """
    axes = _repeated_axes(op, x, op.inputs if others is None else others, core)
    if axes is None:
        return _sum_at_run_time(g, x, op.output if others is None and not core else g)
    if not axes:
        return g
    if axes[-1] < -x.ndim:
        return summed(g, tuple(axes), keep=False)
    total = summed(g, tuple(axes))
    return total if axes[0] >= -x.ndim else reshape_like(total, x)


def sum_to(op: Site, g: Any, x: Any, core: int = 0) -> Any:
    """`g` summed down to the shape of `x`, which broadcasts to that of `g`."""
    g = op.draft.lower(g)
    return unbroadcast(op, g, op.draft.lower(x), [g], core)


def _sum_at_run_time(g: Any, x: Any, whole: Any) -> Any:
    if x.shape == ():
        return sum_all(g)
    total = summed(g, apply("BroadcastGradientArgs", shape_of(x), shape_of(whole)).r0)
    return total if x.ndim is not None and x.ndim == whole.ndim else reshape_like(total, x)
