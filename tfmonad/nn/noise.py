"""Dropout."""

from numbers import Real
from typing import Any

from tfmonad import dtypes
from tfmonad.build import Build, render
from tfmonad.data import compatible, is_static
from tfmonad.errors import BuildError
from tfmonad.graph.kinds import Value
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply
from tfmonad.nn.operands import flag, floats
from tfmonad.ops.arguments import named
from tfmonad.ops.array import cast
from tfmonad.ops.random import random_uniform


def dropout(
    x: TensorLike,
    rate: float | AnyTensor,
    training: bool | AnyTensor = True,
    noise_shape: Any = None,
    name: str | None = None,
) -> Build[Tensor[Value, Any]]:
    """While `training`, zero each element with probability `rate`, and scale the rest up to match.

    Elements share their fate along the axes where `noise_shape` is 1.

    >>> sorted(set(tm.evaluate(nn.dropout(ops.ones([100]), 0.5)).tolist()))
    [0.0, 2.0]
    """
    tensor, active, chance = floats("The input of dropout", x), flag(training), _checked(rate)
    if active is False or (isinstance(chance, float) and not chance):
        return render(named(tensor, name))
    if isinstance(active, Tensor):
        chance = apply("SelectV2", active, chance, 0.0)
    shape = noise_shape
    if shape is None:
        shape = tensor.shape if is_static(tensor.shape) else apply("Shape", tensor)
    gain = 1 / (1 - chance)
    scaled = tensor * (cast(gain, tensor.dtype) if isinstance(gain, Tensor) else gain)
    uniform = random_uniform(shape, dtype=dtypes.float32)
    return uniform.bind(lambda u: render(apply("SelectV2", u >= chance, scaled, 0.0, name=name)))


def _checked(rate: Any) -> Any:
    if isinstance(rate, Tensor) and rate.dtype.is_floating and compatible(rate.shape, ()):
        return cast(rate, dtypes.float32)
    if isinstance(rate, Real) and 0 <= float(rate) < 1:
        return float(rate)
    raise BuildError(
        f"dropout: rate is the share to drop, a scalar from 0 to below 1. Got {rate!r:.100}."
    )
