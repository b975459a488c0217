"""What the everyday ops share: the types of their arguments, and the readers of those."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tfmonad import dtypes
from tfmonad.data import Data, Shape, has_dtype
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import as_indices
from tfmonad.graph.kinds import Expr
from tfmonad.graph.tensor import AnyTensor, Tensor, apply, convert, convert_together, holds_tensor
from tfmonad.ops.basics import expr

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # With the default, an op on plain data gives a tensor whose dtype is left open.
    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")

Operand: TypeAlias = Tensor[Expr, T] | Data
Result: TypeAlias = Tensor[Expr, T]
Mask: TypeAlias = Tensor[Expr, np.bool_]
Text: TypeAlias = Tensor[Expr, np.bytes_]
DTypeOf: TypeAlias = DType[T] | np.dtype[Any] | type | str
Integer: TypeAlias = int | np.integer[Any] | Tensor[Expr, Any]
Integers: TypeAlias = Integer | Sequence[Integer | None] | np.ndarray[Any, Any] | Shape
"""A shape or a list of axes. It may mix numbers and tensors; one integer stands for a list."""


def named(x: AnyTensor, name: str | None) -> AnyTensor:
    """The result of an op that had nothing to do to `x`. Only a name costs a node."""
    return expr(x) if name is None else apply("Identity", x, name=name)


def integers(values: Any, what: str = "shape") -> Any:
    """`Integers` as one operand: a vector, or a tuple of numbers, which `apply` can cache."""
    if isinstance(values, Tensor):
        return as_indices(values if values.ndim != 0 else apply("Pack", [values]))
    if isinstance(values, np.ndarray | np.integer):
        values = values.tolist()
    if isinstance(values, int):
        return (values,)
    if not isinstance(values, list | tuple | range):
        raise BuildError(f"The {what} must be a list of integers or a tensor, not {values!r:.100}.")
    kinds = set(map(type, values))
    if kinds <= {int}:
        return tuple(values)
    if type(None) in kinds:
        raise BuildError(
            f"The {what} {list(values)} has an unknown size. Take it from ops.shape(x), which is "
            "known when the graph runs."
        )
    if not holds_tensor(values):
        return tuple(x.item() if isinstance(x, np.generic) else x for x in values)
    items = [as_indices(x) if isinstance(x, Tensor) else x for x in values]
    if any(isinstance(x, Tensor) and x.dtype is dtypes.int64 for x in items):
        items = [_widened(x) for x in items]
    return apply("Pack", convert_together(*items))


def _widened(x: Any) -> Any:
    narrow = isinstance(x, Tensor) and x.dtype is dtypes.int32
    return apply("Cast", x, DstT=dtypes.int64) if narrow else x


def listed(op: str, values: Any) -> list[Any]:
    """The tensors that an op takes any number of."""
    if isinstance(values, str | bytes | dict) or not np.iterable(values):
        raise BuildError(f"{op} takes a list of tensors, not {values!r:.100}.")
    items = list(values)
    if not items:
        raise BuildError(f"{op} needs at least one tensor, but the list is empty.")
    return items


def inexact(x: Any) -> AnyTensor:
    """The operand of an op on floats, where Python's integers can only mean floats."""
    tensor = convert(x)
    if tensor.dtype.is_integer and not has_dtype(x) and not holds_tensor(x):
        return convert(x, dtypes.float32)
    return tensor


def floating(op: str, x: Any) -> AnyTensor:
    """`inexact`, for an op made of several nodes, whose errors would not name it."""
    tensor = inexact(x)
    if not tensor.dtype.is_inexact:
        raise BuildError(f"{op} takes floats, not {tensor.spec}. Convert with ops.cast.")
    return tensor


def known_rank(op: str, x: AnyTensor) -> int:
    """The number of axes of `x`, for an op that cannot be built without it."""
    if x.ndim is None:
        raise BuildError(
            f"{op} needs to know how many axes {x.spec} has. State it with ops.ensure_shape."
        )
    return x.ndim


def axis_of(op: str, x: AnyTensor, axis: Any) -> int:
    """`axis`, counted from the front."""
    rank = known_rank(op, x)
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise BuildError(f"{op}: {x.spec} has no axis {axis!r}.")
    return int(axis) % rank


def checked_axes(op: str, x: AnyTensor, axis: Any, distinct: bool = True) -> Any:
    """`integers` for a list of axes, with the checks that some ops would leave to the run."""
    axes = integers(axis, "axis")
    if isinstance(axes, tuple) and x.ndim is not None:
        places = {axis_of(op, x, each) for each in axes}
        if distinct and len(places) < len(axes):
            raise BuildError(f"{op}: {list(axes)} names an axis of {x.spec} twice.")
    return axes


def size_of(x: AnyTensor, axis: Any) -> Any:
    """The size of one axis: a number if it is known, or else a tensor."""
    known = x.shape is not None and isinstance(axis, int) and -len(x.shape) <= axis < len(x.shape)
    size = x.shape[axis] if known and x.shape else None
    return apply("Shape", x)[axis] if size is None else size


def choice(op: str, what: str, value: Any, options: Sequence[str]) -> str:
    """The one of `options` that `value` spells, in any case."""
    for option in options:
        if isinstance(value, str) and value.lower() == option.lower():
            return option
    raise BuildError(f"{op}: {what} must be one of {', '.join(map(repr, options))}, not {value!r}.")
