"""Python and NumPy data as clean arrays, and shapes as clean tuples. Nothing is lost silently."""

import math
import operator
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmonad import dtypes
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError

Array: TypeAlias = np.ndarray[Any, Any]
Data: TypeAlias = complex | str | bytes | np.generic | Array | Sequence[Any]
Shape: TypeAlias = tuple[int | None, ...] | None
ShapeLike: TypeAlias = Sequence[int | None] | None

MAX_RANK = 64
"""NumPy's own limit."""
MAX_ELEMENTS = 2**56
"""More than any memory holds, and little enough that a size in bytes cannot overflow."""

_TEXT = (str, bytes, bytearray)
_PYTHON_DEFAULTS: dict[str, DType[Any]] = {"f": dtypes.float32, "c": dtypes.complex64}


def as_int(x: Any) -> int | None:
    """The value of a Python or NumPy integer, or None for anything else.

    >>> as_int(np.uint8(3)), as_int(np.array(2.5))
    (3, None)
    """
    try:
        return operator.index(x)
    except TypeError:
        return None


def as_shape(shape: Any) -> Shape:
    """A checked shape, with None for an unknown size or rank.

    >>> as_shape([None, np.int64(3)])
    (None, 3)
    """
    if shape is None:
        return None
    try:
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise BuildError(
            f"A shape is a list of integers, such as [3] or [None, 3], not {reprlib.repr(shape)}."
        ) from None
    if any(size is not None and size < 0 for size in sizes):
        raise BuildError(f"The shape {list(sizes)} has a negative size. Write None for unknown.")
    if len(sizes) > MAX_RANK:
        raise BuildError(f"A tensor has at most {MAX_RANK} dimensions, not {len(sizes)}.")
    if math.prod(size for size in sizes if size) > MAX_ELEMENTS:
        raise BuildError(f"The shape {list(sizes)} has too many elements: the limit is 2**56.")
    return sizes


def is_static(shape: Shape) -> bool:
    """Whether the rank and every size are known."""
    return shape is not None and None not in shape


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None or a == b:
        return True
    if len(a) != len(b):
        return False
    for m, n in zip(a, b, strict=True):  # noqa: SIM110 - on the path of every feed
        if m != n and m is not None and n is not None:
            return False
    return True


