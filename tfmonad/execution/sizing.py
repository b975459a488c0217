"""What a subgraph's shapes tell about how long it can take."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tfmonad.data import is_static
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output

TINY_ELEMENTS = 16384
"""On tensors up to this size, sharing a kernel among threads costs more than it gains."""
TINY_NODES = 2000
_SHAPE_ONLY = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_NEVER_LARGER = ("Unique", "DynamicPartition", "Gather", "ResourceGather", "StridedSlice", "Slice")


def sized_by_data(nodes: Sequence[Node], given: Iterable[Output[Any]] = ()) -> bool:
    """Whether the work can depend on the values that are fed or stored, as in ``range(n)``."""
    data = {x.node.serial for x in given}
    for node in nodes:
        operation = node.operation
        sources = [x for x in node.args if x.node.serial in data]
        if operation.type in _SHAPE_ONLY or not (sources or operation.stateful):
            continue
        data.add(node.serial)
        bodies = [function.body for function in operation.functions]
        if bodies and all(bodies):
            if any(sized_by_data(body.subgraph.nodes, body.params) for body in bodies):
                return True
        elif not all(is_static(x.shape) for x in operation.outputs) and _takes_size(node, sources):
            return True
    return False


def _takes_size(node: Node, sources: Sequence[Output[Any]]) -> bool:
    if node.op.startswith(_NEVER_LARGER):
        return False
    if node.op.startswith("Stateless"):
        sources = [x for x in sources if x is node.args[0]]  # The seed is no size.
    small = (x.dtype.is_integer and is_static(x.shape) and len(x.shape or ()) <= 2 for x in sources)
    return node.op in ("Range", "LinSpace") or any(small)


def tiny_sizes(nodes: Sequence[Node], feeds: Sequence[Output[Any]]) -> range:
    """The total sizes of feeds, in bytes, for which every tensor is tiny.

    A tensor's one unknown size is taken to be that of the batch.
    """
    if len(nodes) > TINY_NODES:
        return range(0)
    operations = {node.operation for node in nodes}
    if any(operation.functions for operation in operations):
        return range(0)
    rows, vague = TINY_ELEMENTS, False
    for x in {x for operation in operations for x in operation.outputs}:
        dtype, shape = x.held or (x.dtype, x.shape)
        if shape is None or dtype.kind in "SV" or shape.count(None) > 1:
            return range(0)
        count = math.prod([size for size in shape if size is not None])
        if count > TINY_ELEMENTS:
            return range(0)
        if None in shape:
            rows, vague = min(rows, TINY_ELEMENTS // (count or 1)), True
    if vague and sized_by_data(nodes):
        return range(0)
    largest = [[rows if size is None else size for size in x.shape or ()] for x in feeds]
    sizes = (math.prod(s) * x.dtype.dtype.itemsize for s, x in zip(largest, feeds, strict=True))
    return range(sum(sizes) + 1)
