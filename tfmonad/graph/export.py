"""Nodes as a serialized GraphDef."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfmonad import proto
from tfmonad.graph.node import Node
from tfmonad.graph.state import GraphState
from tfmonad.graph.subgraph import Subgraph, merge_tapes
from tfmonad.native import functions, registry
from tfmonad.native.functions import Function
from tfmonad.native.operation import too_large
from tfmonad.proto import header


def serialize(
    nodes: Sequence[Node], names: Mapping[int, str], library: Iterable[Function] | None = None
) -> bytes:
    """A GraphDef of `nodes`. `names` gives the name for each serial among them and their parents.

    By default the library holds every function that they need.
    """
    parts: list[bytes | bytearray] = []
    for node in nodes:
        text = names[node.serial].encode()
        start = bytearray(header(1, len(text)) + text)
        for x in node.args:
            text = (f"{names[x.node.serial]}:{x.index}" if x.index else names[x.key]).encode()
            start += header(3, len(text)) + text
        end = proto.field(4, node.device.encode()) if node.device else b""
        if node.control:
            end += b"".join([proto.field(3, f"^{names[p.serial]}".encode()) for p in node.control])
        wire = node.operation.wire
        parts += header(1, len(start) + len(wire) + len(end)), start, wire, end
    parts += [function.wire for function in (called_by(nodes) if library is None else library)]
    parts.append(registry.versions_field())
    size = sum(map(len, parts))
    if size > proto.MAX_BYTES:
        raise too_large(size)
    return b"".join(parts)


def called_by(nodes: Sequence[Node]) -> list[Function]:
    """Every function that `nodes` need."""
    return functions.closure(f for node in nodes for f in node.operation.functions)


def graph_def(nodes: Sequence[Node]) -> Any:
    """The ``GraphDef`` message of nodes that keep their own names."""
    names = {node.serial: node.name for node in nodes}
    return proto.GraphDef.FromString(serialize(nodes, names))


def state_graph_def(state: GraphState) -> Any:
    """The ``GraphDef`` message of a whole state."""
    return graph_def(merge_tapes(Subgraph(list(state.nodes.values()), (), ())).nodes)
