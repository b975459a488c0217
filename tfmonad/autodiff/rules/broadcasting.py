"""Undoing a broadcast: summing a gradient over the axes along which an operand was repeated.

An unknown size may be 1 when the graph runs, so in general the axes are found then. But mostly
both operands have their unknown size from the same batch, which we prove by tracing it back.
"""

import math
from typing import Any

from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site
from tfmonad.autodiff.rules.numbers import sum_all, summed
from tfmonad.autodiff.rules.sizes import known, reshape_like
from tfmonad.graph.tensor import apply

Axis = tuple[Any, int]
"""A rendered tensor of known rank, and one of its axes, counted from the end."""

ELEMENTWISE = {"Identity", "StopGradient", "Cast", "Softmax", "LogSoftmax", "BiasAdd", "SelectV2"}
"""The ops whose shape is that of their inputs, broadcast together. Rule modules add theirs."""

_KEEP_BATCH = {
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "FusedBatchNormV3"),
    *("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D", "SparseSoftmaxCrossEntropyWithLogits"),
}
_SHAPED_BY_FIRST = {"Fill", "StatelessRandomUniform", "StatelessRandomUniformV2"}
_REDUCTIONS = {"Sum", "Mean", "Max", "Min", "Prod"}
_MAX_ROOTS = 4


def _parents(x: Any, axis: int) -> list[Axis]:
    """The axes whose sizes, broadcast together, give this unknown one. Empty if we cannot tell."""
    op, args = x.node.operation.type, x.node.args
    if not args or any(y.spec.shape is None for y in args):
        return []
    first, shape = args[0], x.spec.shape
    if op in ELEMENTWISE or (op == "BatchMatMulV2" and axis < -2):
        if op == "BiasAdd":
            args = args[:1]
        return [(y, axis) for y in args if len(y.shape) >= -axis and y.shape[axis] is None]
    if op in _SHAPED_BY_FIRST and first.node.op == "Shape":
        return [(first.node.args[0], axis)] if first.node.args[0].shape is not None else []
    if op in ("MatMul", "BatchMatMulV2") and axis == -2:
        flipped = x.node.attrs["transpose_a" if op == "MatMul" else "adj_x"]
        return [(first, -1 if flipped else -2)]
    if op in _REDUCTIONS and (axes := known(args[1])) is not None:
        gone = {i % first.ndim - first.ndim for i in axes}
        left = [i for i in range(-first.ndim, 0) if i not in gone]
        return [(first, axis if x.ndim == first.ndim else left[axis])]
    if axis != -len(shape) or not first.shape:
        return []
    if op == "Reshape":
        rests = first.shape[1:], shape[1:]
        same = None not in rests[0] + rests[1] and math.prod(rests[0]) == math.prod(rests[1]) > 0
        return [(first, -first.ndim)] if same else []
    return [(first, -first.ndim)] if op in _KEEP_BATCH and not x.index else []


def _roots(x: Any, axis: int, memo: dict[Any, Any]) -> frozenset[Any]:
    """The earliest axes whose sizes, broadcast together, give this unknown one."""
    stack = [(x, axis)]
    while (x.key, axis) not in memo:
        y, i = stack[-1]
        parents = _parents(y, i)
        waiting = [(z, j) for z, j in parents if (z.key, j) not in memo]
        if waiting:
            stack += waiting
        else:
            found = frozenset().union(*[memo[z.key, j] for z, j in parents])
            memo[y.key, i] = found if 0 < len(found) <= _MAX_ROOTS else frozenset([(y.key, i)])
            stack.pop()
    roots: frozenset[Any] = memo[x.key, axis]
    return roots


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
            elif theirs[i] is not None or not _roots(other, i, op.memo) <= _roots(x, i, op.memo):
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
