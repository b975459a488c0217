"""Complex numbers, and Fourier transforms over the last axes."""

from __future__ import annotations

from typing import Any

from tfmonad import dtypes
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import (
    AnyTensor,
    Tensor,
    TensorLike,
    apply,
    convert,
    convert_together,
)
from tfmonad.ops.arguments import (
    Integers,
    Operand,
    Result,
    T,
    floating,
    inexact,
    integers,
    known_rank,
    named,
    size_of,
)
from tfmonad.ops.array import cast
from tfmonad.ops.creation import zeros_like


def _complex_of(dtype: DType[Any]) -> DType[Any]:
    return dtypes.complex128 if dtype is dtypes.float64 else dtypes.complex64


def complex(real: Operand[T], imag: Operand[T], name: str | None = None) -> AnyTensor:
    """Complex numbers from their two parts.

    >>> tm.evaluate(ops.complex(1.0, 2.0))
    np.complex64(1+2j)
    """
    x, y = convert_together(real, imag)
    if not isinstance(real, Tensor) and not isinstance(imag, Tensor) and x.dtype.is_integer:
        x, y = inexact(real), inexact(imag)
    return apply("Complex", x, y, Tout=_complex_of(x.dtype), name=name)


def real(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The real part.

    >>> tm.evaluate(ops.real(1 + 2j))
    np.float32(1.0)
    """
    x = convert(input)
    return apply("Real", x, Tout=x.dtype.real, name=name) if x.dtype.is_complex else named(x, name)


def imag(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The imaginary part.

    >>> tm.evaluate(ops.imag(1 + 2j))
    np.float32(2.0)
    """
    x = convert(input)
    if x.dtype.is_complex:
        return apply("Imag", x, Tout=x.dtype.real, name=name)
    return zeros_like(x, name=name)


def angle(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The angle from the positive real axis, in radians.

    >>> tm.evaluate(ops.angle(1j)).round(3)
    np.float32(1.571)
    """
    x = _as_complex("angle", input)
    return apply("Angle", x, Tout=x.dtype.real, name=name)


def conj(x: Operand[T], name: str | None = None) -> Result[T]:
    """The complex conjugate.

    >>> tm.evaluate(ops.conj(1 + 2j))
    np.complex64(1-2j)
    """
    value = convert(x)
    return apply("Conj", value, name=name) if value.dtype.is_complex else named(value, name)


def _as_complex(op: str, data: Any) -> AnyTensor:
    x = floating(op, data)
    return x if x.dtype.is_complex else cast(x, _complex_of(x.dtype))


def fft(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The discrete Fourier transform along the last axis.

    >>> tm.evaluate(ops.fft([1.0, 2.0])).real
    array([ 3., -1.], dtype=float32)
    """
    return apply("FFT", _as_complex("fft", input), name=name)


def ifft(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The inverse of `fft`.

    >>> tm.evaluate(ops.ifft([3.0, -1.0])).real
    array([1., 2.], dtype=float32)
    """
    return apply("IFFT", _as_complex("ifft", input), name=name)


def fft2d(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The transform along the last two axes.

    >>> ops.fft2d(ops.ones([4, 4]))
    <Expr FFT2D: complex64[4, 4]>
    """
    return apply("FFT2D", _as_complex("fft2d", input), name=name)


def ifft2d(input: TensorLike, name: str | None = None) -> AnyTensor:
    """The inverse of `fft2d`.

    >>> ops.ifft2d(ops.ones([4, 4], tm.complex128))
    <Expr IFFT2D: complex128[4, 4]>
    """
    return apply("IFFT2D", _as_complex("ifft2d", input), name=name)


def _lengths(x: AnyTensor, count: int, given: Any, halved: bool) -> Any:
    """The sizes of the signal along its last `count` axes."""
    if given is not None:
        return integers(given, "fft_length")
    sizes = [size_of(x, axis) for axis in range(-count, 0)]
    return integers([*sizes[:-1], 2 * (sizes[-1] - 1) if halved else sizes[-1]])


def _padded(x: AnyTensor, lengths: Any, count: int, halved: bool) -> AnyTensor:
    """`x` with zeros added up to these sizes. The kernels crop, but do not pad."""
    sizes = [lengths[i] for i in range(count)]
    sizes[-1] = sizes[-1] // 2 + 1 if halved else sizes[-1]
    lacks = [size - size_of(x, i - count) for i, size in enumerate(sizes)]
    if all(isinstance(lack, int) and lack <= 0 for lack in lacks):
        return x
    ends = [max(n, 0) if isinstance(n, int) else apply("Maximum", n, 0) for n in lacks]
    return apply("Pad", x, [[0, end] for end in [0] * (known_rank("rfft", x) - count) + ends])


def _real_transform(op: str, count: int, data: Any, given: Any, name: str | None) -> AnyTensor:
    inverse = op.startswith("I")
    x = _as_complex(op.lower(), data) if inverse else floating(op.lower(), data)
    lengths = _lengths(x, count, given, inverse)
    if isinstance(lengths, tuple) and (len(lengths) != count or min(lengths) < 1):
        raise BuildError(f"{op.lower()}: fft_length must be {count} positive sizes, not {lengths}.")
    if given is not None:
        x = _padded(x, lengths, count, inverse)
    if not isinstance(lengths, tuple):
        # The kernels abort on a length of 0 but refuse one of -1. Other lengths stay as they are.
        lengths = apply("Maximum", lengths, 0)
        lengths += apply("Minimum", lengths, 1) - 1
    reals = x.dtype.real
    return apply(op, x, lengths, Treal=reals, Tcomplex=_complex_of(reals), name=name)


def rfft(
    input_tensor: TensorLike, fft_length: Integers | None = None, name: str | None = None
) -> AnyTensor:
    """The half of a real signal's `fft` that tells all. It is cut or padded to `fft_length` first.

    >>> ops.rfft(ops.ones([8]))
    <Expr RFFT: complex64[5]>
    """
    return _real_transform("RFFT", 1, input_tensor, fft_length, name)


def irfft(
    input_tensor: TensorLike, fft_length: Integers | None = None, name: str | None = None
) -> AnyTensor:
    """The inverse of `rfft`. A signal of odd length needs its `fft_length`.

    >>> ops.irfft(ops.rfft(ops.ones([7])), [7])
    <Expr IRFFT: float32[7]>
    """
    return _real_transform("IRFFT", 1, input_tensor, fft_length, name)


def rfft2d(
    input_tensor: TensorLike, fft_length: Integers | None = None, name: str | None = None
) -> AnyTensor:
    """`rfft` along the last two axes, of which the last is halved.

    >>> ops.rfft2d(ops.ones([8, 8]))
    <Expr RFFT2D: complex64[8, 5]>
    """
    return _real_transform("RFFT2D", 2, input_tensor, fft_length, name)


def irfft2d(
    input_tensor: TensorLike, fft_length: Integers | None = None, name: str | None = None
) -> AnyTensor:
    """The inverse of `rfft2d`.

    >>> ops.irfft2d(ops.rfft2d(ops.ones([8, 8])))
    <Expr IRFFT2D: float32[8, 8]>
    """
    return _real_transform("IRFFT2D", 2, input_tensor, fft_length, name)
