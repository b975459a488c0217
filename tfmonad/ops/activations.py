"""The nonlinearities of neural networks."""

from __future__ import annotations

import math

from tfmonad.graph.tensor import (
    AnyTensor,
    apply,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
    floating,
)
from tfmonad.ops.reductions import reduce_max, reduce_sum


def relu(features: Operand[T], name: str | None = None) -> Result[T]:
    """``maximum(features, 0)``.

    >>> tm.evaluate(ops.relu([-1.0, 2.0]))
    array([0., 2.], dtype=float32)
    """
    return apply("Relu", features, name=name)


def relu6(features: Operand[T], name: str | None = None) -> Result[T]:
    """`relu`, capped at 6.

    >>> tm.evaluate(ops.relu6([-1.0, 9.0]))
    array([0., 6.], dtype=float32)
    """
    return apply("Relu6", features, name=name)


def elu(features: Operand[T], name: str | None = None) -> Result[T]:
    """The input where it is positive, and ``exp(features) - 1`` elsewhere.

    >>> tm.evaluate(ops.elu(-1.0)).round(3)
    np.float32(-0.632)
    """
    return apply("Elu", features, name=name)


def selu(features: Operand[T], name: str | None = None) -> Result[T]:
    """`elu`, scaled so that a layer keeps its mean and variance.

    >>> tm.evaluate(ops.selu(1.0)).round(3)
    np.float32(1.051)
    """
    return apply("Selu", features, name=name)


def softplus(features: Operand[T], name: str | None = None) -> Result[T]:
    """``log(1 + exp(features))``, without overflow.

    >>> tm.evaluate(ops.softplus(0.0)).round(3)
    np.float32(0.693)
    """
    return apply("Softplus", features, name=name)


def softsign(features: Operand[T], name: str | None = None) -> Result[T]:
    """``features / (1 + abs(features))``.

    >>> tm.evaluate(ops.softsign(3.0)).round(3)
    np.float32(0.75)
    """
    return apply("Softsign", features, name=name)


def sigmoid(x: Operand[T], name: str | None = None) -> Result[T]:
    """``1 / (1 + exp(-x))``.

    >>> tm.evaluate(ops.sigmoid(0.0)).round(3)
    np.float32(0.5)
    """
    return apply("Sigmoid", x, name=name)


def log_sigmoid(x: Operand[T], name: str | None = None) -> Result[T]:
    """``log(sigmoid(x))``, which stays finite far below 0.

    >>> tm.evaluate(ops.log_sigmoid(-200.0))
    np.float32(-200.0)
    """
    return apply("Neg", softplus(-floating("log_sigmoid", x)), name=name)


def leaky_relu(features: Operand[T], alpha: float = 0.2, name: str | None = None) -> Result[T]:
    """The input where it is positive, and `alpha` times it elsewhere.

    >>> tm.evaluate(ops.leaky_relu([-4.0, 2.0], 0.25))
    array([-1.,  2.], dtype=float32)
    """
    return apply("LeakyRelu", features, alpha=alpha, name=name)


def silu(features: Operand[T], beta: Operand[T] = 1.0, name: str | None = None) -> Result[T]:
    """``features * sigmoid(beta * features)``, also called swish.

    >>> tm.evaluate(ops.silu(1.0)).round(3)
    np.float32(0.731)
    """
    x = floating("silu", features)
    plain = isinstance(beta, float) and beta == 1
    return apply("Mul", x, sigmoid(x if plain else x * beta), name=name)


def gelu(features: Operand[T], approximate: bool = False, name: str | None = None) -> Result[T]:
    """The input times its normal distribution function, or that function's `tanh` form.

    >>> tm.evaluate(ops.gelu(1.0)).round(3)
    np.float32(0.841)
    """
    x = floating("gelu", features)
    if approximate:
        scale = math.sqrt(2 / math.pi)
        bend = apply("Tanh", x * (apply("Square", x) * (0.044715 * scale) + scale))
    else:
        bend = apply("Erf", x * math.sqrt(0.5))
    return apply("Mul", x * 0.5, bend + 1.0, name=name)


def _is_last(x: AnyTensor, axis: int | None) -> bool:
    return axis is None or (isinstance(axis, int) and (axis == -1 or axis + 1 == x.ndim))


def softmax(logits: Operand[T], axis: int | None = None, name: str | None = None) -> Result[T]:
    """Probabilities in proportion to ``exp(logits)`` along `axis`; by default, the last.

    >>> tm.evaluate(ops.softmax([3.0, 3.0]))
    array([0.5, 0.5], dtype=float32)
    """
    x = floating("softmax", logits)
    if _is_last(x, axis):
        return apply("Softmax", x, name=name)
    return apply("Exp", log_softmax(x, axis), name=name)


def log_softmax(logits: Operand[T], axis: int | None = None, name: str | None = None) -> Result[T]:
    """The logarithm of `softmax`, which stays finite where that rounds to 0.

    >>> tm.evaluate(ops.log_softmax([0.0, 200.0]))
    array([-200.,    0.], dtype=float32)
    """
    x = floating("log_softmax", logits)
    if _is_last(x, axis):
        return apply("LogSoftmax", x, name=name)
    shifted = x - apply("StopGradient", reduce_max(x, axis, keepdims=True))
    total = reduce_sum(apply("Exp", shifted), axis, keepdims=True)
    return apply("Sub", shifted, apply("Log", total), name=name)


swish = silu
