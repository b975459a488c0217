"""``tensor[key]``, with NumPy's meaning: one strided slice, then one gather for any arrays."""

import functools
import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.data import as_int, compatible, is_static, show_shape, to_array
from tfmonad.errors import BuildError
from tfmonad.graph.outputs import Stored
from tfmonad.graph.tensor import AnyTensor, Tensor, apply, assume, convert, holds_tensor

_ALL = slice(None)
_FAR = 2**62  # Beyond every axis, yet safe for the kernel to add a size to.


def index(tensor: AnyTensor, key: Any) -> AnyTensor:
    """``tensor[key]``.

    >>> x = ops.zeros([4, 5, 6])
    >>> x[0, None, ..., ::2], x[[0, -1], :, [1, 2]]
    (<Expr StridedSlice: float32[1, 5, 3]>, <Expr GatherNd: float32[2, 5]>)
    """
    items = [_item(x) for x in (key if isinstance(key, tuple) else (key,))]
    if sum(x is Ellipsis for x in items) > 1:
        raise BuildError("An index can have only one ellipsis (...).")
    used = sum(map(_width, items))
    if tensor.ndim is not None and used > tensor.ndim:
        raise BuildError(f"Too many indices for {tensor.spec}: {used}, for {tensor.ndim} axes.")
    spare = None if tensor.ndim is None else tensor.ndim - used
    if any(map(_is_array, items)):
        return _select(tensor, items, spare)
    return _slice(tensor, items, spare)


def take(x: AnyTensor, indices: Any, axis: Any, name: str | None = None) -> AnyTensor:
    """The slices of `x` at `indices`. Rows of a variable are looked up with no read of it all."""
    rows = isinstance(axis, int) and axis in (0, -(x.ndim or 0))
    if rows and isinstance(x, Stored) and x.handle.spec.held:
        return apply("ResourceGather", x, indices, name=name)
    return apply("GatherV2", x, indices, axis, name=name)


def as_indices(x: AnyTensor) -> AnyTensor:
    """An integer tensor in one of the two widths that kernels take as indices."""
    if not x.dtype.is_integer or x.dtype is dtypes.int32 or x.dtype is dtypes.int64:
        return x
    return apply("Cast", x, DstT=dtypes.int32 if x.dtype.dtype.itemsize < 4 else dtypes.int64)


# --- The parts of a key ---


def _item(x: Any) -> Any:
    """One part of a key, as None, an ellipsis, a slice, an integer, an array or a tensor."""
    if x is None or x is Ellipsis or x.__class__ is int:
        return x
    if isinstance(x, slice):
        x = slice(_bound(x.start), _bound(x.stop), _bound(x.step))
        if isinstance(x.step, int) and x.step == 0:
            raise BuildError("The step of a slice cannot be zero.")
        return x
    item: Any = convert(x) if isinstance(x, Tensor) or holds_tensor(x) else to_array(x)
    if isinstance(item, np.ndarray) and not item.size and isinstance(x, list | tuple):
        item = item.astype(np.int32)
    if item.dtype.kind not in "iub":
        raise BuildError(
            "An index is an integer, a slice, None, ..., or an array of integers or booleans, "
            f"not {reprlib.repr(x)}."
        )
    if isinstance(item, np.ndarray):
        return item if item.ndim or _is_mask(item) else int(item)
    if _is_mask(item) and item.ndim is None:
        raise BuildError("A mask needs a known number of axes. State it with ops.ensure_shape.")
    return as_indices(item)


def _bound(x: Any) -> Any:
    if x is None:
        return None
    if not isinstance(x, Tensor) and (number := as_int(x)) is not None:
        return number
    if isinstance(x, Tensor) and x.dtype.is_integer and not x.ndim:
        return as_indices(x)
    raise BuildError(f"The bounds of a slice are integers or integer scalars, not {x!r:.100}.")


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray) and item.dtype.kind == "b"


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray) and (item.ndim != 0 or item.dtype.kind == "b")


