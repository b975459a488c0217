"""Dropout."""

from numbers import Real
from typing import Any

from tfmonad import dtypes
from tfmonad.build import Build, render
from tfmonad.data import compatible, is_static
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, Value, apply
from tfmonad.nn.operands import cast, flag, floats, named
from tfmonad.ops.streams import draw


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

    def sample(seed: AnyTensor) -> AnyTensor:
        noise = apply("StatelessRandomUniform", shape, seed, dtype=dtypes.float32)
        return apply("SelectV2", noise >= chance, scaled, 0.0, name=name)

    return draw(sample)


def _checked(rate: Any) -> Any:
    if isinstance(rate, Tensor) and rate.dtype.is_floating and compatible(rate.shape, ()):
        return cast(rate, dtypes.float32)
    if isinstance(rate, Real) and 0 <= float(rate) < 1:
        return float(rate)
    raise BuildError(
        f"dropout: rate is the share to drop, a scalar from 0 to below 1. Got {rate!r:.100}."
    )
