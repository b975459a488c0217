"""The element types of tensors, and how they correspond to NumPy's."""

from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from tfmonad.errors import BuildError

D = TypeVar("D")

REF_OFFSET = 100
"""What the runtime adds to a dtype's number to mark a mutable reference."""

_BY_NUMBER: dict[int, "DType[Any]"] = {}
_BY_NAME: dict[str, "DType[Any]"] = {}


class DType(Generic[D]):
    """An element type. It equals NumPy's of the same name, and NumPy accepts it as one.

    >>> tm.float32 == np.float32, np.zeros(1, tm.int64).dtype
    (True, dtype('int64'))
    """

    def __init__(self, name: str, number: int, kind: str, storage: str | None = None) -> None:
        self.name = name
        self.number = number
        self.kind = kind
        """A letter as NumPy's: b, i, u, f, c, S; q for quantized types, V for handles."""
        self.is_floating = kind == "f"
        self.is_complex = kind == "c"
        self.is_inexact = kind in "fc"
        self.is_integer = kind in "iu"
        self._storage = storage or name
        _BY_NUMBER[number] = _BY_NAME[name] = self

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of arrays of this type. Strings are `bytes` in an object array."""
        if self.kind == "V":
            raise BuildError(f"A {self.name} tensor lives in the runtime, and has no array form.")
        if hasattr(np, self._storage):
            return np.dtype(getattr(np, self._storage))
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self._storage))

    @property
    def real(self) -> "DType[Any]":
        """The type of the real part."""
        return _BY_NAME[{"complex64": "float32", "complex128": "float64"}.get(self.name, self.name)]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except BuildError:
            return False

    def __hash__(self) -> int:
        return self.number

    def __reduce__(self) -> tuple[object, ...]:
        return from_number, (self.number,)

    def __repr__(self) -> str:
        return self.name


DTypeLike: TypeAlias = DType[Any] | np.dtype[Any] | type | str

float16: DType[np.float16] = DType("float16", 19, "f")
bfloat16: DType[Any] = DType("bfloat16", 14, "f")
float32: DType[np.float32] = DType("float32", 1, "f")
float64: DType[np.float64] = DType("float64", 2, "f")
complex64: DType[np.complex64] = DType("complex64", 8, "c")
complex128: DType[np.complex128] = DType("complex128", 18, "c")
int8: DType[np.int8] = DType("int8", 6, "i")
int16: DType[np.int16] = DType("int16", 5, "i")
int32: DType[np.int32] = DType("int32", 3, "i")
int64: DType[np.int64] = DType("int64", 9, "i")
uint8: DType[np.uint8] = DType("uint8", 4, "u")
uint16: DType[np.uint16] = DType("uint16", 17, "u")
uint32: DType[np.uint32] = DType("uint32", 22, "u")
uint64: DType[np.uint64] = DType("uint64", 23, "u")
bool_: DType[np.bool_] = DType("bool", 10, "b", "bool_")
string: DType[np.bytes_] = DType("string", 7, "S", "object_")
resource: DType[Any] = DType("resource", 20, "V")
variant: DType[Any] = DType("variant", 21, "V")
qint8: DType[Any] = DType("qint8", 11, "q", "int8")
quint8: DType[Any] = DType("quint8", 12, "q", "uint8")
qint16: DType[Any] = DType("qint16", 15, "q", "int16")
quint16: DType[Any] = DType("quint16", 16, "q", "uint16")
qint32: DType[Any] = DType("qint32", 13, "q", "int32")
float8_e5m2: DType[Any] = DType("float8_e5m2", 24, "f")
float8_e4m3fn: DType[Any] = DType("float8_e4m3fn", 25, "f")

_PYTHON_TYPES: dict[type, DType[Any]] = {float: float32, int: int32, complex: complex64}


def from_number(number: int) -> DType[Any]:
    """The dtype with this number in the runtime's ``DataType`` enum, reference or not."""
    try:
        return _BY_NUMBER[number % REF_OFFSET]
    except KeyError:
        raise BuildError(f"TensorFlow's dtype number {number} is not supported.") from None


def known(number: int) -> bool:
    """Whether `from_number` has a dtype for `number`."""
    return number % REF_OFFSET in _BY_NUMBER


def as_dtype(x: Any) -> DType[Any]:
    """Our dtype for one of ours, NumPy's or TensorFlow's, a Python type or a name.

    >>> as_dtype(np.int8), as_dtype(float), as_dtype("string")
    (int8, float32, string)
    """
    if isinstance(x, DType):
        return x
    if isinstance(x, np.dtype):
        found = string if x.kind in "OSUT" else _BY_NAME.get(x.name)
    elif isinstance(x, str) and x in _BY_NAME:
        found = _BY_NAME[x]
    elif isinstance(x, type) and x in _PYTHON_TYPES:
        found = _PYTHON_TYPES[x]
    elif isinstance(x, str) or (isinstance(x, type) and issubclass(x, _SCALAR_TYPES)):
        try:
            return as_dtype(np.dtype(x))
        except (TypeError, ValueError, SyntaxError):
            found = None
    else:
        found = _BY_NUMBER.get(getattr(x, "as_datatype_enum", 0))
    if found is None:
        raise BuildError(f"{x!r} is not a tensor dtype. Use one such as tm.float32 or tm.int64.")
    return found


_SCALAR_TYPES = (np.generic, bool, str, bytes)