def _width(item: Any) -> int:
    """How many of the tensor's axes `item` uses, an ellipsis aside."""
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


# --- Integers and slices ---


def _slice(x: AnyTensor, items: Sequence[Any], spare: int | None) -> AnyTensor:
    if len(items) > 31:
        raise BuildError(f"An index has at most 31 parts, not {len(items)}.")
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    rows: list[tuple[Any, Any, Any]] = []
    for i, item in enumerate(items):
        if isinstance(item, slice):
            masks["begin"] |= (item.start is None) << i
            masks["end"] |= (item.stop is None) << i
            start, stop = (0 if bound is None else bound for bound in (item.start, item.stop))
            rows.append((start, stop, 1 if item.step is None else item.step))
        elif item is None or item is Ellipsis:
            masks["new_axis" if item is None else "ellipsis"] |= 1 << i
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis"] |= 1 << i
            rows.append((item, item + 1, 1))
    if not rows:
        return apply("Identity", x)
    flat = [bound for row in rows for bound in row]
    tensors = [bound for bound in flat if isinstance(bound, Tensor)]
    if any(b.dtype is dtypes.int64 if isinstance(b, Tensor) else abs(b) >= 2**30 for b in flat):
        flat = list(map(_widened, flat))
    attrs: Any = {f"{kind}_mask": bits for kind, bits in masks.items()}
    result = apply("StridedSlice", x, flat[::3], flat[1::3], flat[2::3], **attrs)
    if tensors and spare is not None and not is_static(result.shape):
        # One unknown bound makes the runtime give up on the other axes too.
        return assume(result, _sliced_shape(x.shape or (), items, spare))
    return result


def _widened(bound: Any) -> Any:
    if not isinstance(bound, Tensor):
        return np.int64(max(-_FAR, min(bound, _FAR)))
    return bound if bound.dtype is dtypes.int64 else apply("Cast", bound, DstT=dtypes.int64)


def _sliced_shape(shape: Sequence[int | None], items: Sequence[Any], spare: int) -> list[Any]:
    sizes = iter(shape)
    result: list[int | None] = []
    for item in items:
        if item is None or item is Ellipsis:
            result += [1] if item is None else [next(sizes) for _ in range(spare)]
            continue
        size = next(sizes)
        if isinstance(item, slice):
            fixed = not any(isinstance(b, Tensor) for b in (item.start, item.stop, item.step))
            result.append(len(range(size)[item]) if fixed and size is not None else None)
    return [*result, *sizes]


# --- Arrays and masks ---


def _select(x: AnyTensor, items: Sequence[Any], spare: int | None) -> AnyTensor:
    basic: list[Any] = []
    arrays: list[tuple[int, Any]] = []  # With the axis of each, in the sliced tensor.
    axis = 0
    for i, item in enumerate(items):
        if _is_array(item):
            arrays.append((axis, item))
            basic += [_ALL] * _width(item) or [None]
            axis += _width(item) or 1
            continue
        basic.append(item)
        if item is Ellipsis and spare is None:
            rest = items[i + 1 :]
            axis = -sum(_width(y) or 1 for y in rest if not _is_integer(y))
        elif not _is_integer(item):
            axis += (spare or 0) if item is Ellipsis else 1
    if not all(map(_keeps_all, basic)):
        x = _slice(x, basic, spare)
    picks = [pick for axis, item in arrays for pick in _positions(x, axis, item)]
    # NumPy leaves the picked axes in place only if nothing stands between their indices.
    places = [i for i, item in enumerate(items) if _is_array(item) or _is_integer(item)]
    target = picks[0][0] if places[-1] - places[0] < len(places) else 0
    axes = [axis for axis, _ in picks]
    if len(picks) == 1 and target == axes[0]:
        return take(x, picks[0][1], target)
    indices = _zipped([positions for _, positions in picks])
    if axes != list(range(len(axes))):
        if x.ndim is None or indices.ndim is None:
            raise BuildError(
                "This index needs to know the number of axes of the tensor and of each array in "
                "it. State them with ops.ensure_shape."
            )
        x = apply("Transpose", x, axes + [i for i in range(x.ndim) if i not in axes])
    result: Any = _at_coordinates(x, indices, len(axes))
    if not target:
        return result
    picked = (indices.ndim or 0) - 1
    order = [*range(picked, picked + target), *range(picked), *range(picked + target, result.ndim)]
    return apply("Transpose", result, order)


