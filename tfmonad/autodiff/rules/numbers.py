"""Small expressions that many rules use.

The gradient by a complex ``x + iy`` is ``d/dx + i d/dy``, so a gradient goes back through an
analytic function multiplied by the conjugate of its derivative.
"""

from typing import Any

from tfmonad.autodiff.rules.sizes import rank, span
from tfmonad.graph.tensor import apply


def conj(x: Any) -> Any:
    """The complex conjugate, which for a real tensor is that tensor."""
    return apply("Conj", x) if x.spec.dtype.is_complex else x


def real(x: Any) -> Any:
    """The real part, which for a real tensor is that tensor."""
    return apply("Real", x, Tout=x.dtype.real) if x.dtype.is_complex else x


def square(x: Any) -> Any:
    """``x * x``."""
    return apply("Square", x)


def where(condition: Any, x: Any, otherwise: Any = 0) -> Any:
    """`x` where `condition` holds. Unlike a product with a mask, it lets no NaN through."""
    return apply("SelectV2", condition, x, otherwise)


def indicator(condition: Any, like: Any) -> Any:
    """1 where `condition` holds and else 0, in the dtype of `like`."""
    return apply("Cast", condition, DstT=like.dtype)


def summed(x: Any, axes: Any, keep: bool = True) -> Any:
    """The sum over `axes`, which by default stay, with size 1."""
    return apply("Sum", x, axes, keep_dims=True) if keep else apply("Sum", x, axes)


def sum_all(x: Any) -> Any:
    """The sum of all elements."""
    return summed(x, span(rank(x)) if x.ndim is None else tuple(range(x.ndim)), keep=False)


def zeros_like(x: Any) -> Any:
    """Zeros of the dtype and shape of `x`."""
    return apply("ZerosLike", x)
