"""Reading and writing the items of a tensor list.

The gradient by a list is a list of the same length, in which an item that is not set is zero.
"""

from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, no_gradient, rule
from tfmonad.autodiff.rules.numbers import zeros_like
from tfmonad.autodiff.rules.sizes import join, sizes
from tfmonad.graph.tensor import apply

no_gradient("TensorListReserve", "TensorListLength", "TensorListElementShape")


def _length(items: Any) -> Any:
    return apply("TensorListLength", items)


def _item_shape(items: Any) -> Any:
    return apply("TensorListElementShape", items, shape_type=dtypes.int32)


def _as_long_as(g: Any, items: Any) -> Any:
    return apply("TensorListResize", g, _length(items))


@rule("TensorListGetItem")
def _get_item(op: Site, g: Any) -> Any:
    items, index, _ = op.inputs
    blank = apply("TensorListReserve", _item_shape(items), _length(items), element_dtype=g.dtype)
    return apply("TensorListSetItem", blank, index, g), None, None


@rule("TensorListSetItem")
def _set_item(op: Site, g: Any) -> Any:
    items, index, item = op.inputs
    rest = apply("TensorListSetItem", g, index, zeros_like(item))
    if op.attrs["resize_if_index_out_of_bounds"]:
        rest = _as_long_as(rest, items)
    own = apply("TensorListGetItem", g, index, shape_of(item), element_dtype=item.dtype)
    return rest, None, own


@rule("TensorListResize")
def _resize(op: Site, g: Any) -> Any:
    return _as_long_as(g, op.inputs[0]), None


@rule("TensorListGather")
def _gather(op: Site, g: Any) -> Any:
    items, indices, _ = op.inputs
    sums = apply("UnsortedSegmentSum", g, indices, _length(items))
    return apply("TensorListFromTensor", sums, _item_shape(items)), None, None


def _gathered(g: Any, rows: Any, indices: Any) -> Any:
    return apply("TensorListGather", g, indices, sizes(rows)[1:], element_dtype=rows.dtype)


@rule("TensorListScatter", "TensorListScatterV2")
def _scatter(op: Site, g: Any) -> Any:
    return op.by_first(_gathered(g, *op.inputs[:2]))


@rule("TensorListScatterIntoExistingList")
def _scatter_into(op: Site, g: Any) -> Any:
    items, rows, indices = op.inputs
    rest = _as_long_as(apply(op.node.op, g, zeros_like(rows), indices), items)
    return rest, _gathered(g, rows, indices), None


@rule("TensorListConcat", "TensorListConcatV2", takes_none=True)
def _concat(op: Site, g: Any, _: Any) -> Any:
    pieces = apply("TensorListSplit", g, _item_shape(op.inputs[0]), op.outputs[1])
    return op.by_first(pieces)


@rule("TensorListSplit")
def _split(op: Site, g: Any) -> Any:
    x, _, lengths = op.inputs
    shape = join((-1,), sizes(x)[1:])
    return apply("TensorListConcatV2", g, shape, lengths, element_dtype=x.dtype)[0], None, None
