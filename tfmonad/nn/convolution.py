"""Convolutions, with the arguments of TensorFlow's.

`strides` and `dilations` are one number, one per spatial axis, or one for every axis. `padding`
is ``"SAME"``, ``"VALID"``, or a ``[before, after]`` pair for every axis.
"""

from collections.abc import Callable
from typing import Any

from tfmonad import dtypes
from tfmonad.data import compatible
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert_together
from tfmonad.nn.operands import has_length, positive
from tfmonad.nn.windows import Layout, Padding
from tfmonad.ops.arguments import named, size_of
from tfmonad.ops.array import cast

Kernel = Callable[[AnyTensor, AnyTensor, list[int], str], AnyTensor]


def _kernel(op: str) -> Kernel:
    return lambda x, w, strides, padding: apply(op, x, w, strides=[1, *strides, 1], padding=padding)


def _conv1d(x: AnyTensor, w: AnyTensor, strides: list[int], padding: str) -> AnyTensor:
    y = _kernel("Conv2D")(
        apply("ExpandDims", x, 1), apply("ExpandDims", w, 0), [1, *strides], padding
    )
    return apply("Squeeze", y, squeeze_dims=[1])


KERNELS: dict[int, Kernel] = {1: _conv1d, 2: _kernel("Conv2D"), 3: _kernel("Conv3D")}


def convolve(
    layout: Layout,
    kernel: Kernel,
    x: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
) -> AnyTensor:
    """Bring a convolution into the plain form that `kernel` and its gradients can run."""
    x, w = _operands(layout, x, filters)
    steps, pads = layout.per_axis("strides", strides), layout.padding(padding)
    rates = layout.per_axis("dilations", 1 if dilations is None else dilations)
    if max(rates) > 1:
        return layout.leave(_dilated(kernel, x, w, steps, pads, rates))
    if not isinstance(pads, str):
        x, pads = apply("Pad", x, [(0, 0), *pads, (0, 0)]), "VALID"
    return layout.leave(kernel(x, w, steps, pads))


def _operands(layout: Layout, x: Any, filters: Any) -> tuple[AnyTensor, AnyTensor]:
    x, w = convert_together(x, filters)
    if w.ndim not in (None, layout.rank + 2):
        raise BuildError(
            f"{layout.op}: filters have {layout.rank} spatial and 2 channel axes. Got {w.spec}."
        )
    return layout.enter(x), w


def _dilated(
    kernel: Kernel, x: AnyTensor, w: AnyTensor, steps: list[int], pads: Padding, rates: list[int]
) -> AnyTensor:
    """Convolve each of the interleaved grids of `x` plainly, as one more item of the batch.

    Most CPU kernels refuse a dilation, or ignore it.
    """
    paddings, crops = [], []
    for axis, (step, rate) in enumerate(zip(steps, rates, strict=True)):
        length, before, after = size_of(x, axis + 1), 0, 0
        if pads == "SAME":
            total = (size_of(w, axis) - 1) * rate - ((length - 1) % step if step > 1 else 0)
            total = apply("Maximum", total, 0) if isinstance(total, Tensor) else max(total, 0)
            before, after = total // 2, total - total // 2
        elif not isinstance(pads, str):
            before, after = pads[axis]
        spare = -(length + before + after) % rate
        paddings.append([before, after + spare])
        crops.append([0, spare])
    y = kernel(apply("SpaceToBatchND", x, rates, paddings), w, [1] * len(steps), "VALID")
    y = apply("BatchToSpaceND", y, rates, crops)
    return y[:, *(slice(None, None, step) for step in steps)] if max(steps) > 1 else y


