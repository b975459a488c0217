"""Random tensors. Each op is an action that makes a stream of its own, with a new draw per run.

`seed` puts one op under `tm.with_seed`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tfmonad import dtypes
from tfmonad.build import Build
from tfmonad.data import to_array
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import take
from tfmonad.graph.kinds import Value
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert
from tfmonad.ops import shapes
from tfmonad.ops.arguments import (
    DTypeOf,
    Integer,
    Integers,
    Operand,
    T,
    floating,
    inexact,
    integers,
    named,
    size_of,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros_like
from tfmonad.ops.shapes import reshape
from tfmonad.ops.streams import draw
from tfmonad.scopes import with_seed

Sampler: TypeAlias = Callable[[AnyTensor], AnyTensor]
Draw: TypeAlias = Build[Tensor[Value, T]]

_PHILOX = 1


_LARGEST_COUNT = {"float16": 65504, "float32": 3.4e38, "int32": 2**31, "int64": 2**63}


def _action(sample: Sampler, seed: int | None) -> Draw[Any]:
    # A trial with any seed, so that a wrong argument fails at the line that wrote it.
    sample(apply("Fill", (2,), 0, T=dtypes.int64))
    return draw(sample) if seed is None else with_seed(seed, draw(sample))


def _generator(stream: AnyTensor) -> tuple[AnyTensor, AnyTensor, int]:
    """A stream's key and count as a generator's key, counter and algorithm.

    The count is the counter's high word, so two draws never overlap. The kernels that take a seed
    instead would, under XLA, fold its two numbers into one and repeat themselves.
    """
    counter = apply("Cast", stream, DstT=dtypes.uint64)
    return counter[:1], counter, _PHILOX


def _short_seed(stream: AnyTensor) -> AnyTensor:
    """Two int32s drawn from a stream, for the kernels that only take a seed."""
    return apply("StatelessRandomUniformIntV2", (2,), *_generator(stream), 0, 2**31 - 1)


def _dtype(dtype: Any, *parameters: Any) -> DType[Any]:
    if dtype is not None:
        return dtypes.as_dtype(dtype)
    return next((x.dtype for x in parameters if isinstance(x, Tensor)), dtypes.float32)


def _scaled(
    op: str, shape: Any, shift: Any, scale: Any, dtype: DType[Any], name: str | None
) -> Sampler:
    """``shift + scale * noise``, with no node for a scale of 1 or a shift of 0."""
    sizes = integers(shape)
    stages = [
        (stage, convert(x, dtype))
        for stage, x, neutral in (("Mul", scale, 1), ("Add", shift, 0))
        if not (isinstance(x, int | float) and x == neutral)
    ]

    def sample(stream: AnyTensor) -> AnyTensor:
        values = apply(op, sizes, *_generator(stream), dtype=dtype)
        for stage, operand in stages:
            values = apply(stage, values, operand)
        return named(values, name)

    return sample


def random_normal(
    shape: Integers,
    mean: Operand[T] = 0.0,
    stddev: Operand[T] = 1.0,
    dtype: DTypeOf[T] | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """Normal draws: float32, unless `dtype` or a tensor among the parameters says otherwise.

    >>> tm.evaluate(ops.random_normal([10_000], mean=5.0, seed=0)).mean().round()
    np.float32(5.0)
    """
    wanted = _dtype(dtype, mean, stddev)
    return _action(_scaled("StatelessRandomNormalV2", shape, mean, stddev, wanted, name), seed)


def truncated_normal(
    shape: Integers,
    mean: Operand[T] = 0.0,
    stddev: Operand[T] = 1.0,
    dtype: DTypeOf[T] | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """Normal draws, each drawn again until it is within two standard deviations of the mean.

    >>> abs(tm.evaluate(ops.truncated_normal([1000]))).max() <= 2
    np.True_
    """
    wanted = _dtype(dtype, mean, stddev)
    return _action(_scaled("StatelessTruncatedNormalV2", shape, mean, stddev, wanted, name), seed)


def random_uniform(
    shape: Integers,
    minval: Operand[T] = 0,
    maxval: Operand[T] | None = None,
    dtype: DTypeOf[T] | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """Uniform draws from `minval` up to but not including `maxval`; for floats, 1 by default.

    >>> np.unique(tm.evaluate(ops.random_uniform([500], 1, 7, tm.int32, seed=0)))
    array([1, 2, 3, 4, 5, 6], dtype=int32)
    """
    wanted = _dtype(dtype, minval, maxval)
    if wanted.is_integer:
        return _action(_uniform_integers(integers(shape), minval, maxval, wanted, name), seed)
    low: Any = minval if isinstance(minval, int | float) else convert(minval, wanted)
    high: Any = 1 if maxval is None else maxval
    width = (high if isinstance(high, int | float) else convert(high, wanted)) - low
    from_zero = isinstance(low, int | float) and low == 0
    spread = _scaled(
        "StatelessRandomUniformV2", shape, low, width, wanted, name if from_zero else None
    )
    top = convert(high, wanted)

    def wrapped(stream: AnyTensor) -> AnyTensor:
        # Adding `low` can round a draw up to the end of the range.
        values = spread(stream)
        return apply("SelectV2", apply("Equal", values, top), low, values, name=name)

    return _action(spread if from_zero else wrapped, seed)


def _uniform_integers(
    sizes: Any, low: Any, high: Any, dtype: DType[Any], name: str | None
) -> Sampler:
    if high is None:
        raise BuildError(f"random_uniform needs a maxval to draw {dtype} integers.")
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        if np.ndim(low) or np.ndim(high) or low >= high:
            raise BuildError(
                f"random_uniform: expected scalars minval < maxval, not {low}, {high}."
            )
        to_array([low, high - 1], dtype)  # Every draw must fit.
    # There are no kernels for the narrow integers.
    drawn = dtype if dtype.dtype.itemsize >= 4 else dtypes.int32
    bounds = [cast(x, drawn) if isinstance(x, Tensor) else convert(x, drawn) for x in (low, high)]
    return lambda stream: cast(
        apply("StatelessRandomUniformIntV2", sizes, *_generator(stream), *bounds), dtype, name
    )


def random_categorical(
    logits: TensorLike,
    num_samples: Integer | None = None,
    dtype: DTypeOf[T] = "int64",
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """A class for each row of `logits`; with `num_samples`, so many along a new last axis.

    >>> tm.evaluate(ops.random_categorical([[0.0, -np.inf], [-np.inf, 0.0]]))
    array([0, 1])
    """
    x = floating("random_categorical", logits)
    if x.ndim == 0:
        raise BuildError("random_categorical: logits need an axis of classes, but are a scalar.")
    rows = x if x.ndim == 2 else reshape(x, [-1, size_of(x, -1)])
    count = 1 if num_samples is None else num_samples
    count = cast(count, dtypes.int32) if isinstance(count, Tensor) else count
    batch = shapes.shape(x)[:-1]
    sizes = batch if num_samples is None else apply("ConcatV2", [batch, [count]], 0)

    def sample(stream: AnyTensor) -> AnyTensor:
        classes = apply(
            "StatelessMultinomial", rows, count, _short_seed(stream), output_dtype=dtype
        )
        return reshape(classes, sizes, name)

    return _action(sample, seed)


def random_shuffle(value: Operand[T], seed: int | None = None, name: str | None = None) -> Draw[T]:
    """The rows of a tensor in a random order.

    >>> np.sort(tm.evaluate(ops.random_shuffle([3, 1, 2])))
    array([1, 2, 3], dtype=int32)
    """
    x = convert(value)
    if x.ndim == 0:
        raise BuildError(f"random_shuffle: {x.spec} has no rows.")
    count = size_of(x, 0)

    def sample(stream: AnyTensor) -> AnyTensor:
        # Sorting by random keys: the runtime's own shuffle has no gradient and no XLA kernel.
        bounds = np.int64(0), np.int64(2**62)
        keys = apply("StatelessRandomUniformIntV2", [count], *_generator(stream), *bounds)
        return take(x, apply("TopKV2", keys, count).indices, 0, name)

    return _action(sample, seed)


def _per_parameter(shape: Any, parameter: AnyTensor) -> AnyTensor:
    sizes = cast(convert(integers(shape), dtypes.int32), dtypes.int32)
    return apply("ConcatV2", [sizes, shapes.shape(parameter)], 0)


def random_gamma(
    shape: Integers,
    alpha: Operand[T],
    beta: Operand[T] = 1.0,
    dtype: DTypeOf[T] | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """Gamma draws of concentration `alpha` and rate `beta`, whose axes come after `shape`.

    XLA cannot compile it.

    >>> tm.eval_build(ops.random_gamma([5], [1.0, 2.0])).shape
    (5, 2)
    """
    wanted = _dtype(dtype, alpha, beta)
    rate = convert(beta, wanted)
    concentration = convert(alpha, wanted) + zeros_like(rate)
    sizes = _per_parameter(shape, concentration)

    def sample(stream: AnyTensor) -> AnyTensor:
        unit = apply("StatelessRandomGammaV3", sizes, *_generator(stream), concentration)
        return apply("RealDiv", unit, rate, name=name)

    return _action(sample, seed)


def random_poisson(
    shape: Integers,
    lam: TensorLike,
    dtype: DTypeOf[T] = "float32",
    seed: int | None = None,
    name: str | None = None,
) -> Draw[T]:
    """Poisson counts of mean `lam`, whose axes come after `shape`. XLA cannot compile it.

    >>> tm.evaluate(ops.random_poisson([10_000], 3.0, seed=0)).mean().round()
    np.float32(3.0)
    """
    rate = inexact(lam)
    sizes = _per_parameter(shape, rate)
    # The kernel draws again until a count fits its dtype, which could be for ever.
    limit = _LARGEST_COUNT.get(dtypes.as_dtype(dtype).name, 1e308) / 2
    fits = apply("Cast", rate, DstT=dtypes.float64) <= np.float64(limit)
    message = f"random_poisson: lam must be finite, and at most {limit:.3g} for this dtype"
    rate = apply("CheckNumerics", apply("SelectV2", fits, rate, np.nan), message=message)
    op = "StatelessRandomPoisson"
    return _action(lambda stream: apply(op, sizes, stream, rate, dtype=dtype, name=name), seed)
