"""Element-wise functions of one tensor."""

import math
from collections.abc import Callable
from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.lineage import ELEMENTWISE
from tfmonad.autodiff.rules.numbers import conj, square, where
from tfmonad.graph.tensor import apply

Formula = Callable[[Any, Any], Any]


def _exp(x: Any) -> Any:
    return apply("Exp", x)


def _over_x(numerator: Any, x: Any, limit: float) -> Any:
    """``numerator / x``, and its `limit` where both are zero."""
    zero = apply("Equal", x, 0)
    return where(zero, limit, numerator / where(zero, 1, x))


def _bessel(name: str, x: Any) -> Any:
    return apply("Bessel" + name, x)


# The derivative, from the input x and the output y.
_DERIVATIVES: dict[str, Formula] = {
    "Square": lambda x, _: x * 2,
    "Abs": lambda x, _: apply("Sign", x),
    "Inv": lambda _, y: -square(y),
    "Exp": lambda _, y: y,
    "Expm1": lambda x, _: _exp(x),
    "Sin": lambda x, _: apply("Cos", x),
    "Cos": lambda x, _: -apply("Sin", x),
    "Tan": lambda _, y: 1 + square(y),
    "Sinh": lambda x, _: apply("Cosh", x),
    "Cosh": lambda x, _: apply("Sinh", x),
    "Softplus": lambda x, _: apply("Sigmoid", x),
    "Erf": lambda x, _: _exp(-square(x)) * (2 / math.sqrt(math.pi)),
    "Erfc": lambda x, _: _exp(-square(x)) * (-2 / math.sqrt(math.pi)),
    "Erfinv": lambda _, y: _exp(square(y)) * (math.sqrt(math.pi) / 2),
    "Ndtri": lambda _, y: _exp(square(y) * 0.5) * math.sqrt(2 * math.pi),
    "Lgamma": lambda x, _: apply("Digamma", x),
    "Digamma": lambda x, _: apply("Polygamma", 1, x),
    "Dawsn": lambda x, y: 1 - 2 * x * y,
    "Expint": lambda x, _: _exp(x) / x,
    "FresnelCos": lambda x, _: apply("Cos", square(x) * (math.pi / 2)),
    "FresnelSin": lambda x, _: apply("Sin", square(x) * (math.pi / 2)),
    "Spence": lambda x, _: _over_x(apply("Log", x), 1 - x, -1),
    "BesselI0": lambda x, _: _bessel("I1", x),
    "BesselI1": lambda x, y: _bessel("I0", x) - _over_x(y, x, 0.5),
    "BesselI0e": lambda x, y: _bessel("I1e", x) - apply("Sign", x) * y,
    "BesselI1e": lambda x, y: _bessel("I0e", x) - _over_x(y, x, 0.5) - apply("Sign", x) * y,
    "BesselJ0": lambda x, _: -_bessel("J1", x),
    "BesselJ1": lambda x, y: _bessel("J0", x) - _over_x(y, x, 0.5),
    "BesselK0": lambda x, _: -_bessel("K1", x),
    "BesselK1": lambda x, y: -_bessel("K0", x) - y / x,
    "BesselK0e": lambda x, y: y - _bessel("K1e", x),
    "BesselK1e": lambda x, y: y - _bessel("K0e", x) - y / x,
    "BesselY0": lambda x, _: -_bessel("Y1", x),
    "BesselY1": lambda x, y: _bessel("Y0", x) - y / x,
}

# One over the derivative: for an inverse function, the derivative of what it inverts.
_RECIPROCALS: dict[str, Formula] = {
    "Log": lambda x, _: x,
    "Log1p": lambda x, _: 1 + x,
    "Asin": lambda x, _: apply("Sqrt", 1 - square(x)),
    "Acos": lambda x, _: -apply("Sqrt", 1 - square(x)),
    "Atan": lambda x, _: 1 + square(x),
    "Asinh": lambda _, y: apply("Cosh", y),
    "Acosh": lambda _, y: apply("Sinh", y),
    "Atanh": lambda x, _: 1 - square(x),
}

# These have a kernel, OpGrad(y, g) = g * conj(h(y)). Given here are h and its derivative.
_FUSED: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "Tanh": (lambda y: 1 - square(y), lambda y: y * -2),
    "Sigmoid": (lambda y: y * (1 - y), lambda y: 1 - y * 2),
    "Sqrt": (lambda y: 0.5 / y, lambda y: -0.5 / square(y)),
    "Rsqrt": (lambda y: square(y) * y * -0.5, lambda y: square(y) * -1.5),
    "Reciprocal": (lambda y: -square(y), lambda y: y * -2),
}
_UNCONJUGATED = "Tanh", "Sigmoid"  # Their kernels compute g * h(y).

ELEMENTWISE.update(_DERIVATIVES, _RECIPROCALS, _FUSED, ["Neg"])


@rule("Neg")
def _neg(_: Site, g: Any) -> Any:
    return [-g]


@rule(*_DERIVATIVES)
def _times_derivative(op: Site, g: Any) -> Any:
    return [g * conj(_DERIVATIVES[op.node.op](op.inputs[0], op.output))]


@rule(*_RECIPROCALS)
def _over_reciprocal(op: Site, g: Any) -> Any:
    return [g / conj(_RECIPROCALS[op.node.op](op.inputs[0], op.output))]


@rule(*_FUSED)
def _fused(op: Site, g: Any) -> Any:
    if g.spec.dtype.is_complex:  # XLA and the kernels disagree on what to conjugate.
        return [g * conj(_FUSED[op.node.op][0](op.output))]
    return [apply(op.node.op + "Grad", op.output, g)]


@rule(*[name + "Grad" for name in _FUSED])
def _fused_backward(op: Site, g: Any) -> Any:
    y, dy = op.inputs
    name = op.node.op.removesuffix("Grad")
    both = g * conj(dy) if name in _UNCONJUGATED else conj(g) * dy
    return [both * conj(_FUSED[name][1](y)), apply(op.node.op, conj(y), g)]
