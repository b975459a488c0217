"""Pooling. `ksize` and `strides` are one number, one per spatial axis, or one for every axis."""

import math
from typing import Any

from tfmonad.graph.tensor import AnyTensor, TensorLike, apply
from tfmonad.nn.operands import floats
from tfmonad.nn.windows import Layout
from tfmonad.ops.arguments import named


def _pool(op: str, layout: Layout, x: Any, ksize: Any, strides: Any, padding: Any) -> AnyTensor:
    x = layout.enter(floats(f"The input of {layout.op}", x))
    window = layout.per_axis("ksize", ksize)
    steps = window if strides is None else layout.per_axis("strides", strides)
    pads = layout.padding(padding, explicit=op.startswith("Max"))
    if not isinstance(pads, str):
        x, pads = apply("PadV2", x, [(0, 0), *pads, (0, 0)], -math.inf), "VALID"
    return layout.leave(apply(op, x, ksize=[1, *window, 1], strides=[1, *steps, 1], padding=pads))


def max_pool2d(
    x: TensorLike,
    ksize: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    name: str | None = None,
) -> AnyTensor:
    """The largest element of each window. By default the windows lie side by side.

    >>> tm.evaluate(nn.max_pool2d(np.arange(4.0).reshape(1, 2, 2, 1), 2)).ravel()
    array([3.])
    """
    layout = Layout.of("max_pool2d", 2, data_format)
    return named(_pool("MaxPool", layout, x, ksize, strides, padding), name)


def avg_pool2d(
    x: TensorLike,
    ksize: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    name: str | None = None,
) -> AnyTensor:
    """The mean of each window. Padding does not count towards it.

    >>> tm.evaluate(nn.avg_pool2d(np.arange(4.0).reshape(1, 2, 2, 1), 2)).ravel()
    array([1.5])
    """
    layout = Layout.of("avg_pool2d", 2, data_format)
    return named(_pool("AvgPool", layout, x, ksize, strides, padding), name)


def max_pool3d(
    x: TensorLike,
    ksize: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str = "NDHWC",
    name: str | None = None,
) -> AnyTensor:
    """`max_pool2d` with three spatial axes.

    >>> nn.max_pool3d(ops.zeros([1, 4, 4, 4, 3]), 2).shape
    (1, 2, 2, 2, 3)
    """
    layout = Layout.of("max_pool3d", 3, data_format)
    return named(_pool("MaxPool3D", layout, x, ksize, strides, padding), name)


def avg_pool3d(
    x: TensorLike,
    ksize: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str = "NDHWC",
    name: str | None = None,
) -> AnyTensor:
    """`avg_pool2d` with three spatial axes.

    >>> nn.avg_pool3d(ops.zeros([1, 4, 4, 4, 3]), 2).shape
    (1, 2, 2, 2, 3)
    """
    layout = Layout.of("avg_pool3d", 3, data_format)
    return named(_pool("AvgPool3D", layout, x, ksize, strides, padding), name)