def _at_coordinates(x: AnyTensor, indices: AnyTensor, count: int) -> AnyTensor:
    """The slices of `x` at coordinates along its first `count` axes."""
    if x.shape is not None and all(x.shape[count:]):
        return apply("GatherNd", x, indices)
    # That kernel refuses empty slices, as of an empty batch. So it only finds their row numbers.
    sizes = apply("Shape", x)
    total = apply("Prod", sizes[:count], 0)
    numbers = apply("Reshape", apply("Range", 0, total, 1), sizes[:count])
    rows = apply("Reshape", x, apply("ConcatV2", [total[None], sizes[count:]], 0))
    return apply("GatherV2", rows, apply("GatherNd", numbers, indices), 0)


def _keeps_all(item: Any) -> bool:
    if isinstance(item, slice):
        return item.start is None and item.stop is None and item.step is None
    return item is Ellipsis


def _is_integer(item: Any) -> bool:
    return isinstance(item, int | Tensor) and not _is_array(item)


def _positions(x: AnyTensor, axis: int, item: Any) -> list[tuple[int, AnyTensor]]:
    """For each axis that `item` indexes, the positions that it picks, none of them negative."""
    if _is_mask(item):
        mask = item if item.ndim else item[None]
        mask = _fitted(x, axis, mask)
        if isinstance(mask, np.ndarray):
            return list(enumerate(map(convert, np.nonzero(mask)), axis))
        return list(enumerate(apply("Unpack", apply("Where", mask), num=mask.ndim, axis=1), axis))
    size: Any = x.shape[axis] if x.shape else None
    if isinstance(item, np.ndarray):
        low, high = (int(item.min()), int(item.max())) if item.size else (0, -1)
        limit = _FAR if size is None else size
        if low < -limit or high >= limit:
            culprit = high if high >= limit else low
            raise BuildError(f"The index {culprit} is out of range for an axis of size {size}.")
        item = item.astype(np.int64)
        if low >= 0 or size is not None:
            return [(axis, convert(np.where(item < 0, item + limit, item)))]
        item = convert(item)
    if size is None:
        size = apply("Shape", x, out_type=item.dtype)[axis]
    return [(axis, apply("SelectV2", item < 0, item + size, item))]


def _fitted(x: AnyTensor, axis: int, mask: Any) -> Any:
    """`mask`, checked against the axes that it covers: now if possible, or else when it runs."""
    span = slice(axis, axis + mask.ndim or None)
    sizes = None if x.shape is None else x.shape[span]
    if not compatible(sizes, mask.shape):
        raise BuildError(
            f"A mask of shape {show_shape(mask.shape)} does not fit axes of sizes "
            f"{show_shape(sizes)}."
        )
    if is_static(sizes) and is_static(mask.shape):
        return mask
    mask = convert(mask)
    # This older form of select does not broadcast.
    return apply("Select", mask, mask, apply("Fill", apply("Shape", x)[span], False))


def _zipped(positions: Sequence[AnyTensor]) -> AnyTensor:
    """Arrays of positions, broadcast together, as coordinates along a new last axis."""
    if len({x.dtype for x in positions}) > 1:
        positions = list(map(_widened, positions))
    if len(positions) > 1 and not all(
        is_static(x.shape) and x.shape == positions[0].shape for x in positions
    ):
        try:
            zero = functools.reduce(operator.add, [apply("ZerosLike", x) for x in positions])
        except BuildError:
            shapes = ", ".join(show_shape(x.shape) for x in positions)
            raise BuildError(f"Index arrays of shapes {shapes} do not broadcast.") from None
        positions = [x + zero for x in positions]
    return apply("Pack", list(positions), axis=-1)
