"""Constants, and tensors filled with one value."""

from __future__ import annotations

import math
from typing import Any, overload

import numpy as np

from tfmonad import dtypes
from tfmonad.data import as_shape, is_static, to_array
from tfmonad.dtypes import DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.node import check_name
from tfmonad.graph.tensor import (
    CONSTANT,
    AnyTensor,
    Tensor,
    TensorLike,
    Term,
    apply,
    convert,
    holds_tensor,
)
from tfmonad.ops.arguments import DTypeOf, Operand, Result, T, integers


def _as_constant(x: Any, name: str | None) -> AnyTensor:
    term: Term[Any] = x
    term.tag = CONSTANT if name is None else check_name(name)
    return term


@overload
def constant(
    value: bool | np.generic, *, shape: Any = None, name: str | None = None
) -> AnyTensor: ...
@overload
def constant(value: int, *, shape: Any = None, name: str | None = None) -> Result[np.int32]: ...
@overload
def constant(value: float, *, shape: Any = None, name: str | None = None) -> Result[np.float32]: ...
@overload
def constant(
    value: Any, dtype: DTypeOf[T] | None = None, shape: Any = None, name: str | None = None
) -> Result[T]: ...
def constant(
    value: Any, dtype: DTypeLike | None = None, shape: Any = None, name: str | None = None
) -> AnyTensor:
    """A snapshot of Python or NumPy data. With `shape`, it is reshaped; a scalar is repeated.

    >>> ops.constant([1, 2]), ops.constant(1, tm.float64, shape=[2, 2])
    (<Expr Const: int32[2]>, <Expr Const: float64[2, 2]>)
    """
    if isinstance(value, Tensor) or holds_tensor(value):
        raise BuildError("constant takes data, not tensors. Use ops.stack, or the tensor itself.")
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if shape is not None:
        sizes: Any = as_shape(shape)
        value = to_array(value, wanted)
        if not is_static(sizes) or value.size not in (1, math.prod(sizes)):
            raise BuildError(f"{value.size} values do not fill a constant of shape {list(shape)}.")
        if value.size == 1 and math.prod(sizes) > 1024:
            return fill(sizes, convert(value.reshape(()), wanted), name)
        value = np.resize(value, sizes)
    return _as_constant(convert(value, wanted), name)


def fill(dims: Any, value: Operand[T], name: str | None = None) -> Result[T]:
    """A tensor of shape `dims` with a scalar everywhere. The graph holds only the scalar.

    >>> tm.evaluate(ops.fill([2], 7))
    array([7, 7], dtype=int32)
    """
    return _filled(dims, value, name)


def _filled(dims: Any, value: Any, name: str | None, **attrs: Any) -> AnyTensor:
    sizes = integers(dims)
    term: AnyTensor = apply("Fill", sizes, value, name=name, **attrs)
    fixed = not isinstance(sizes, Tensor) and not isinstance(value, Tensor)
    return _as_constant(term, name) if fixed else term


def _repeated(dims: Any, number: int, dtype: DTypeLike, name: str | None) -> AnyTensor:
    wanted = dtypes.as_dtype(dtype)
    return _filled(dims, "" if wanted is dtypes.string and not number else number, name, T=wanted)


@overload
def zeros(shape: Any, *, name: str | None = None) -> Result[np.float32]: ...
@overload
def zeros(shape: Any, dtype: DTypeOf[T], name: str | None = None) -> Result[T]: ...
def zeros(shape: Any, dtype: DTypeLike = dtypes.float32, name: str | None = None) -> AnyTensor:
    """A tensor of zeros.

    >>> ops.zeros([2, 3])
    <Expr Fill: float32[2, 3]>
    """
    return _repeated(shape, 0, dtype, name)


@overload
def ones(shape: Any, *, name: str | None = None) -> Result[np.float32]: ...
@overload
def ones(shape: Any, dtype: DTypeOf[T], name: str | None = None) -> Result[T]: ...
def ones(shape: Any, dtype: DTypeLike = dtypes.float32, name: str | None = None) -> AnyTensor:
    """A tensor of ones.

    >>> tm.evaluate(ops.ones([2], tm.int8))
    array([1, 1], dtype=int8)
    """
    return _repeated(shape, 1, dtype, name)


def _like(x: Any, number: int, dtype: DTypeLike | None, name: str | None) -> AnyTensor:
    x = convert(x)
    sizes = x.shape if is_static(x.shape) else apply("Shape", x)
    return _repeated(sizes, number, x.dtype if dtype is None else dtype, name)


@overload
def zeros_like(input: Operand[T], *, name: str | None = None) -> Result[T]: ...
@overload
def zeros_like(
    input: TensorLike, dtype: DTypeOf[T] | None, name: str | None = None
) -> Result[T]: ...
def zeros_like(
    input: TensorLike, dtype: DTypeLike | None = None, name: str | None = None
) -> AnyTensor:
    """Zeros of the shape of a tensor, and by default of its dtype.

    >>> ops.zeros_like([[1, 2]])
    <Expr Fill: int32[1, 2]>
    """
    return _like(input, 0, dtype, name)


@overload
def ones_like(input: Operand[T], *, name: str | None = None) -> Result[T]: ...
@overload
def ones_like(
    input: TensorLike, dtype: DTypeOf[T] | None, name: str | None = None
) -> Result[T]: ...
def ones_like(
    input: TensorLike, dtype: DTypeLike | None = None, name: str | None = None
) -> AnyTensor:
    """Ones of the shape of a tensor, and by default of its dtype.

    >>> ops.ones_like([[1, 2]], tm.float32)
    <Expr Fill: float32[1, 2]>
    """
    return _like(input, 1, dtype, name)
