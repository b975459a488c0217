"""What differs on a server, where variables outlive a session and are seen by others."""

from tfmonad.graph.draft import Graph
from tfmonad.graph.node import Node
from tfmonad.native import operation


def keep_private(nodes: list[Node], graph: Graph, token: str) -> list[Node]:
    """`nodes`, where each variable with an automatic name gets one that only this session uses."""
    everything = (*graph.variables.values(), *graph.streams.values())
    private = {v.handle.key for v in everything if not v.named}

    def renamed(node: Node) -> Node:
        attrs = {**node.attrs, "shared_name": f"{node.name}>{token}"}
        return node.changed(operation.make(node.op, attrs, node.operation.outputs), (), ())

    return [renamed(node) if node.serial in private else node for node in nodes]
