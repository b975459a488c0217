"""Exponentials, logarithms and trigonometry, element by element."""

from __future__ import annotations

from tfmonad.graph.tensor import (
    apply,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
)


def exp(x: Operand[T], name: str | None = None) -> Result[T]:
    """``e ** x``.

    >>> tm.evaluate(ops.exp(1.0)).round(3)
    np.float32(2.718)
    """
    return apply("Exp", x, name=name)


def expm1(x: Operand[T], name: str | None = None) -> Result[T]:
    """``exp(x) - 1``, accurate near 0.

    >>> tm.evaluate(ops.expm1(0.5)).round(3)
    np.float32(0.649)
    """
    return apply("Expm1", x, name=name)


def log(x: Operand[T], name: str | None = None) -> Result[T]:
    """The natural logarithm.

    >>> tm.evaluate(ops.log(10.0)).round(3)
    np.float32(2.303)
    """
    return apply("Log", x, name=name)


def log1p(x: Operand[T], name: str | None = None) -> Result[T]:
    """``log(1 + x)``, accurate near 0.

    >>> tm.evaluate(ops.log1p(1.0)).round(3)
    np.float32(0.693)
    """
    return apply("Log1p", x, name=name)


def xlogy(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x * log(y)``, but 0 where `x` is 0.

    >>> tm.evaluate(ops.xlogy(0.0, 0.0))
    np.float32(0.0)
    """
    return apply("Xlogy", x, y, name=name)


def xlog1py(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x * log1p(y)``, but 0 where `x` is 0.

    >>> tm.evaluate(ops.xlog1py(0.0, -1.0))
    np.float32(0.0)
    """
    return apply("Xlog1py", x, y, name=name)


def xdivy(x: Operand[T], y: Operand[T], name: str | None = None) -> Result[T]:
    """``x / y``, but 0 where `x` is 0.

    >>> tm.evaluate(ops.xdivy(0.0, 0.0))
    np.float32(0.0)
    """
    return apply("Xdivy", x, y, name=name)


def sin(x: Operand[T], name: str | None = None) -> Result[T]:
    """The sine of radians.

    >>> tm.evaluate(ops.sin(np.pi / 6)).round(3)
    np.float32(0.5)
    """
    return apply("Sin", x, name=name)


def cos(x: Operand[T], name: str | None = None) -> Result[T]:
    """The cosine of radians.

    >>> tm.evaluate(ops.cos(np.pi / 3)).round(3)
    np.float32(0.5)
    """
    return apply("Cos", x, name=name)


def tan(x: Operand[T], name: str | None = None) -> Result[T]:
    """The tangent of radians.

    >>> tm.evaluate(ops.tan(np.pi / 4)).round(3)
    np.float32(1.0)
    """
    return apply("Tan", x, name=name)


def asin(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `sin`, from -pi/2 to pi/2.

    >>> tm.evaluate(ops.asin(1.0)).round(3)
    np.float32(1.571)
    """
    return apply("Asin", x, name=name)


def acos(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `cos`, from 0 to pi.

    >>> tm.evaluate(ops.acos(-1.0)).round(3)
    np.float32(3.142)
    """
    return apply("Acos", x, name=name)


def atan(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `tan`, from -pi/2 to pi/2.

    >>> tm.evaluate(ops.atan(1.0)).round(3)
    np.float32(0.785)
    """
    return apply("Atan", x, name=name)


def sinh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The hyperbolic sine.

    >>> tm.evaluate(ops.sinh(1.0)).round(3)
    np.float32(1.175)
    """
    return apply("Sinh", x, name=name)


def cosh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The hyperbolic cosine.

    >>> tm.evaluate(ops.cosh(1.0)).round(3)
    np.float32(1.543)
    """
    return apply("Cosh", x, name=name)


def tanh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The hyperbolic tangent.

    >>> tm.evaluate(ops.tanh(1.0)).round(3)
    np.float32(0.762)
    """
    return apply("Tanh", x, name=name)


def asinh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `sinh`.

    >>> tm.evaluate(ops.asinh(1.0)).round(3)
    np.float32(0.881)
    """
    return apply("Asinh", x, name=name)


def acosh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `cosh`.

    >>> tm.evaluate(ops.acosh(2.0)).round(3)
    np.float32(1.317)
    """
    return apply("Acosh", x, name=name)


def atanh(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `tanh`.

    >>> tm.evaluate(ops.atanh(0.5)).round(3)
    np.float32(0.549)
    """
    return apply("Atanh", x, name=name)


def atan2(y: Operand[T], x: Operand[T], name: str | None = None) -> Result[T]:
    """The angle of the point ``(x, y)``, from -pi to pi.

    >>> tm.evaluate(ops.atan2(1.0, -1.0)).round(3)
    np.float32(2.356)
    """
    return apply("Atan2", y, x, name=name)
