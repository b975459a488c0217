"""Checks and reshapings that the parts of a network share."""

from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.action import Action
from tfmonad.data import as_int, compatible
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, apply, convert
from tfmonad.ops.arguments import inexact, size_of
from tfmonad.ops.array import cast


def floats(what: str, x: Any, dtype: DType[Any] | None = None) -> AnyTensor:
    """`x` as a tensor of floats. Data takes `dtype`, and a tensor must have it."""
    tensor = inexact(x) if dtype is None else convert(x, dtype)
    if not tensor.dtype.is_floating or (dtype is not None and tensor.dtype is not dtype):
        raise BuildError(f"{what} must be {dtype or 'floats'}, not {tensor.spec}. Use ops.cast.")
    return tensor


def integers(what: str, x: Any) -> AnyTensor:
    """`x` as a tensor of int32 or int64, which is what the kernels take for indices."""
    tensor = convert(x, dtypes.int64)
    if not tensor.dtype.is_integer:
        raise BuildError(f"{what} must be integers, not {tensor.spec}.")
    return tensor if tensor.dtype is dtypes.int32 else cast(tensor, dtypes.int64)


def has_length(x: Any) -> bool:
    """Whether `x` is a Python or NumPy collection. A tensor's ``__len__`` only raises."""
    return hasattr(x, "__len__") and not isinstance(x, Tensor)


def positive(what: str, x: Any) -> int:
    """A size, as a Python int."""
    size = as_int(x)
    if size is None or size <= 0:
        raise BuildError(f"{what} must be a positive integer, not {x!r:.100}.")
    return size


def flag(training: Any) -> bool | AnyTensor:
    """A `training` argument: a bool, or a scalar tensor of one."""
    if isinstance(training, bool | np.bool_):
        return bool(training)
    tensor = isinstance(training, Tensor)
    if tensor and training.dtype is dtypes.bool_ and compatible(training.shape, ()):
        return training if training.shape == () else apply("EnsureShape", training, shape=())
    hint = " Bind it first: x = yield from action." * isinstance(training, Action)
    raise BuildError(
        f"training must be a bool or a scalar bool tensor, not {training!r:.100}.{hint}"
    )


def wide(dtype: DType[Any]) -> DType[Any]:
    """The dtype for sums and exponentials of `dtype`, which half precision would spoil."""
    return dtype if dtype is dtypes.float64 else dtypes.float32


def as_matrix(x: AnyTensor) -> AnyTensor:
    """`x` with all axes but the last as one."""
    return x if x.ndim == 2 else apply("Reshape", x, [-1, size_of(x, -1)])


def from_matrix(rows: AnyTensor, like: AnyTensor, *last: int) -> AnyTensor:
    """Undo `as_matrix` of `like`, for a result whose own sizes are `last`."""
    if like.ndim == 2:
        return rows
    if like.ndim is None:
        leading = apply("Shape", like)[:-1]
        return apply("Reshape", rows, apply("ConcatV2", [leading, last], 0) if last else leading)
    return apply("Reshape", rows, [*(size_of(like, i) for i in range(like.ndim - 1)), *last])
