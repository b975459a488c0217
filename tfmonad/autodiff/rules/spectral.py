"""Complex numbers, and Fourier transforms: the adjoint of one is its inverse, rescaled."""

from typing import Any

from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.numbers import conj, real, where, zeros_like
from tfmonad.autodiff.rules.sizes import cast, integers, join, product, size, sizes, span
from tfmonad.graph.tensor import apply

_AXES = {"": 1, "2D": 2, "3D": 3}


def _imaginary(x: Any, like: Any) -> Any:
    return apply("Complex", zeros_like(x), x, Tout=like.dtype)


@rule("Conj")
def _conj(_: Site, g: Any) -> Any:
    return [conj(g)]


@rule("Real")
def _real(op: Site, g: Any) -> Any:
    return [cast(g, op.inputs[0].dtype)]


@rule("Imag")
def _imag(op: Site, g: Any) -> Any:
    return [_imaginary(g, op.inputs[0])]


@rule("ComplexAbs")
def _abs(op: Site, g: Any) -> Any:
    x = op.inputs[0]
    return [x * cast(apply("DivNoNan", g, op.output), x.dtype)]


@rule("Angle")
def _angle(op: Site, g: Any) -> Any:
    x = op.inputs[0]
    return [apply("DivNoNan", _imaginary(g, x), conj(x))]


@rule("Sign")
def _sign(op: Site, g: Any) -> Any:
    x, y = op.inputs[0], op.output
    if not x.dtype.is_complex:
        return [None]
    return [apply("DivNoNan", g - conj(g) * y * y, cast(abs(x) * 2, x.dtype))]


def _scale(lengths: Any, g: Any) -> Any:
    return cast(cast(product(lengths), g.dtype.real), g.dtype)


@rule(*[start + end for start in ("FFT", "IFFT") for end in _AXES])
def _fourier(op: Site, g: Any) -> Any:
    start, _, end = op.node.op.partition("FFT")
    scale = _scale([size(g, -1 - i) for i in range(_AXES[end])], g)
    return [apply("FFT" + end, g) / scale if start else apply("IFFT" + end, g) * scale]


def _fitted(x: Any, shape: Any) -> Any:
    """`x`, cut or padded with zeros at the far end of each axis."""
    have = shape_of(x)
    if isinstance(have, tuple) and isinstance(shape, tuple) and have == shape:
        return x
    common = apply("Minimum", have, shape)
    zeros = common * 0
    margins = apply("Pack", [zeros, apply("Sub", shape, common)], axis=1)
    return apply("Pad", apply("Slice", x, zeros, common), margins)


@rule(*["RFFT" + end for end in _AXES])
def _real_fourier(op: Site, g: Any) -> Any:
    x, lengths = op.inputs[0], integers(op.inputs[1])
    whole = _fitted(g, join(sizes(g)[:-1], lengths[-1:]))
    back = real(apply("I" + op.node.op[1:], whole))
    return _fitted(back * _scale(lengths, back), shape_of(x)), None


@rule(*["IRFFT" + end for end in _AXES])
def _inverse_real_fourier(op: Site, g: Any) -> Any:
    x, lengths = op.inputs[0], integers(op.inputs[1])
    # A frequency also stands for its mirror image, unless it is its own.
    doubled = span(lengths[-1] // 2 + 1) * 2
    weights = cast(cast(where(apply("Equal", doubled % lengths[-1], 0), 1, 2), g.dtype), x.dtype)
    back = apply(op.node.op[1:], g, op.inputs[1], Tcomplex=x.dtype)
    return _fitted(back * (weights / _scale(lengths, back)), shape_of(x)), None
