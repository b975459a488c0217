"""What NumPy and eager TensorFlow lead people to try on a tensor, and what to tell them."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from tfmonad.errors import BuildError

_REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "equal": "__eq__",
    "not_equal": "__ne__",
}
"""For ``array + tensor`` and the like: the ufunc that NumPy calls, and the tensor's operator."""


def no_value(tensor: object, *_: Any, **__: Any) -> NoReturn:
    """Refuse a tensor where Python or NumPy needs actual numbers."""
    raise BuildError(
        f"{tensor!r} has no value until it is run. Compute with ops.*, or get its array with "
        "tm.run or tm.evaluate."
    )


def _ufunc(tensor: object, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
    reflected = _REFLECTED.get(ufunc.__name__)
    if reflected and method == "__call__" and operands[1] is tensor and not options:
        return getattr(tensor, reflected)(operands[0])
    no_value(tensor)


def _format(tensor: object, specification: str) -> str:
    # Alignment suits any text. A precision or a type asks for a number.
    if "." in specification or specification[-1:] in set("bdeEfFgGnoxX%"):
        no_value(tensor)
    return format(str(tensor), specification)


def _no_method(tensor: object, cure: str, *_: Any, **__: Any) -> NoReturn:
    raise BuildError(f"{tensor!r} is not an array, and has none of its methods. Use {cure}.")


def methods() -> dict[str, Callable[..., Any] | functools.partialmethod[Any]]:
    """What to set on `Tensor` at run time, so that type checkers go on rejecting these uses."""
    cures = {x: f"ops.reduce_{x}" for x in ("sum", "mean", "max", "min", "prod", "any", "all")}
    cures |= {x: f"ops.{x}" for x in ("reshape", "transpose", "squeeze", "argmax", "argmin")}
    cures |= {x: f"tm.{x}" for x in ("assign", "assign_add", "assign_sub")}
    cures |= {"astype": "ops.cast", "__round__": "ops.round", "__len__": ".shape or ops.shape"}
    readers = ("__float__", "__int__", "__index__", "numpy", "eval", "item", "tolist")
    return {
        "__array_ufunc__": _ufunc,
        "__format__": _format,
        **dict.fromkeys(readers, no_value),
        **{name: functools.partialmethod(_no_method, cure) for name, cure in cures.items()},
    }
