"""What is known about a tensor before anything runs."""

from typing import Any
from weakref import WeakValueDictionary

from tfmonad import dtypes
from tfmonad.data import Shape, show_shape
from tfmonad.dtypes import DType

MAX_KNOWN = 128
"""Integer tensors of up to this many elements carry their values, as shapes and axes need."""

Known = tuple[int | None, ...]
Held = tuple[DType[Any], Shape]

IMMUTABLE, REF, VARIABLE = range(3)

_INTERNED: WeakValueDictionary[tuple[Any, ...], "Spec"] = WeakValueDictionary()


class Spec:
    """A dtype, a shape, and a little more. `spec` interns them, so they hash by identity."""

    __slots__ = ("__weakref__", "_plain", "dtype", "held", "mutability", "shape", "value")

    dtype: DType[Any]
    shape: Shape
    value: Known | None
    """The flattened elements of a small integer tensor, with None for each unknown one."""
    held: Held | None
    """The dtype and shape of the variable that a resource handle points to."""
    mutability: int
    """`IMMUTABLE`, `REF` for an old-style reference, or `VARIABLE` for a resource variable."""
    _plain: "Spec | None"

    @property
    def plain(self) -> "Spec":
        """This spec as that of an immutable tensor whose value is unknown."""
        return self._plain or self

    def __reduce__(self) -> tuple[object, ...]:
        return spec, (self.dtype, self.shape, self.value, self.held, self.mutability)

    def __repr__(self) -> str:
        return f"{self.dtype}{show_shape(self.shape)}"


def spec(
    dtype: DType[Any],
    shape: Shape,
    value: Known | None = None,
    held: Held | None = None,
    mutability: int = IMMUTABLE,
) -> Spec:
    """The one `Spec` with these fields."""
    key = (dtype.number, shape, value, held, mutability)
    found = _INTERNED.get(key)
    if found is None:
        found = Spec()
        found.dtype, found.shape, found.value = dtype, shape, value
        found.held, found.mutability = held, mutability
        found._plain = spec(dtype, shape, None, held) if value is not None or mutability else None
        _INTERNED[key] = found
    return found


def handle_of(variable: Spec) -> Spec:
    """The spec of the resource handle to a variable."""
    return spec(dtypes.resource, (), held=(variable.dtype, variable.shape))
