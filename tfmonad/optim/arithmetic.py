"""Arithmetic on updates, which may be sparse, complex or of half precision."""

from collections.abc import Callable
from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import Cotangent, Rows
from tfmonad.dtypes import DType
from tfmonad.graph.tensor import AnyTensor, apply


def working_dtype(dtype: DType[Any]) -> DType[Any]:
    """The dtype of a variable's slots and arithmetic.

    In float16 an epsilon or a squared gradient rounds to 0, and in bfloat16 0.999 rounds to 1.
    """
    return dtypes.float32 if dtype.dtype.itemsize < 4 else dtype


def squared(x: AnyTensor) -> AnyTensor:
    """The squared magnitude of each element, in the dtype of `x`."""
    return x * apply("Conj", x) if x.dtype.is_complex else apply("Square", x)


def values_of(update: Cotangent) -> AnyTensor:
    """The elements of an update that may be other than zero."""
    return update.values if isinstance(update, Rows) else update


def map_values(function: Callable[[AnyTensor], AnyTensor], update: Cotangent) -> Cotangent:
    """Apply an element-wise function that keeps zero. Unless it is linear, `merged` comes first."""
    if isinstance(update, Rows):
        return update._replace(values=function(update.values))
    return function(update)


class _Merged(Rows):
    """Rows where, for each index, all values but one are zero."""

    __slots__ = ()


def merged(update: Cotangent) -> Cotangent:
    """The same update, with the values for a repeated row added up.

    It keeps its length, padded with zeros for row 0, because XLA needs shapes that the data do
    not decide.
    """
    if not isinstance(update, Rows) or isinstance(update, _Merged):
        return update
    indices = update.indices
    length: Any = indices.shape[0] if indices.shape else None
    if length is None:
        length = apply("Size", indices)
    places = apply("Unique", indices).idx
    distinct = apply("Maximum", apply("UnsortedSegmentMax", indices, places, length), 0)
    sums = apply("UnsortedSegmentSum", update.values, places, length)
    return _Merged(distinct, sums, update.like)
