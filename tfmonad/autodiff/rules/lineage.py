"""Where an unknown size comes from. Two sizes with the same roots are equal in every run."""

import math
from collections.abc import Callable
from typing import Any

from tfmonad.autodiff.rules.sizes import known

Axis = tuple[Any, int]
"""A rendered tensor of known rank, and one of its axes, counted from the end."""

ELEMENTWISE = {"Identity", "StopGradient", "Cast", "Softmax", "LogSoftmax"}
"""The ops whose shape is that of their inputs, broadcast together. Rule modules add theirs."""

_MAX_ROOTS = 4


def _operands(x: Any, axis: int) -> list[Axis]:
    args = x.node.args
    return [(y, axis) for y in args if y.ndim >= -axis and y.shape[axis] is None]


def _first_operand(x: Any, axis: int) -> list[Axis]:
    return [(x.node.args[0], axis)]


def _batch(x: Any, axis: int) -> list[Axis]:
    first = x.node.args[0]
    return [(first, -first.ndim)] if axis == -x.ndim and not x.index else []


def _product(x: Any, axis: int) -> list[Axis]:
    if axis < -2:
        return _operands(x, axis)
    flags = ("transpose_a", "transpose_b") if x.node.op == "MatMul" else ("adj_x", "adj_y")
    return [(x.node.args[axis], -3 - axis if x.node.attrs[flags[axis]] else axis)]


def _reduction(x: Any, axis: int) -> list[Axis]:
    whole, axes = x.node.args[0], known(x.node.args[1])
    if axes is None:
        return []
    gone = {i % whole.ndim - whole.ndim for i in axes}
    left = [i for i in range(-whole.ndim, 0) if i not in gone]
    return [(whole, axis if x.ndim == whole.ndim else left[axis])]


def _transpose(x: Any, axis: int) -> list[Axis]:
    order = known(x.node.args[1])
    return [(x.node.args[0], order[axis] % x.ndim - x.ndim)] if order else []


def _split(x: Any, axis: int) -> list[Axis]:
    along, whole = known(x.node.args[0]), x.node.args[1]
    return [(whole, axis)] if along and (along[0] - axis) % x.ndim else []


def _lookup(x: Any, axis: int) -> list[Axis]:
    _, indices, *along = x.node.args
    rows = not x.node.attrs["batch_dims"] and (not along or known(along[0]) == (0,))
    place = axis + x.ndim - indices.ndim
    return [(indices, place)] if rows and place < 0 else []


def _measured(shape: Any, axis: int) -> list[Axis]:
    """The axis that was measured for an element of a shape: ``shape(y)`` or ``[shape(y)[i]]``."""
    if shape.node.op == "Pack":
        item = shape.node.args[axis].node
        if item.op != "StridedSlice" or item.attrs["shrink_axis_mask"] != 1:
            return []
        shape, start = item.args[0], known(item.args[1])
        if start is None or len(start) != 1:
            return []
        axis = start[0]
    if shape.node.op != "Shape" or not (y := shape.node.args[0]).ndim:
        return []
    return [(y, axis % y.ndim - y.ndim)]


def _reshape(x: Any, axis: int) -> list[Axis]:
    old, shape = x.node.args
    rests = old.shape[1:], x.shape[1:]
    static = old.ndim and None not in rests[0] + rests[1]
    if static and math.prod(rests[0]) == math.prod(rests[1]) > 0:
        return [(old, -old.ndim)]
    return _measured(shape, axis)


_PARENTS: dict[str, Callable[[Any, int], list[Axis]]] = {
    name: parents
    for names, parents in [
        ("BiasAdd FusedBatchNormV3", lambda x, i: [] if x.index else _first_operand(x, i)),
        ("Conv2D Conv3D DepthwiseConv2dNative MaxPool MaxPool3D AvgPool AvgPool3D", _batch),
        ("SparseSoftmaxCrossEntropyWithLogits", _batch),
        ("MatMul BatchMatMulV2", _product),
        ("Sum Mean Max Min Prod", _reduction),
        ("Transpose", _transpose),
        ("Split", _split),
        ("GatherV2 ResourceGather", _lookup),
        ("Reshape", _reshape),
        ("Fill StatelessRandomUniformV2", lambda x, i: _measured(x.node.args[0], i)),
        ("StatelessRandomNormalV2", lambda x, i: _measured(x.node.args[0], i)),
    ]
    for name in names.split()
}


def _parents(x: Any, axis: int) -> list[Axis]:
    """The axes whose sizes, broadcast together, give this unknown one. Empty if we cannot tell."""
    op = x.node.operation.type
    parents = _operands if op in ELEMENTWISE else _PARENTS.get(op)
    if parents is None or x.shape[axis] is not None or any(y.shape is None for y in x.node.args):
        return []
    return parents(x, axis)


def roots(x: Any, axis: int, memo: dict[Any, Any]) -> frozenset[Any]:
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
    return memo[x.key, axis]
