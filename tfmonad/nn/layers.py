"""Layers. Each is an action that makes variables, and gives a function that uses them.

That function is also a nest of its variables: it can be fetched, saved, or passed as `params`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import attrs

from tfmonad import dtypes, ops
from tfmonad.action import is_function
from tfmonad.build import Build
from tfmonad.dtypes import DType, DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, TensorLike, apply
from tfmonad.nest import STATIC
from tfmonad.nn.convolution import KERNELS, convolve
from tfmonad.nn.lookup import embedding_lookup
from tfmonad.nn.operands import as_matrix, from_matrix, positive
from tfmonad.nn.parameters import (
    Initializer,
    Parameter,
    Wanted,
    describe,
    float_dtype,
    glorot_uniform,
    input_of,
    parameters,
)
from tfmonad.nn.windows import Layout
from tfmonad.ops.arguments import size_of

Activation: TypeAlias = Callable[[AnyTensor], AnyTensor] | None


@attrs.frozen(repr=False)
class _Affine:
    """What `Dense` and `Conv` share: all but the product."""

    kernel: Parameter
    biases: tuple[Parameter, ...]
    """One or none. None in its place would be a leaf that is no variable."""
    activation: Activation = attrs.field(metadata=STATIC)

    @property
    def bias(self) -> Parameter | None:
        """What is added to the product, if the layer uses a bias."""
        return self.biases[0] if self.biases else None

    def _biased(self, y: AnyTensor) -> AnyTensor:
        return y if self.bias is None else apply("BiasAdd", y, self.bias)

    def _activated(self, y: AnyTensor) -> AnyTensor:
        return y if self.activation is None else self.activation(y)

    def _details(self, *shape: int) -> str:
        notes = [f"{shape[-2]} -> {shape[-1]}", "x".join(map(str, shape[:-2]))]
        notes.append(getattr(self.activation, "__name__", ""))
        return ", ".join(filter(None, notes))

    def __repr__(self) -> str:
        return describe(self, self.kernel, self._details)


def _kernel_and_bias(
    shape: tuple[Any, ...], activation: Any, use_bias: bool, initializer: Any, dtype: DTypeLike
) -> list[Wanted]:
    if not (activation is None or is_function(activation)):
        raise BuildError(
            f"activation must be a function such as ops.relu, not {activation!r:.100}."
        )
    sizes = tuple(positive("Each size of a layer", n) for n in shape)
    kernel = Wanted("kernel", sizes, float_dtype(dtype), initializer)
    return [kernel, Wanted("bias", sizes[-1:], kernel.dtype, ops.zeros)] if use_bias else [kernel]


@attrs.frozen(repr=False)
class Dense(_Affine):
    """``activation(x @ kernel + bias)``, along the last axis of `x`.

    >>> tm.eval_build(nn.dense(3, 2))(ops.zeros([5, 4, 3])).shape
    (5, 4, 2)
    """

    def __call__(self, x: TensorLike) -> AnyTensor:
        x = input_of(self, x, self.kernel)
        # One large product is faster than a batch of small ones, and so is its gradient.
        rows = self._biased(apply("MatMul", as_matrix(x), self.kernel))
        return self._activated(from_matrix(rows, x, size_of(self.kernel, 1)))


def dense(
    inputs: int,
    outputs: int,
    activation: Activation = None,
    name: str | None = None,
    *,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = dtypes.float32,
) -> Build[Dense]:
    """A fully connected layer.

    >>> tm.eval_build(nn.dense(784, 500, activation=ops.relu, name="hidden"))
    <Dense hidden: 784 -> 500, relu>
    """
    wanted = _kernel_and_bias((inputs, outputs), activation, use_bias, initializer, dtype)
    made = parameters("dense", name, *wanted)
    return made.map(lambda v: Dense(v[0], tuple(v[1:]), activation))


@attrs.frozen(repr=False)
class Conv(_Affine):
    """``activation(convolution(x, kernel) + bias)``, with the channels last.

    >>> tm.eval_build(nn.conv(1, 8, 3, strides=2))(ops.zeros([5, 28, 28, 1])).shape
    (5, 14, 14, 8)
    """

    strides: tuple[int, ...] = attrs.field(metadata=STATIC)
    padding: Any = attrs.field(metadata=STATIC, hash=False)
    dilations: tuple[int, ...] = attrs.field(metadata=STATIC)

    def __call__(self, x: TensorLike) -> AnyTensor:
        rank = len(self.strides)
        layout, x = Layout(repr(self), rank, False), input_of(self, x, self.kernel, -2)
        how = self.strides, self.padding, self.dilations
        return self._activated(self._biased(convolve(layout, KERNELS[rank], x, self.kernel, *how)))


def conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int | Sequence[int] = 3,
    strides: int | Sequence[int] = 1,
    padding: Any = "SAME",
    activation: Activation = None,
    name: str | None = None,
    *,
    dilations: int | Sequence[int] = 1,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = dtypes.float32,
) -> Build[Conv]:
    """A convolutional layer. `kernel_size` is the side of a square, or a list of 1, 2 or 3 sizes.

    >>> tm.eval_build(nn.conv(1, 32, 5, activation=ops.relu))
    <Conv conv: 1 -> 32, 5x5, relu>
    """
    window = tuple(kernel_size) if isinstance(kernel_size, Iterable) else (kernel_size,) * 2
    if len(window) not in KERNELS:
        raise BuildError(f"conv: kernel_size has 1, 2 or 3 sizes, not {kernel_size!r:.100}.")
    layout = Layout("conv", len(window), False)
    layout.padding(padding)
    steps, rates = layout.per_axis("strides", strides), layout.per_axis("dilations", dilations)
    shape, how = (*window, in_channels, out_channels), (tuple(steps), padding, tuple(rates))
    made = parameters(
        "conv", name, *_kernel_and_bias(shape, activation, use_bias, initializer, dtype)
    )
    return made.map(lambda v: Conv(v[0], tuple(v[1:]), activation, *how))


@attrs.frozen(repr=False)
class Embedding:
    """A row of `table` for each id.

    >>> tm.eval_build(nn.embedding(100, 8))([[1, 2, 3]]).shape
    (1, 3, 8)
    """

    table: Parameter

    def __call__(self, ids: TensorLike) -> AnyTensor:
        return embedding_lookup(self.table, ids)

    def __repr__(self) -> str:
        return describe(self, self.table, "{} ids -> {}".format)


def _unit_rows(shape: tuple[int, ...], dtype: DType[Any]) -> Any:
    return ops.random_normal(shape, stddev=shape[1] ** -0.5, dtype=dtype)


def embedding(
    count: int,
    size: int,
    name: str | None = None,
    *,
    initializer: Initializer = _unit_rows,
    dtype: DTypeLike = dtypes.float32,
) -> Build[Embedding]:
    """A table of `count` vectors of `size` numbers. By default each starts with a norm near 1.

    >>> tm.eval_build(nn.embedding(1000, 64, name="words"))
    <Embedding words: 1000 ids -> 64>
    """
    shape = positive("count", count), positive("size", size)
    table = Wanted("table", shape, float_dtype(dtype), initializer)
    return parameters("embedding", name, table).map(lambda v: Embedding(*v))
