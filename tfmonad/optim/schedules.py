"""Learning rates: numbers, tensors, and schedules, which are functions of the update count."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from tfmonad import dtypes
from tfmonad.action import Action, is_function
from tfmonad.data import compatible
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert
from tfmonad.ops.array import cast

Scalar: TypeAlias = float | AnyTensor
Schedule: TypeAlias = Callable[[TensorLike], AnyTensor]
Rate: TypeAlias = Scalar | Callable[[AnyTensor], Scalar]


def number(what: str, x: Any, *, below: float = math.inf, positive: bool = False) -> float:
    """A hyperparameter as a Python float, checked to be in range."""
    if isinstance(x, Action):
        raise BuildError(f"{what} is an action. Bind it first: x = yield from action.")
    real = (
        hasattr(x, "__float__") and not isinstance(x, Tensor | bool) and not getattr(x, "ndim", 0)
    )
    if not (real and 0 <= float(x) < below and (float(x) > 0 or not positive)):
        bounds = "above 0" if positive else "of at least 0"
        if below < math.inf:
            bounds += f" and below {below:g}"
        raise BuildError(f"{what} must be a finite number {bounds}, not {x!r:.100}.")
    return float(x)


def scalar(what: str, x: Any, positive: bool = False) -> Scalar:
    """A hyperparameter that may also be a tensor."""
    if not isinstance(x, Tensor):
        return number(what, x, positive=positive)
    if x.dtype.kind not in "fiu" or not compatible(x.shape, ()):
        raise BuildError(f"{what} must be a real scalar, not {x!r}.")
    return x if x.shape == () else apply("EnsureShape", x, shape=())


def in_dtype(x: Scalar, dtype: DType[Any]) -> Any:
    """A checked hyperparameter as an operand of `dtype`. A number takes it by itself."""
    return cast(x, dtype) if isinstance(x, Tensor) else x


def as_rate(lr: Rate) -> Callable[[Callable[[], AnyTensor], DType[Any]], Any]:
    """Check `lr` now. The result maps a maker of the count, and a dtype, to the rate."""
    if is_function(lr):
        return lambda count, dtype: in_dtype(scalar("A schedule's result", lr(count())), dtype)
    fixed = scalar("The learning rate", lr)
    return lambda count, dtype: in_dtype(fixed, dtype)


def _real(x: TensorLike) -> AnyTensor:
    return cast(convert(x, dtypes.float64), dtypes.float64)


def cosine_decay(initial: Scalar, decay_steps: int, alpha: float = 0.0) -> Schedule:
    """Half a cosine wave from `initial` to ``alpha * initial``, where it then stays.

    >>> tm.evaluate(optim.cosine_decay(1.0, 4)([0, 2, 4, 9]))
    array([1. , 0.5, 0. , 0. ])
    """
    start = in_dtype(scalar("initial", initial), dtypes.float64)
    steps, alpha = number("decay_steps", decay_steps, positive=True), number("alpha", alpha)

    def schedule(count: TensorLike) -> AnyTensor:
        wave = apply("Cos", apply("Minimum", _real(count), steps) * (math.pi / steps))
        return wave * (start * (1 - alpha) / 2) + start * (1 + alpha) / 2

    return schedule


def exponential_decay(
    initial: Scalar, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Schedule:
    """``initial * decay_rate ** (count / decay_steps)``; `staircase` rounds the power down.

    >>> tm.evaluate(optim.exponential_decay(1.0, 10, 0.5, staircase=True)([0, 9, 10, 20]))
    array([1.  , 1.  , 0.5 , 0.25])
    """
    start = in_dtype(scalar("initial", initial), dtypes.float64)
    steps = number("decay_steps", decay_steps, positive=True)
    rate = number("decay_rate", decay_rate, positive=True)
    return lambda count: (
        start * rate ** (_real(count) // steps if staircase else _real(count) / steps)
    )


def warm_up(lr: Rate, steps: int) -> Schedule:
    """Rise in a line from 0 to the start of `lr` over `steps` updates, and then follow `lr`.

    >>> tm.evaluate(optim.warm_up(optim.cosine_decay(1.0, 4), 2)([0, 1, 2, 4]))
    array([0. , 0.5, 1. , 0.5])
    """
    length = round(number("steps", steps))
    later: Any = lr if is_function(lr) else scalar("lr", lr)

    def schedule(count: TensorLike) -> AnyTensor:
        count = convert(count, dtypes.int64)
        rate = _real(later(apply("Maximum", count - length, 0)) if is_function(later) else later)
        return rate * apply("Minimum", _real(count) / length, 1.0) if length else rate

    return schedule