def conv1d(
    x: TensorLike,
    filters: TensorLike,
    strides: Any = 1,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> AnyTensor:
    """Slide ``[width, in, out]`` filters along a ``[batch, width, in]`` input.

    >>> x, w = np.arange(1.0, 6).reshape(1, 5, 1), [[[1]], [[10]]]
    >>> tm.evaluate(nn.conv1d(x, w, 1, "VALID", dilations=2)).ravel()
    array([31., 42., 53.])
    """
    layout = Layout.of("conv1d", 1, data_format)
    return named(convolve(layout, KERNELS[1], x, filters, strides, padding, dilations), name)


def conv2d(
    x: TensorLike,
    filters: TensorLike,
    strides: Any = 1,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> AnyTensor:
    """Slide ``[height, width, in, out]`` filters over ``[batch, height, width, in]`` images.

    >>> nn.conv2d(ops.zeros([8, 28, 28, 1]), ops.zeros([3, 3, 1, 16]), 2, "SAME").shape
    (8, 14, 14, 16)
    """
    layout = Layout.of("conv2d", 2, data_format)
    return named(convolve(layout, KERNELS[2], x, filters, strides, padding, dilations), name)


def conv3d(
    x: TensorLike,
    filters: TensorLike,
    strides: Any = 1,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> AnyTensor:
    """`conv2d` with a third spatial axis, which comes first.

    >>> nn.conv3d(ops.zeros([1, 5, 5, 5, 2]), ops.zeros([3, 3, 3, 2, 4]), 1, "VALID").shape
    (1, 3, 3, 3, 4)
    """
    layout = Layout.of("conv3d", 3, data_format)
    return named(convolve(layout, KERNELS[3], x, filters, strides, padding, dilations), name)


def depthwise_conv2d(
    x: TensorLike,
    filters: TensorLike,
    strides: Any = 1,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> AnyTensor:
    """Convolve each channel by itself, with ``[height, width, in, multiplier]`` filters.

    >>> nn.depthwise_conv2d(ops.zeros([1, 8, 8, 3]), ops.zeros([3, 3, 3, 2]), 1, "SAME").shape
    (1, 8, 8, 6)
    """
    layout, kernel = Layout.of("depthwise_conv2d", 2, data_format), _kernel("DepthwiseConv2dNative")
    if len(set(layout.per_axis("strides", strides))) > 1:
        raise BuildError(f"depthwise_conv2d needs one stride for both axes, not {strides!r}.")
    return named(convolve(layout, kernel, x, filters, strides, padding, dilations), name)


def conv2d_transpose(
    x: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any = 1,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> AnyTensor:
    """The transpose of the `conv2d` that takes `output_shape` to the shape of `x`.

    The filters are ``[height, width, out, in]``. A batch size of None or -1 means that of `x`.

    >>> nn.conv2d_transpose(ops.zeros([1, 4, 4, 8]), ops.zeros([3, 3, 2, 8]), [1, 8, 8, 2], 2).shape
    (1, 8, 8, 2)
    """
    layout = Layout.of("conv2d_transpose", 2, data_format)
    x, w = _operands(layout, x, filters)
    steps, pads = layout.per_axis("strides", strides), layout.padding(padding)
    w = _with_holes(w, layout.per_axis("dilations", 1 if dilations is None else dilations))
    batch, *sizes = _output_sizes(output_shape, x)
    *lengths, channels = [*sizes[1:], sizes[0]] if layout.channels_first else sizes
    margins = [(0, 0)] * 2 if isinstance(pads, str) else pads
    padded = [n + sum(pair) for n, pair in zip(lengths, margins, strict=True)]
    attrs: Any = {"strides": [1, *steps, 1], "padding": pads if isinstance(pads, str) else "VALID"}
    wanted: Any = [batch, *padded, channels]
    if any(isinstance(n, Tensor) for n in wanted):
        # The kernel aborts on impossible sizes. Making an empty tensor of them fails cleanly.
        wanted = apply("Shape", apply("Fill", [*wanted, 0], 0))[:4]
    y = apply("Conv2DBackpropInput", wanted, w, x, **attrs)
    # The runtime would notice an impossible output_shape only when it runs.
    source = apply("Conv2D", y, w, **attrs)
    if not compatible(source.shape, x.shape):
        raise BuildError(
            f"conv2d_transpose: a convolution of the output {y.spec} with these filters gives "
            f"{source.spec}, but the input is {x.spec}. Check output_shape, strides and padding."
        )
    if not isinstance(pads, str):
        y = y[:, *(slice(before, -after or None) for before, after in pads)]
    return named(layout.leave(y), name)


def _output_sizes(shape: Any, x: AnyTensor) -> list[Any]:
    if isinstance(shape, Tensor) and compatible(shape.shape, (4,)):
        return [cast(shape, dtypes.int32)[i] for i in range(4)]
    if not has_length(shape) or len(shape) != 4:
        raise BuildError(f"conv2d_transpose: output_shape must have 4 sizes, not {shape!r:.100}.")
    batch, *rest = shape
    if not isinstance(batch, Tensor) and batch in (None, -1):
        batch = size_of(x, 0)
    return [n if isinstance(n, Tensor) else positive("Each size", n) for n in (batch, *rest)]


def _with_holes(w: AnyTensor, rates: list[int]) -> AnyTensor:
    """2D filters with ``rate - 1`` zeros between neighbours."""
    if max(rates) == 1:
        return w
    height, width, *channels = (size_of(w, axis) for axis in range(4))
    down, across = rates
    spread = apply("Reshape", w, [height, 1, width, 1, -1])
    spread = apply("Pad", spread, [(0, 0), (0, down - 1), (0, 0), (0, across - 1), (0, 0)])
    spread = apply("Reshape", spread, [height * down, width * across, *channels])
    return spread[: 1 - down or None, : 1 - across or None]
