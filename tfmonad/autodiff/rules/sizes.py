"""Shape arithmetic for rules. It happens in Python as far as the sizes are known.

A size is an int or a scalar tensor. Sizes are a tuple of those, or a vector tensor if even their
number is unknown. Both forms can be indexed and sliced.
"""

import math
from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import gradient_spec, shape_of
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import Tensor, apply, assume


def known(x: Any) -> tuple[int, ...] | None:
    """The elements of a small integer tensor, if all of them are known."""
    value: Any = x.spec.value
    return None if value is None or None in value else value


def cast(x: Any, dtype: Any) -> Any:
    """A tensor in `dtype`. Python numbers are left to take it by themselves."""
    return apply("Cast", x, DstT=dtype) if isinstance(x, Tensor) and x.dtype is not dtype else x


def integer(x: Any) -> Any:
    """An op's scalar operand, as a size."""
    value = known(x)
    return value[0] if value else cast(reshape(x, ()), dtypes.int32)


def integers(x: Any) -> Any:
    """An op's vector operand, as sizes."""
    value = known(x)
    return cast(x, dtypes.int32) if value is None else value


def rank(x: Any) -> Any:
    """The number of axes of `x`."""
    shape = gradient_spec(x).shape
    return apply("Size", shape_of(x)) if shape is None else len(shape)


def size(x: Any, axis: Any) -> Any:
    """The size of one axis of `x`."""
    shape = gradient_spec(x).shape
    if shape is not None and axis.__class__ is int and shape[axis] is not None:
        return shape[axis]
    sizes = shape_of(x)
    if isinstance(sizes, tuple):
        sizes = apply("Identity", sizes)
    if axis.__class__ is int:
        return apply("StridedSlice", sizes, (axis,), (axis + 1,), (1,), shrink_axis_mask=1)
    return sizes[axis]


def sizes(x: Any) -> Any:
    """The sizes of all axes of `x`."""
    shape = gradient_spec(x).shape
    if shape is None:
        return shape_of(x)
    return tuple([size(x, i) if n is None else n for i, n in enumerate(shape)])


def part(items: Any, start: Any = None, stop: Any = None) -> Any:
    """``items[start:stop]``, where the bounds may be tensors."""
    if isinstance(items, tuple) and (isinstance(start, Tensor) or isinstance(stop, Tensor)):
        items = apply("Identity", items)
    return items[start:stop]


def join(*parts: Any) -> Any:
    """Several runs of sizes as one."""
    if all(isinstance(items, tuple) for items in parts):
        return sum(parts, ())
    vectors = [items for items in parts if isinstance(items, Tensor) or items]
    return apply("ConcatV2", vectors, 0) if len(vectors) > 1 else vectors[0]


def product(items: Any) -> Any:
    """The product of sizes."""
    if isinstance(items, Tensor):
        return apply("Prod", items, 0)
    result: Any = math.prod([n for n in items if not isinstance(n, Tensor)])
    for n in items:
        if isinstance(n, Tensor):
            result = n if result.__class__ is int and result == 1 else result * n
    return result


def span(stop: Any, start: Any = 0) -> Any:
    """``range(start, stop)`` as a tensor."""
    return apply("Range", start, stop, 1)


def among(axes: Any, count: Any) -> Any:
    """For each of `count` axes, whether the tensor `axes` lists it."""
    listed = reshape(cast(axes, dtypes.int32), (-1, 1)) % count
    return apply("Any", apply("Equal", listed, span(count)), 0)


def reshape(x: Any, shape: Any) -> Any:
    """`x` with the given sizes."""
    static = isinstance(shape, tuple) and all(n.__class__ is int for n in shape)
    return x if static and x.shape == shape else apply("Reshape", x, shape)


def reshape_like(g: Any, x: Any) -> Any:
    """`g` in the shape of `x`. The kernel can work out one unknown size by itself."""
    shape = gradient_spec(x).shape
    if shape is not None and shape.count(None) == 1 and 0 not in shape:
        return apply("Reshape", g, tuple([-1 if n is None else n for n in shape]))
    return reshape(g, shape_of(x))


def shape_as(x: Any, dtype: Any) -> Any:
    """The shape of `x`, for an op that wants it in the dtype of its indices."""
    return cast(shape_of(x), dtype)


def opaque(x: Any) -> Any:
    """`x` with its shape forgotten, for where the runtime's shape inference is mistaken."""
    return assume(apply("Identity", x), None)


def fixed(value: Any, what: str) -> Any:
    """`value`, which a rule cannot do without."""
    if value is None:
        raise BuildError(f"Its gradient needs {what} to be known when the graph is built.")
    return value