def covering(a: Shape, b: Shape) -> Shape:
    """The most specific shape that fits every array of either shape."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def show_shape(shape: Shape) -> str:
    """``[None, 3]``, or ``[...]`` for an unknown rank."""
    return "[...]" if shape is None else str(list(shape))


def _first(value: Any) -> Any:
    """What comes first in nested lists."""
    for _ in range(MAX_RANK):
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return value


def has_dtype(value: Any) -> bool:
    """Whether `value` brings a dtype of its own, as an array or a list of arrays does."""
    first = _first(value)
    if type(first).__module__ == "builtins":
        return isinstance(first, memoryview)
    return not isinstance(first, list | tuple)


def to_array(value: Any, dtype: DType[Any] | None = None) -> Array:
    """`value` as an array of `dtype`, or of its natural dtype. It may share `value`'s memory.

    >>> to_array([1, 2]).dtype, to_array(1.5).dtype, to_array(2.0, tm.int8)
    (dtype('int32'), dtype('float32'), array(2, dtype=int8))
    """
    if dtype is not None and dtype is not dtypes.string and _fits(value, dtype):
        return np.asarray(value, dtype.dtype)
    if dtype is dtypes.string or (dtype is None and isinstance(_first(value), _TEXT)):
        return _strings(value)
    array = _as_numpy(value, dtype)
    kind = array.dtype.kind
    if kind in "OSUT":
        if dtype is None:
            return _strings(value)
        if not array.size:
            return np.zeros(array.shape, dtype.dtype)
        raise BuildError(f"Expected {dtype} numbers, but got strings: {reprlib.repr(value)}.")
    if dtype is None:
        if has_dtype(value):
            dtype = dtypes.as_dtype(array.dtype)
        elif kind in "iu":
            small = not array.size or (array.min() >= -(2**31) and array.max() < 2**31)
            dtype = dtypes.int32 if small else dtypes.int64
        else:
            dtype = _PYTHON_DEFAULTS.get(kind, dtypes.bool_)
    return array if array.dtype == dtype.dtype else _cast(array, dtype)


def _fits(value: Any, dtype: DType[Any]) -> bool:
    """Whether `value` is a scalar that plainly needs no check."""
    kind = value.__class__
    if kind is float:
        return dtype.is_floating and -6e4 < value < 6e4
    if kind is int:
        return dtype.kind != "b" and 0 <= value < 128
    return kind is dtype.dtype.type


def _as_numpy(value: Any, dtype: DType[Any] | None) -> Array:
    """An array of numbers, or of anything that is empty or starts with a string."""
    if hasattr(value, "_mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise BuildError("The array has masked entries. Choose their value with .filled(...).")
    try:
        array = np.asarray(value)
        if _holds_objects(array):
            value = array.tolist()
            array = np.asarray(value)
    except BuildError:
        raise
    except ValueError as error:
        if "inhomogeneous" in str(error):
            raise _ragged(value) from None
        raise BuildError(f"Cannot make a tensor of {reprlib.repr(value)}: {error}") from None
    if _holds_objects(array) or _may_be_rounded(value, array, dtype):
        return _one_by_one(np.asarray(value, object), array, dtype)
    if array.dtype.kind in "mM" or array.dtype.names:
        raise BuildError(f"A tensor cannot hold {array.dtype} values. Convert them to numbers.")
    return array


def _holds_objects(array: Array) -> bool:
    return array.dtype.kind == "O" and not isinstance(next(array.flat, b""), _TEXT)


def _may_be_rounded(value: Any, array: Array, dtype: DType[Any] | None) -> bool:
    """Whether NumPy may have made floats of integers that have more digits than floats do."""
    if not isinstance(value, list | tuple) or array.dtype != np.float64 or not array.size:
        return False
    return (dtype is None or dtype.is_integer) and bool(np.abs(array).max() >= 2**53)


def _one_by_one(items: Array, guess: Array, dtype: DType[Any] | None) -> Array:
    """Numbers that NumPy has no one dtype for: huge integers, fractions and decimals."""
    for item in items.flat:
        if not hasattr(item, "__float__"):
            raise _not_data(item)
    if dtype is None and all(isinstance(item, int | np.integer) for item in items.flat):
        dtype = dtypes.int64
    try:
        if dtype is not None and dtype.is_integer and all(x % 1 == 0 for x in items.flat):
            return np.array([int(item) for item in items.flat], dtype.dtype).reshape(items.shape)
        return guess.astype(np.float64)
    except OverflowError:
        shown = reprlib.repr(items.tolist())
        raise BuildError(f"{shown} would overflow {dtype or 'float64'}.") from None


def _cast(array: Array, dtype: DType[Any]) -> Array:
    source = array.dtype
    if source.kind == "c" and not dtype.is_complex:
        if array.imag.any():
            raise BuildError(f"Converting {source} to {dtype} would drop an imaginary part.")
        array = array.real
    with np.errstate(all="ignore"):
        result = array.astype(dtype.dtype)
        if dtype.is_inexact or np.can_cast(source, result.dtype):
            return result
        changed = result != array
        if array.dtype.kind == "f" and dtype.is_integer:
            # Comparing rounds the largest integers up, to a float that they cannot hold.
            changed |= array >= np.float64(np.iinfo(result.dtype).max + 1)
    if changed.any():
        culprit = array[changed].flat[0].item()
        if not math.isfinite(culprit):
            loss = "is not a whole number"
        else:
            loss = "would overflow" if culprit == int(culprit) else "would lose its fraction"
        raise BuildError(f"Cannot convert {source} to {dtype}: {culprit} {loss}.")
    return result


def _strings(value: Any) -> Array:
    try:
        array = np.asarray(
            _frozen(value) if isinstance(_first(value), bytearray) else value, object
        )
        if isinstance(next(array.flat, None), list | tuple | np.ndarray):
            array = np.asarray(array.tolist(), object)  # A column whose cells are lists.
    except BuildError:
        raise
    except ValueError:
        raise _ragged(value) from None
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if kinds <= {bytes}:
        return array
    if not all(issubclass(kind, _TEXT) for kind in kinds):
        culprit = next(item for item in items if not isinstance(item, _TEXT))
        if isinstance(culprit, list | tuple | np.ndarray):
            raise _ragged(value)
        raise BuildError(
            f"A string tensor holds only str and bytes, not the {type(culprit).__name__} "
            f"{reprlib.repr(culprit)}."
        )
    try:
        encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    except UnicodeEncodeError as error:
        raise BuildError(f"A string is not valid Unicode ({error}). Pass bytes.") from None
    return np.fromiter(encoded, object, len(encoded)).reshape(array.shape)


def _frozen(value: Any) -> Any:
    """Nested lists with bytes for each bytearray, which NumPy would take for a row of numbers."""
    if isinstance(value, list | tuple):
        return list(map(_frozen, value))
    return bytes(value) if isinstance(value, bytearray) else value


def _ragged(value: Any) -> BuildError:
    return BuildError(
        f"The data is ragged: its rows differ in length, as a tensor's cannot. Pad them. "
        f"Got {reprlib.repr(value)}."
    )


def _not_data(item: Any) -> BuildError:
    return BuildError(
        f"Expected a tensor, numbers or strings, but got the {type(item).__name__} "
        f"{reprlib.repr(item)}."
    )
