"""The special functions of statistics, element by element."""

from __future__ import annotations

from tfmonad.graph.tensor import (
    apply,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
)


def erf(x: Operand[T], name: str | None = None) -> Result[T]:
    """The error function.

    >>> tm.evaluate(ops.erf(1.0)).round(3)
    np.float32(0.843)
    """
    return apply("Erf", x, name=name)


def erfc(x: Operand[T], name: str | None = None) -> Result[T]:
    """``1 - erf(x)``, accurate for large `x`.

    >>> tm.evaluate(ops.erfc(1.0)).round(3)
    np.float32(0.157)
    """
    return apply("Erfc", x, name=name)


def erfinv(x: Operand[T], name: str | None = None) -> Result[T]:
    """The inverse of `erf`.

    >>> tm.evaluate(ops.erfinv(0.5)).round(3)
    np.float32(0.477)
    """
    return apply("Erfinv", x, name=name)


def ndtri(x: Operand[T], name: str | None = None) -> Result[T]:
    """The quantile function of the standard normal distribution.

    >>> tm.evaluate(ops.ndtri(0.975)).round(3)
    np.float32(1.96)
    """
    return apply("Ndtri", x, name=name)


def lgamma(x: Operand[T], name: str | None = None) -> Result[T]:
    """The logarithm of the absolute value of the gamma function.

    >>> tm.evaluate(ops.lgamma(5.0)).round(3)
    np.float32(3.178)
    """
    return apply("Lgamma", x, name=name)


def digamma(x: Operand[T], name: str | None = None) -> Result[T]:
    """The derivative of `lgamma`.

    >>> tm.evaluate(ops.digamma(1.0)).round(3)
    np.float32(-0.577)
    """
    return apply("Digamma", x, name=name)


def bessel_i0e(x: Operand[T], name: str | None = None) -> Result[T]:
    """The modified Bessel function of order 0, times ``exp(-abs(x))``.

    >>> tm.evaluate(ops.bessel_i0e(1.0)).round(3)
    np.float32(0.466)
    """
    return apply("BesselI0e", x, name=name)


def bessel_i1e(x: Operand[T], name: str | None = None) -> Result[T]:
    """The modified Bessel function of order 1, times ``exp(-abs(x))``.

    >>> tm.evaluate(ops.bessel_i1e(1.0)).round(3)
    np.float32(0.208)
    """
    return apply("BesselI1e", x, name=name)


def polygamma(a: Operand[T], x: Operand[T], name: str | None = None) -> Result[T]:
    """The `a`-th derivative of `digamma`.

    >>> tm.evaluate(ops.polygamma(1.0, 1.0)).round(3)
    np.float32(1.645)
    """
    return apply("Polygamma", a, x, name=name)


def igamma(a: Operand[T], x: Operand[T], name: str | None = None) -> Result[T]:
    """The regularized lower incomplete gamma function.

    >>> tm.evaluate(ops.igamma(1.0, 1.0)).round(3)
    np.float32(0.632)
    """
    return apply("Igamma", a, x, name=name)


def igammac(a: Operand[T], x: Operand[T], name: str | None = None) -> Result[T]:
    """``1 - igamma(a, x)``.

    >>> tm.evaluate(ops.igammac(1.0, 1.0)).round(3)
    np.float32(0.368)
    """
    return apply("Igammac", a, x, name=name)


def zeta(x: Operand[T], q: Operand[T], name: str | None = None) -> Result[T]:
    """The Hurwitz zeta function.

    >>> tm.evaluate(ops.zeta(2.0, 1.0)).round(3)
    np.float32(1.645)
    """
    return apply("Zeta", x, q, name=name)


def betainc(a: Operand[T], b: Operand[T], x: Operand[T], name: str | None = None) -> Result[T]:
    """The regularized incomplete beta function.

    >>> tm.evaluate(ops.betainc(2.0, 1.0, 0.5)).round(3)
    np.float32(0.25)
    """
    return apply("Betainc", a, b, x, name=name)
