"""The partly known values of small integer tensors, followed through the ops that build shapes.

This is what lets shape inference see that ``reshape(x, [shape(x)[0], 12])`` has 12 columns.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.data import is_static
from tfmonad.native.specs import MAX_KNOWN, Spec, spec

Attrs = Mapping[str, Any]


def _array(x: Spec) -> Any:
    """What is known of `x`, as an object array with None for each unknown element."""
    shape: Any = x.shape
    if not is_static(shape) or math.prod(shape) > MAX_KNOWN:
        raise ValueError
    return np.array(x.value or (None,) * math.prod(shape), object).reshape(shape)


def _whole(x: Spec) -> Any:
    """`x` as Python integers. All of it must be known."""
    if x.value is None or None in x.value:
        raise ValueError
    return _array(x).tolist()


def _elementwise(function: Callable[..., int]) -> Callable[..., Any]:
    def known(*items: Any) -> int | None:
        return None if None in items else function(*items)

    return lambda _, *xs: np.frompyfunc(known, len(xs), 1)(*map(_array, xs))


def _strided_slice(attrs: Attrs, x: Spec, *bounds: Spec) -> Any:
    (begin,), (end,), (step,) = map(_whole, bounds)
    if attrs["ellipsis_mask"] or attrs["new_axis_mask"]:
        raise ValueError
    if attrs["shrink_axis_mask"]:
        return _array(x)[begin]
    return _array(x)[
        None if attrs["begin_mask"] else begin : None if attrs["end_mask"] else end : step
    ]


def _same(_: Attrs, x: Spec, *__: Spec) -> Any:
    return _array(x)


def _static(x: Spec) -> Any:
    if x.shape is None:
        raise ValueError
    return x.shape


# Each gives all of the op's outputs' elements in order, or raises if they cannot be known.
_RULES: dict[str, Callable[..., Any]] = {
    "Shape": lambda _, x: _static(x),
    "Rank": lambda _, x: len(_static(x)),
    "Size": lambda _, x: math.prod(_static(x)),
    "Pack": lambda attrs, *xs: np.stack([_array(x) for x in xs], attrs["axis"]),
    "Unpack": lambda attrs, x: np.moveaxis(_array(x), attrs["axis"], 0),
    "ConcatV2": lambda _, *xs: np.concatenate([_array(x) for x in xs[:-1]], _whole(xs[-1])),
    "GatherV2": lambda _, x, indices, axis: np.take(_array(x), _whole(indices), _whole(axis)),
    "ReverseV2": lambda _, x, axes: np.flip(_array(x), _whole(axes)),
    "StridedSlice": _strided_slice,
    "Range": lambda _, *xs: list(range(*map(_whole, xs))),
    "Fill": lambda _, shape, x: np.full(_whole(shape), _whole(x), object),
    "Prod": lambda _, x, axes: np.prod(_array(x), tuple(np.ravel(_whole(axes)))),
    **dict.fromkeys(["Identity", "Cast", "Reshape", "ExpandDims", "Squeeze"], _same),
    **dict.fromkeys(["Add", "AddV2"], _elementwise(operator.add)),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "Neg": _elementwise(operator.neg),
    "FloorDiv": _elementwise(operator.floordiv),
    "FloorMod": _elementwise(operator.mod),
    "Maximum": _elementwise(max),
    "Minimum": _elementwise(min),
}


def carries_value(x: Spec) -> bool:
    """Whether `x` is a small enough integer tensor for its elements to be followed."""
    shape: Any = x.shape
    small = is_static(shape) and len(shape) <= 2 and math.prod(shape) <= MAX_KNOWN
    return small and (x.dtype is dtypes.int32 or x.dtype is dtypes.int64)


def fold(
    op: str, attrs: Callable[[], Attrs], inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]
) -> tuple[Spec, ...]:
    """`outputs`, with whatever can be known of their values."""
    if op not in _RULES or not outputs or not carries_value(outputs[0]):
        return outputs
    if op not in ("Shape", "Rank", "Size") and all(x.value is None for x in inputs):
        return outputs
    try:
        values = np.asarray(_RULES[op](attrs(), *inputs), object).reshape(len(outputs), -1).tolist()
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return outputs
    limit = 2**31 if outputs[0].dtype is dtypes.int32 else 2**63
    folded = []
    for x, row in zip(outputs, values, strict=True):
        known = tuple(int(v) if v is not None and -limit <= v < limit else None for v in row)
        usable = len(known) == math.prod(_static(x)) and any(v is not None for v in known)
        folded.append(spec(x.dtype, x.shape, known) if usable else x)
    return tuple(folded)
